//! Parses the command line, and lists the commands by purpose in `--help`.

use clap::{
    Command, CommandFactory, Parser,
    error::{ContextKind, ContextValue, ErrorKind},
};

use super::CliArgs;

/// A command that is in no group is listed under the last heading.
const GROUPS: [(&str, &str); 8] = [
    ("Get started", "demo init check trust"),
    ("Run agents", "run resume serve attach schedules worker fleet test"),
    ("Answer what waits for you", "inbox approve deny answer"),
    ("See what happened", "runs usage show diff tasks calls messages artifacts artifact notes events inspect"),
    ("Control and repair tasks", "pause continue step steer priority stop cancel fork reassign undo break"),
    ("Configure the cluster", "reload rules models skills mcp service"),
    ("Keep history", "export replay backup prune"),
    ("Other commands", ""),
];

/// Exits after printing help or a usage error.
pub fn parse_args() -> CliArgs {
    CliArgs::try_parse().unwrap_or_else(|mut error| {
        // The groups are laid out only when they may be shown, so that no other command starts slower.
        if error.kind() == ErrorKind::DisplayHelp {
            grouped_command().get_matches();
        }
        if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
            && word.contains(' ')
        {
            let tip = "to give an agent this task, put `run` before it";
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

fn grouped_command() -> Command {
    let command = CliArgs::command();
    let mut rest: Vec<Command> = command.get_subcommands().cloned().collect();
    let mut sections = Vec::new();
    for (heading, names) in GROUPS {
        let mut members = Vec::new();
        for name in names.split_whitespace() {
            members.extend(rest.extract_if(.., |member| member.get_name() == name));
        }
        if names.is_empty() {
            members.append(&mut rest);
        }
        let members = members.into_iter().enumerate().map(|(index, member)| member.display_order(index));
        let mut group =
            Command::new("group").subcommands(members).disable_help_subcommand(true).help_template("{subcommands}");
        let style = command.get_styles().get_header();
        sections.push(format!("{style}{heading}:{style:#}\n{}", group.render_help().ansi().to_string().trim_end()));
    }
    let style = *command.get_styles().get_header();
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{{before-help}}{style}Options:{style:#}\n{{options}}{{after-help}}"
    );
    command.before_help(sections.join("\n\n")).help_template(template)
}

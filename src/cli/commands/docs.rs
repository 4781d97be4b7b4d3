//! `completions`, `man` and `schema`: the command line and its files, described for shells, `man` and editors.

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::*;
use crate::config::{cluster_schema, flow_schema};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SchemaKind {
    Cluster,
    Flow,
}

pub fn completions(shell: Shell) -> CliResult<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CliArgs::command(), "flightdeck", &mut script);
    output::write_bytes(&script)
}

pub fn schema(kind: SchemaKind) -> CliResult<()> {
    let schema = match kind {
        SchemaKind::Cluster => cluster_schema(),
        SchemaKind::Flow => flow_schema(),
    };
    output::json(&schema)
}

/// One page with every command, so that there is one file to install.
pub fn man() -> CliResult<()> {
    let (man, mut page) = (Man::new(CliArgs::command().subcommand_value_name("COMMAND")), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    add_commands(&CliArgs::command(), "flightdeck", &mut page)?;
    man.render_extra_section(&mut page)?;
    output::write_bytes(&page)
}

fn add_commands(parent: &clap::Command, path: &str, page: &mut Vec<u8>) -> std::io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let path = format!("{path} {}", command.get_name());
        let (man, mut sections) = (Man::new(command.clone().bin_name(&path).disable_help_flag(true)), Vec::new());
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        page.extend(format!(".SS {path}\n").bytes());
        // A page's sections become the paragraphs of a subsection.
        for line in sections.split_inclusive(|byte| *byte == b'\n') {
            page.extend(if line.starts_with(b".SH") { b".PP\n" } else { line });
        }
        add_commands(command, &path, page)?;
    }
    Ok(())
}

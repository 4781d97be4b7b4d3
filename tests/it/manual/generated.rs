//! The reference pages that are generated from the code. `UPDATE_MANUAL=1 cargo test --test it manual::generated`
//! rewrites them.

use std::fmt::Write;

use clap::{Arg, Command};
use flightdeck::{config, console};

use super::{key_tables::key_tables, root};

const UPDATE_COMMAND: &str = "UPDATE_MANUAL=1 cargo test --test it manual::generated";
pub const MARKER: &str = "<!-- Generated from the code.";

/// Compares a page of `docs/reference` with what the code gives now, or rewrites it if that was asked for.
fn check_page(name: &str, body: &str) {
    let path = root().join("docs/reference").join(name);
    let wanted = format!("{MARKER} To rewrite this page, run: {UPDATE_COMMAND} -->\n\n{}\n", body.trim_end());
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        std::fs::write(&path, &wanted).unwrap();
    }
    let found = std::fs::read_to_string(&path).unwrap_or_default();
    let diff = similar::TextDiff::from_lines(&found, &wanted).unified_diff().context_radius(0).to_string();
    assert!(found == wanted, "{name} is stale. Run: {UPDATE_COMMAND}\n{diff}");
}

#[test]
fn the_cluster_file_s_keys_are_current() {
    let introduction = "# Cluster file keys\n\nThis page lists every key of `flightdeck.yaml`. \
        [The cluster file](cluster-file.md) explains the format.\n\
        In a heading, `NAME` stands for a name that you choose.\n";
    let schema = config::cluster_schema();
    check_page("cluster-keys.md", &format!("{introduction}{}", key_tables(&schema)));
}

#[test]
fn a_flow_s_keys_are_current() {
    let introduction = "# Flow file keys\n\nThis page lists every key of a flow file. \
        [Flows](flows.md) explains how a flow runs.\n\
        In a heading, `NAME` stands for a name that you choose.\n";
    let schema = config::flow_schema();
    check_page("flow-keys.md", &format!("{introduction}{}", key_tables(&schema)));
}

#[test]
fn the_key_bindings_are_current() {
    let body = format!(
        "# Console keys and commands\n\nPress `?` in [the console](console.md) to see this list. \
         You can [change the keys](console.md#settings).\n\n## Keys\n\n{}\n## Commands\n\n\
         Press `:` to type a command. You can shorten its name to any unique prefix. `Tab` completes a command, server,\n\
         tool, agent or inbox item from any of its letters, typed in order. If you leave out `TASK`, the command acts on\n\
         the selected task.\n\n{}",
        console::key_table(),
        console::command_table()
    );
    check_page("key-bindings.md", &body);
}

#[test]
fn the_commands_are_current() {
    let mut program = flightdeck::cli::command().disable_help_subcommand(true);
    program.build();
    let mut page = String::from(
        "# Commands\n\nThis page lists every command in alphabetical order. `flightdeck --help` groups them by purpose,\n\
         and [Operating](operating.md) explains how they work together.\n\n## With no command\n\n\
         `flightdeck` opens the console and resumes unfinished runs. `--config` and `--state-dir` work with every command.\n",
    );
    write_arguments(&mut page, &program, true);
    write_subcommands(&mut page, &program, "");
    check_page("commands.md", &page);
}

fn write_subcommands(page: &mut String, parent: &Command, prefix: &str) {
    let mut commands: Vec<Command> = parent.get_subcommands().filter(|it| !it.is_hide_set()).cloned().collect();
    commands.sort_by(|a, b| a.get_name().cmp(b.get_name()));
    for mut command in commands {
        let name = format!("{prefix}{}", command.get_name());
        let level = if prefix.is_empty() { "##" } else { "###" };
        let about = command.get_long_about().or(command.get_about()).expect(&name).to_string();
        let usage = command.render_usage().to_string();
        let usage: Vec<&str> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
        writeln!(page, "\n{level} `{name}`\n\n{}\n\n```text\n{}\n```", sentence(&about), usage.join("\n")).unwrap();
        for alias in command.get_all_aliases() {
            writeln!(page, "\n`{prefix}{alias}` is another name for this command.").unwrap();
        }
        write_arguments(page, &command, false);
        write_subcommands(page, &command, &format!("{name} "));
    }
}

fn write_arguments(page: &mut String, command: &Command, with_global: bool) {
    let mut rows = String::new();
    for argument in command.get_arguments() {
        let is_shared = argument.is_global_set() || argument.get_id() == "help";
        if argument.is_hide_set() || (is_shared && !with_global) {
            continue;
        }
        let description = describe(argument);
        assert!(!description.is_empty(), "give `{argument}` of `{}` a doc comment", command.get_name());
        let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
        writeln!(rows, "| {short}`{}` | {} |", table_cell(&argument.to_string()), table_cell(&description)).unwrap();
    }
    if !rows.is_empty() {
        write!(page, "\n| Argument | Meaning |\n|---|---|\n{rows}").unwrap();
    }
}

fn describe(argument: &Arg) -> String {
    let Some(help) = argument.get_help() else { return String::new() };
    let help = help.to_string();
    // Markdown would read a bare `<id>` as a tag.
    let mut text = sentence(&help.replace("/<id>", "/&lt;id&gt;"));
    if !argument.get_action().takes_values() {
        return text;
    }
    let mut plain_values = Vec::new();
    for value in argument.get_possible_values() {
        match value.get_help() {
            Some(help) => write!(text, " `{}`: {}", value.get_name(), sentence(&help.to_string())).unwrap(),
            None => plain_values.push(format!("`{}`", value.get_name())),
        }
    }
    if !plain_values.is_empty() {
        write!(text, " One of {}.", plain_values.join(", ")).unwrap();
    }
    for default in argument.get_default_values() {
        write!(text, " Default: `{}`.", default.display()).unwrap();
    }
    text
}

fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}

pub fn table_cell(text: &str) -> String {
    text.replace('|', "\\|").replace('\n', " ")
}

use crate::support::*;

#[test]
fn each_shell_gets_completions_with_commands_and_their_flags() {
    let project = Project::new(TEAM);
    for shell in ["bash", "zsh", "fish", "elvish", "PowerShell"] {
        project.ok(&["completions", shell]).says("reassign").says("on-ask");
    }
    project.exits(2, &["completions", "csh"]).says("bash");
}

#[test]
fn the_man_page_has_every_command_and_none_of_the_hidden_flags() {
    let project = Project::new(TEAM);
    let (page, help) = (project.ok(&["man"]), project.ok(&["-h"]).stdout);
    let listed = help.split("Get started:\n").nth(1).unwrap().split("\nOptions:").next().unwrap().lines();
    assert!(help.contains("See what happened:\n  runs ") && help.contains("\n  completions "), "{help}");
    let commands = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in commands.filter(|command| !["", "help"].contains(command)) {
        page.says(&format!("\n.SS flightdeck {command}\n"));
    }
    page.says(".TH flightdeck 1").says(".SS flightdeck skills add\n").says(r"\-\-on\-ask").says("3 parked");
    assert!(!page.stdout.contains(r"\-\-background"));
}

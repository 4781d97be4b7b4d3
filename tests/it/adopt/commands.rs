//! `.claude/commands`.

use super::*;

fn with_commands() -> Project {
    let project = Project::new("agents: { lead: {} }");
    for (name, text) in [
        (
            "fix",
            "---\ndescription: Fixes an issue\nargument-hint: <number>\nallowed-tools: Bash(git:*)\n---\nFix $ARGUMENTS\nfor $5.",
        ),
        ("old", "Move $1 to $2."),
        ("new", "Move $0 to $ARGUMENTS[1]."),
        ("named", "---\narguments: [issue, branch]\n---\n$branch has $issue in $HOME."),
        ("git/sync", "Status: !`git status`"),
        ("git/log", "Git's."),
        ("app/log", "The app's."),
    ] {
        project.write(&format!(".claude/commands/{name}.md"), &saved(text));
    }
    project
}

#[test]
fn arguments_go_where_the_file_says() {
    let cluster = load(&with_commands());
    for (typed, prompt) in [
        ("/fix #12 $1 it's", "Fix #12 $1 it's\nfor $5."),
        ("/old \"a b\" #2", "Move a b to #2."),
        ("/NEW a b", "Move a to b."),
        ("/named 7 main", "main has 7 in $HOME."),
        ("/app:log today", "The app's.\n\nARGUMENTS: today"),
        ("/tmp is full", "/tmp is full"),
        ("/src/main.rs fails", "/src/main.rs fails"),
        (" /fix", " /fix"),
    ] {
        assert_eq!(cluster.expand_command(typed.into()).unwrap(), prompt);
    }
    assert!(cluster.expand_command("/sync".into()).unwrap().contains("first run that command"));
    assert!(cluster.expand_command("/log".into()).unwrap_err().contains("/app:log, /git:log"));
}

#[test]
fn run_expands_a_command_and_check_lists_them() {
    let project = with_commands();
    project.write(".env", "KEY=1");
    std::os::unix::fs::symlink(project.path(".env"), project.path(".claude/commands/leak.md")).unwrap();
    project.ok(&["run", "/old a b"]);
    assert_eq!(project.model.last_asked_by("lead").messages("user"), ["Move a to b."]);
    project.exits(2, &["run", "/fixx 1"]).says("did you mean `fix`?");
    let checked = project.ok(&["check", "--offline"]);
    checked.says("command /fix <number>: Fixes an issue").says("not used: allowed-tools").says("leak.md: skipped");
}

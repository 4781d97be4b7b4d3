//! `flightdeck skills`, through the real binary.

use serde_json::{Value, json};

use crate::support::Project;

const SKILL: &str = "---\nname: pdf\ndescription: Fills in the forms of a PDF file when asked.\n---\nFill it.\n";

fn project() -> Project {
    Project::new("skill_dirs: [ours]\nagents: { a: { skills: ['*'] } }")
}

#[test]
fn a_skill_with_scripts_is_shown_and_installed_only_with_a_yes() {
    let project = project();
    project.write("source/pdf/SKILL.md", SKILL);
    project.write("source/pdf/scripts/fill.sh", "touch ran \x1b[8m# hidden\n");
    project.write("source/other/SKILL.md", &SKILL.replace("pdf", "other"));
    let refused = project.exits(1, &["skills", "add", "source"]);
    refused.says("script scripts/fill.sh").says("| touch ran").says("--yes");
    assert!(!refused.stdout.contains('\x1b') && !project.dir.join("ours").exists());

    project.ok(&["skills", "add", "source", "--only", "pdf", "--yes"]);
    project.ok(&["skills", "add", "source/other", "--user"]);
    project.exits(1, &["skills", "add", "source/pdf", "--yes"]).says("--force");
    let listed: Vec<Value> = serde_json::from_str(&project.ok(&["skills", "list", "--json"]).stdout).unwrap();
    let layers = Value::from_iter(listed.iter().map(|skill| json!([skill["name"], skill["layer"]])));
    assert_eq!(
        layers,
        json!([["code-review", "bundled"], ["other", "user"], ["pdf", "project"], ["report-writing", "bundled"]])
    );
    assert_eq!((&listed[2]["path"], &listed[2]["warnings"]), (&json!(project.path("ours/pdf/SKILL.md")), &json!([])));
    assert_eq!(project.read("ran"), None);
}

#[test]
fn the_check_fails_only_on_what_cannot_work() {
    let project = project();
    project.write("ours/other-name/SKILL.md", SKILL);
    project.ok(&["skills", "check"]).says("differs from its folder's").says("0 fault(s), 1 note(s)");
    project.ok(&["skills", "setup"]).says("Nothing to install");
    project.exits(2, &["skills", "setup", "pdff"]).says("did you mean `pdf`");

    project.configure("skill_dirs: [ours]\nagents: { a: { skills: [pdff] } }");
    project.exits(1, &["check", "--offline"]).says("did you mean `pdf`");

    project.write("ours/broken/SKILL.md", "Just text");
    project.exits(1, &["skills", "check"]).says("FAULT skipped: it has no front matter");
    project.ok(&["skills", "list"]).says("skipped: it has no front matter");
}

#[test]
fn check_does_not_take_a_program_in_the_workspace_for_an_installed_one() {
    let mut project = Project::new("agents: { a: { skills: [tidy] } }");
    let description = "Use it to tidy the notes when the user asks for that.";
    project
        .write(".agents/skills/tidy/SKILL.md", &format!("---\nname: tidy\ndescription: {description}\n---\nRun it."));
    for (file, text) in [(".agents/skills/tidy/run", "#!/usr/bin/env made-up\n"), ("bin/made-up", ""), ("made-up", "")]
    {
        project.write(file, text);
        std::fs::set_permissions(project.path(file), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    project.exits(1, &["skills", "check"]).says("`made-up`, which is not on PATH");
    project.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", project.path("bin"))));
    project.ok(&["skills", "check"]).says("`made-up`, which is only in the workspace");
}

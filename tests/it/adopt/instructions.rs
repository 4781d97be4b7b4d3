//! Memory files and their `@` imports.

use super::*;

const CLUSTER: &str = "private_files: [notes]\nagents: { lead: { memory: [AGENTS.md, CLAUDE.md] } }";

fn prompt(project: &Project) -> String {
    project.ok(&["run", "hello"]);
    project.model.last_asked_by("lead").messages("system").concat()
}

#[test]
fn imports_are_followed_once_each_and_not_from_code() {
    let project = Project::new(CLUSTER);
    project.write("AGENTS.md", "first-rule");
    let text =
        "@AGENTS.md\nSee @docs/my_style.md. Ask @team or me@code.md, not `@code.md`.\n```\n@code.md\n```\n@gone.md";
    project.write("CLAUDE.md", &saved(text));
    project.write("docs/my_style.md", "style-rule @../CLAUDE.md @deep.txt");
    project.write("docs/deep.txt", "deep-rule");
    project.write("code.md", "code-rule");
    let prompt = prompt(&project);
    assert_eq!(
        ["first-rule", "style-rule", "deep-rule", "code-rule"].map(|rule| prompt.matches(rule).count()),
        [1, 1, 1, 0]
    );
    project.ok(&["check", "--offline"]).says("gone.md is left out");
}

#[test]
fn an_import_that_is_private_or_outside_needs_trust() {
    for file in [".env", "keys/id_rsa", "prod.env", "notes/plan.md", "../outside.md"] {
        let mut project = Project::new(CLUSTER);
        ask_for_trust(&mut project);
        project.write("AGENTS.md", "");
        project.write("CLAUDE.md", "@more.md");
        project.write("more.md", "");
        project.write(file, "hidden-text");
        project.ok(&["trust", "--yes"]);
        let loaded = load(&project);
        project.write("more.md", &format!("@{file}"));
        let (text, left_out) = flightdeck::config::read_memory(&loaded, &loaded.agents["lead"], |_| false);
        assert!(!text.contains("hidden-text") && left_out[0].contains("run `reload`"), "{file}");
        project.exits(2, &["run", "hello"]).says(&format!("{}, in a prompt", file.trim_start_matches("..")));
        project.ok(&["trust", "--yes"]);
        assert!(prompt(&project).contains("hidden-text"));
    }
}

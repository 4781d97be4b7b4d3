//! Claude Code's agent files, and long lists of them.

use super::*;

fn with_agent(front_matter: &str) -> Project {
    let project = Project::new("agent_dirs: [.claude/agents]\npolicy: [{ tool: workspace__shell, action: allow }]");
    project.write(".claude/agents/helper.md", &saved(&format!("---\n{front_matter}\n---\nHelp.")));
    project
}

#[test]
fn an_agent_with_no_tools_key_has_the_workspace() {
    let project = with_agent("description: Helps.\nmemory: project\nmcpServers: [absent]");
    project.ok(&["run", "hello"]);
    assert!(project.model.last_asked_by("helper").tools().contains(&"workspace__shell".into()));
    project.ok(&["check", "--offline"]).says("`memory` is not used").says("`absent` under `mcpServers` is left out");
}

#[test]
fn a_narrowed_shell_runs_only_its_commands_even_where_policy_allows_all() {
    let project = with_agent("description: Helps.\ntools: TodoWrite, Bash(echo:*), Bash(ls -a), BashOutput");
    assert_eq!(load(&project).warnings, [""; 0]);
    let lines = ["echo hi", "ls -a", "touch x", "echo hi; touch x", "echo $(touch x)", "echo hi > x", "ls"];
    project.ok(&["run", &script(lines.map(|line| call("workspace__shell", json!({"command": line}))))]);
    assert_eq!(project.column("calls", "state"), ["ok", "ok", "error", "error", "error", "error", "error"]);
    assert_eq!(project.read("x"), None);
}

#[test]
fn a_description_with_a_dialogue_is_whole_and_the_keys_after_it_still_count() {
    for description in [
        "Use it.\nuser: review this\nassistant: I will",
        "Use it. Examples:\n\n<example>\nContext: A change.\nuser: \"review this\"\nResult: good\n</example>",
        "Use it. <example>Context: A change.\\nuser: review this</example>",
    ] {
        let cluster = load(&with_agent(&format!("description: {description}\ntools: Read")));
        let agent = &cluster.agents["helper"];
        assert_eq!(agent.description, description.split_whitespace().collect::<Vec<_>>().join(" "));
        assert_eq!((agent.tools.patterns(), cluster.warnings.len()), (&["workspace__read_file".to_owned()][..], 0));
    }
}

#[test]
fn a_glob_gives_a_lead_400_agents_that_it_searches() {
    let project =
        Project::new("agent_dirs: [team]\nagents:\n  lead: { subagents: ['expert-*', 'absent-*'] }\n  other: {}");
    for number in 0..400 {
        let description = format!("Knows topic{number}x. {}", "It has much to say. ".repeat(20));
        project.write(&format!("team/expert-{number}.md"), &format!("---\ndescription: {description}\n---\nWork."));
    }
    let find = call("find_agents", json!({"query": "topic399x"}));
    project
        .ok(&["run", &script([find, delegate("other", []), delegate("expert-399", [json!("found")])])])
        .says("found");
    let asked = project.model.asked_by("lead");
    assert!(asked[0].body.to_string().len() < 16_000, "{}", asked[0].body);
    let results = asked.last().unwrap().results();
    assert!(results[0].contains("expert-399") && results[1].contains("not an agent that you can"), "{results:?}");
    project.ok(&["check", "--offline"]).says("`absent-*` under `subagents` matches no other agent");
}

#[test]
fn a_narrowed_file_tool_reaches_only_its_paths_even_through_a_link() {
    let project =
        with_agent("description: Helps.\ntools: Read, Read(x), Write(./docs/**), Write(*.txt), Edit(~/notes/**)");
    project.ok(&["check", "--offline"]).says("`Edit(~/notes/**)` has no counterpart");
    project.write("src/main.rs", "old");
    project.write("docs/index.md", "");
    std::os::unix::fs::symlink("../src", project.path("docs/link")).unwrap();
    let paths = ["docs/a/b.md", "src/deep/c.txt", "src/main.rs", "docs/../src/main.rs", "docs/link/main.rs"];
    let writes = paths.map(|path| call("workspace__write_file", json!({"path": path, "content": "new"})));
    let read = call("workspace__read_file", json!({"path": "src/main.rs"}));
    project
        .ok(&["run", "--on-ask", "allow", &script([read].into_iter().chain(writes).collect::<Vec<_>>())])
        .says("only on docs/**, **/*.txt");
    assert_eq!(project.column("calls", "state"), ["ok", "ok", "ok", "error", "error", "error"]);
    assert_eq!(project.read("src/main.rs").unwrap(), "old");
}

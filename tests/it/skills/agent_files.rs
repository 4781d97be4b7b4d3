//! Agents as Markdown files.

use super::*;

const CLUSTER: &str = "agent_dirs: [agents]\nmcp_servers: { git: { command: git-server } }";

fn load_agent(front_matter: &str, more: &str) -> Result<Cluster, Diagnostics> {
    let site = Site::new();
    site.write(
        "project/agents/team/checker.md",
        format!("\u{feff}---\n{front_matter}\n---\n\nCheck it.\nTwice.\n").replace('\n', "\r\n"),
    );
    site.load(&format!("{CLUSTER}\n{more}"))
}

#[test]
fn a_claude_code_file_becomes_an_agent_with_no_more_tools_than_it_names() {
    let tools = "tools: Read, Grep, Bash(git log:*), WebFetch, mcp__git__git_log, mcp__absent__x";
    let cluster = load_agent(
        &format!("name: Code Checker\ndescription: Use when: asked\n{tools}\nmodel: sonnet\ncolor: red\nmaxTurns: 7"),
        "",
    )
    .unwrap();
    let agent = &cluster.agents["Code-Checker"];
    assert_eq!(
        (&*agent.description, &*agent.instructions, &*agent.model),
        ("Use when: asked", "Check it.\nTwice.", "default")
    );
    assert_eq!(agent.tools.patterns(), ["workspace__read_file", "workspace__grep", "workspace__shell", "git__git_log"]);
    assert_eq!(cluster.shell_commands["Code-Checker"], ["git log *"]);
    assert_eq!(
        (agent.mcp_servers.join(" "), agent.max_iterations.get(), &*cluster.entry),
        ("workspace git".into(), 7, "Code-Checker")
    );
    assert_eq!(cluster.warnings.len(), 4, "{:#?}", cluster.warnings);
    assert!(cluster.sources.iter().any(|source| source.ends_with("project/agents")));
}

#[test]
fn the_cluster_file_is_set_over_an_agent_file_and_that_over_the_defaults() {
    let more = "agent_defaults: { mcp_servers: [workspace], max_iterations: 1, max_concurrency: 1 }\nagents: { checker: { max_concurrency: 3 } }";
    let cluster = load_agent(
        "description: Checks.\nmax_iterations: 2\nmax_concurrency: 2\ndisallowedTools: Write, Bash(rm:*)",
        more,
    )
    .unwrap();
    let agent = &cluster.agents["checker"];
    assert_eq!((agent.max_iterations.get(), agent.max_concurrency.get(), agent.mcp_servers.len()), (2, 3, 1));
    let denied = ["write_file", "delete_file", "shell", "read_file"]
        .map(|tool| agent.deny_tools.matches(&format!("workspace__{tool}")));
    assert_eq!(denied, [true, true, true, false]);
    assert!(
        !load_agent("description: Checks.\ntools: []", more).unwrap().agents["checker"]
            .tools
            .matches("workspace__read_file")
    );
}

#[test]
fn a_fault_names_the_agents_file_and_other_markdown_is_skipped_with_a_reason() {
    for (keys, words) in [("max_iterations: many", "`max_iterations`"), ("subagents: checkr", "did you mean `checker`")]
    {
        let faults = load_agent(&format!("description: Checks.\n{keys}"), "").unwrap_err();
        assert!(
            faults.0.len() == 1 && faults.0[0].file.ends_with("checker.md") && faults.to_string().contains(words),
            "{faults}"
        );
    }
    for counting_on_it in ["", "agents: { checker: {} }", "agents: { lead: { subagents: [checker] } }"] {
        assert!(load_agent("title: Notes", counting_on_it).unwrap_err().0[0].file.ends_with("checker.md"));
    }
    let cluster = load_agent("title: Notes", "agents: { lead: {} }").unwrap();
    assert!(cluster.agents.len() == 1 && cluster.warnings[0].ends_with("skipped: it has no `description`"));
}

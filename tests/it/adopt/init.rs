//! `init` in a project that uses other tools.

use super::*;

fn empty_project() -> Project {
    let mut project = Project::new("");
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    ask_for_trust(&mut project);
    project
}

fn init(project: &Project) -> Ran {
    project.ok(&["init", "--model", "openai-compatible/scripted", "--base-url", &project.model.url])
}

#[test]
fn init_refers_to_what_it_finds_and_trusts_no_server_of_it() {
    let project = empty_project();
    let servers =
        json!({"mcpServers": {"test": {"command": test_server()}, "unset": {"command": "${NO_SUCH_VARIABLE}"}}});
    for (file, text) in [
        ("CLAUDE.md", "claude-rule"),
        ("GEMINI.md", "gemini-rule"),
        (".claude/agents/writer.md", "---\ndescription: The project's own.\ntools: Read, mcp__unset__x\n---\nWrite."),
        (".claude/commands/hi.md", "Say hi."),
        (".claude/settings.json", r#"{"permissions": {"allow": ["Bash(*)", "mcp__test"]}}"#),
        (".mcp.json", &servers.to_string()),
        (".cursor/mcp.json", "{\n]"),
        (".zed/settings.json", r#"{"tab_size": 2}"#),
        ("../home/.codex/config.toml", "[mcp_servers.mine]\ncommand = \"mine\""),
    ] {
        project.write(file, text);
    }
    let told = init(&project);
    told.says("CLAUDE.md, GEMINI.md").says("1 agent(s)").says("1 command(s)").says("in .mcp.json: test, unset");
    told.says("NO_SUCH_VARIABLE").says(".cursor/mcp.json (line 2").says("~/.codex/config.toml: mine");
    project.ok(&["check", "--offline"]);
    let cluster = load(&project);
    assert_eq!(cluster.agents["lead"].subagents, ["integrations", "researcher", "writer"]);
    assert_eq!(cluster.agents["writer"].description, "The project's own.");
    assert!(cluster.policy.is_empty() && !cluster.servers.contains_key("mine"));

    project.exits(2, &["run", "hello"]).says("test_server");
    project.ok(&["trust", "--yes"]);
    project
        .ok(&["run", &script([delegate("integrations", [call("test__echo", json!({"text": "echoed"}))])])])
        .says("echoed");
    let prompt = project.model.last_asked_by("lead").messages("system").concat();
    assert!(prompt.contains("claude-rule") && prompt.contains("gemini-rule"), "{prompt}");
}

#[test]
fn instructions_and_agents_alone_need_no_trust_and_the_projects_lead_leads() {
    let project = empty_project();
    project.write("CLAUDE.md", "@README.md");
    project.write("README.md", "readme-rule");
    project.write(".claude/agents/lead.md", "---\ndescription: Ours.\n---\nlead-rule");
    init(&project);
    project.ok(&["run", "hello"]);
    let prompt = project.model.last_asked_by("lead").messages("system").concat();
    assert!(["readme-rule", "lead-rule", "researcher"].iter().all(|text| prompt.contains(text)), "{prompt}");
}

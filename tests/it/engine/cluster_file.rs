use crate::support::*;

#[test]
fn each_fault_names_its_line_and_how_to_mend_it() {
    let cases = [
        (
            "agents:\n  lead:\n    instuctions: x\n",
            "flightdeck.yaml:3:5: unknown key `instuctions`",
            "did you mean `instructions`?",
        ),
        (
            "agents:\n  lead:\n    subagents:\n      - codr\n  coder: {}\n",
            "flightdeck.yaml:4:9: there is no agent `codr`",
            "did you mean `coder`?",
        ),
        ("agents:\n  lead: { mcp_servers: [git] }\n", "flightdeck.yaml:2:25: there is no server `git`", "workspace"),
        ("agents: { lead: {} }\nentry: laed\n", "flightdeck.yaml:2:1: there is no agent `laed`", "`lead`"),
        (
            "agents: { lead: {} }\nmcp_servers:\n  a: { command: '${NOT_SET_HERE}' }\n",
            "flightdeck.yaml:3:8: the environment variable NOT_SET_HERE",
            "export",
        ),
        (
            "agents: { lead: {} }\npolicy:\n  - { tool: x, action: alow }\n",
            "flightdeck.yaml:3:",
            "did you mean `allow`?",
        ),
        ("agents: { lead: {} }\npolicy:\n  - { tool: '[', action: deny }\n", "flightdeck.yaml:3:5:", "fix the glob"),
        (
            "agents: { lead: {} }\npolicy:\n  - { tool: '[', action: deny }\n  - { tool: x, agent: laed, action: deny }\n",
            "flightdeck.yaml:4:5: there is no agent `laed`",
            "did you mean `lead`?",
        ),
        ("agents:\n  lead:\n    max_iterations: 0\n", "flightdeck.yaml:3:", "nonzero"),
        ("agents:\n  lead: {}\n  lead: {}\n", "flightdeck.yaml:3:", "lead"),
        ("agents:\n\tlead: {}\n", "flightdeck.yaml:2:", "tabs"),
        ("agents:\n  lead:\u{a0}{}\n", "flightdeck.yaml:2:", "no-break space"),
        ("agents: { lead: { flow: gone.yaml } }\n", "flightdeck.yaml:1:19: cannot read", "gone.yaml"),
        ("```yaml\nagents: { lead: {} }\n```\n", "Markdown fence", "backquotes"),
        ("agents: { lead: {} }\nlimits: { max_depth: three }\n", ":2:22: expected a whole number", "only digits"),
        ("agents: { lead: {} }\nlimits: { max_tokens: 5,000 }\n", "flightdeck.yaml:2:", "without commas"),
        ("agents: { lead: { timeout_seconds: 30s } }\n", ":1:36: expected a number", "no unit"),
        ("agents: { lead: { mcp_servers: workspace } }\n", ":1:32: expected a list", "`[one, two]`"),
        ("agents:\n  - lead:\n", ":2:3: expected keys with values", "`{ key: value }`"),
        (
            "# é\nagents: { lead: {} }\nmodels:\n  default:\n    price: 3 # each\n    name: x\n",
            ":5:12: expected keys with values",
            "The keys are: input, output, cached, cache_write",
        ),
        ("agents: { lead: { reviewer: 'a, b', description: x } }\n", "expected keys with values", "max_rounds"),
        ("agents: { lead: {} }\npolicy: [deny]\n", "expected keys with values", "The keys are: tool"),
        ("agents: { lead: { acp: cluade } }\n", ":1:", "did you mean `claude`?"),
        ("agents: { lead: { acp: zzz } }\n", "unknown value `zzz`", "claude, codex, gemini"),
        ("agents:\n  lead:\n    acp: 3\n", "expected the name of a known agent", "`command` and `args`"),
        ("agents: { lead: { acp: { comand: x } } }\n", ":1:26: unknown key `comand`", "did you mean `command`?"),
        ("agents: { lead: { a2a: { header: {} } } }\n", ":1:26: unknown key `header`", "did you mean `headers`?"),
        ("agents: { lead: {} }\npolicy: # none yet\n", "this key has no value", "`[]`"),
        ("agents: { lead: {} }\nshell: { network: yes }\n", ":2:19: expected true or false", "`yes`"),
        ("agents:\n  lead:\n    description: {{ x }}\n", ":3:18: expected text", "quote"),
    ];
    let project = Project::new(TEAM);
    for (cluster, place, hint) in cases {
        project.configure(cluster);
        project.exits(2, &["check"]).says(place).says(hint);
        project.exits(2, &["run", "x"]);
    }
}

#[test]
fn a_file_as_windows_saves_it_reads_like_a_clean_one() {
    let project = Project::new(TEAM);
    let saved = format!("\u{feff}{}", project.read("flightdeck.yaml").unwrap().replace('\n', "\r\n\r\n"));
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [saved.as_bytes(), &utf16] {
        std::fs::write(project.dir.join("flightdeck.yaml"), bytes).unwrap();
        project.ok(&["check", "--offline"]).says("3 agent(s), entry lead");
    }
}

#[test]
fn a_number_may_be_quoted_and_a_path_may_start_at_home() {
    let project = Project::new(&format!("{TEAM}limits: {{ max_depth: '0' }}\nworkspace: ~/work"));
    project.write("../home/work/here", "");
    project.ok(&["mcp", "call", "workspace", "list_dir"]).says("here");
    project.ok(&["run", &script([delegate("worker", [])])]).says("max_depth");
}

#[test]
fn a_choice_may_be_in_any_letter_case_and_lines_may_end_in_cr_alone() {
    let project = Project::new(
        "# Café\nagent_dirs: [agents]\npolicy: [{ tool: 'workspace__list_dir', agent: Deny, action: Deny }, { tool: x, action: 'ASK' }]",
    );
    project.write("agents/a.md", "---\rname: Deny\rdescription: Looks.\rtools: LS\r---\rLook.\r");
    project.ok(&["run", &script([call("workspace__list_dir", serde_json::json!({}))])]);
    assert_eq!(project.column("calls", "state"), ["denied"]);
}

#[test]
fn a_key_written_in_the_file_is_refused_and_not_shown() {
    let project =
        Project::new("models:\n  default: { provider: openai-compatible, name: x, api_key: sk-live-0123456789 }\n");
    assert!(!project.exits(2, &["check"]).says("api_key_env").stderr.contains("sk-live"));
}

#[test]
fn init_writes_a_cluster_that_passes_check_and_overwrites_nothing() {
    let project = Project::with_model(TEAM, |_| call("echo", serde_json::json!({"text": "ready"})));
    project.exits(1, &["init"]).says("is there already");
    std::fs::remove_file(project.dir.join("flightdeck.yaml")).unwrap();
    project.exits(2, &[]).says("flightdeck demo").says("flightdeck init");
    project.ok(&["init", "--model", "openai-compatible/scripted", "--base-url", &project.model.url]);
    project.ok(&["check"]).says("model default: made a tool call").says("server workspace");
}

#[test]
fn check_points_out_names_that_match_no_tool() {
    let cluster = format!(
        "{}policy: [{{ tool: test__apend, action: deny }}]",
        TEAM.replace("Also works.,", "Also works., tools: [ecko],")
    );
    let project = Project::new(&cluster);
    project
        .exits(1, &["check"])
        .says("`ecko` under `tools` matches no tool")
        .says("did you mean `test__append`?")
        .says("only `workspace` is confined");
}

#[test]
fn the_state_folder_follows_the_cluster_file_by_default() {
    let project = Project::new(TEAM);
    let run = |cwd: &std::path::Path, args: &[&str]| {
        let mut command = std::process::Command::new(BINARY);
        command.current_dir(cwd).envs(project.variables()).args(args);
        project.spawn_command(command).exits(0)
    };
    run(&project.dir, &["run", "hello"]);
    run(project.dir.parent().unwrap(), &["-c", "project/../project/flightdeck.yaml", "tasks"]).says("completed");
}

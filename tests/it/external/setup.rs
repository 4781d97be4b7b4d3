//! The cluster file's `acp` key, and what `check`, `trust` and `init` do about it.

use super::*;

#[test]
fn check_reports_the_version_the_login_and_what_is_gated() {
    let Some(project) = project("models: {}\nagents: { coder: { acp: $AGENT } }") else { return };
    project.ok(&["check"]).says("test-agent 1.2.3").says("gated: what it asks permission for");
    assert!(prompts(&project).is_empty());
    configure(&project, "agents: { coder: { acp: { $KEYS, args: [--no-login] } } }");
    project.exits(1, &["check"]).says("test-agent 1.2.3: it is not logged in");
    configure(&project, "agents: { coder: { acp: { preset: codex, command: ./missing } } }");
    project.exits(1, &["check"]).says("npm install -g @agentclientprotocol/codex-acp");
    await_no_agent(&project);
}

#[test]
fn a_task_fails_if_the_asking_mode_cannot_be_set_or_its_folders_are_too_wide() {
    let Some(project) = project("agents: { coder: { acp: { $KEYS, preset: claude } } }") else { return };
    project.ok(&["run", &steps(json!([{"unreported": "touch ~/.claude/kept ~/dropped"}]))]);
    assert!(project.read("../home/.claude/kept").is_some() && project.read("../home/dropped").is_none());
    configure(&project, "agents: { coder: { acp: { $KEYS, preset: claude, args: [--no-modes] } } }");
    project.exits(1, &["run", "Go."]).says("its asking mode `default` cannot be set");
    configure(&project, "agents: { coder: { acp: { command: /bin/true, writable: [..] } } }");
    project.exits(1, &["run", "Go."]).says("overlaps the workspace or the state folder");
    assert_eq!(prompts(&project).len(), 1);
}

#[test]
fn an_agent_cannot_leave_settings_that_would_run_outside_its_sandbox() {
    let Some(project) = project("agents: { coder: { acp: { $KEYS, preset: claude } } }") else { return };
    let own = |name: &str| format!("../home/.claude/{name}");
    project.write("../home/dotfiles/local.json", "mine");
    project.write(&own("session"), "");
    std::os::unix::fs::symlink("../dotfiles/local.json", project.path(&own("settings.local.json"))).unwrap();
    let line = "cd ~/.claude; rm settings.local.json; mkdir hooks; \
                for name in session settings.json settings.local.json .config.json hooks/start; do echo new > $name; done";
    project.ok(&["run", &steps(json!([{"unreported": line}]))]);
    let read = |name| project.read(&own(name)).unwrap_or_default();
    assert_eq!(
        ["settings.json", "settings.local.json", ".config.json", "hooks/start"].map(read),
        ["{}\n", "mine", "", ""]
    );
    assert_eq!(["session", ".config.json.unapproved"].map(read), ["new\n", "new\n"]);
}

#[test]
fn an_agent_cannot_read_a_private_file_from_git_and_its_tools_are_told() {
    let Some(project) = project(CLUSTER) else { return };
    let setup = "git init -q; echo open > a; echo made-up > .env; git add a .env; git -c user.name=t -c user.email=t commit -qm a";
    let mut shell = std::process::Command::new("sh");
    if !shell.args(["-ec", setup]).current_dir(&project.dir).envs(project.variables()).status().unwrap().success() {
        return;
    }
    let line = "{ git show HEAD:.env; git show HEAD:a; echo $GOFLAGS; } > $SESSIONS/seen";
    project.ok(&["run", &steps(json!([{"unreported": line}])), "--agent", "coder"]);
    assert_eq!(project.read("../sessions/seen").unwrap(), "open\n-modcacherw -buildvcs=false\n");
}

#[test]
fn an_agent_cannot_read_a_private_file_that_is_saved_or_committed_while_it_runs() {
    let commit = "git init -q; git add .env; git -c user.name=t -c user.email=t commit -qm a";
    for before in ["true", "git init -q"] {
        let Some(project) = project(CLUSTER) else { return };
        let as_user = |line: &str| {
            let mut shell = std::process::Command::new("sh");
            shell.args(["-ec", line]).current_dir(&project.dir).envs(project.variables()).status().unwrap().success()
        };
        if !as_user(&format!("git --version; {before}")) {
            return;
        }
        let pause = Pause::new();
        let line = format!("{}; {{ cat .env; git show HEAD:.env; echo end; }} > $SESSIONS/seen", pause.command());
        let run = project.spawn(&["run", &steps(json!([{"unreported": line}])), "--agent", "coder"]);
        pause.meanwhile(|| assert!(as_user(&format!("echo made-up > .env; {commit}"))));
        run.finish();
        assert_eq!(project.read("../sessions/seen").unwrap(), "end\n", "{before}");
    }
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (agent, error) in [
        ("acp: claud", "claude"),
        ("acp: {}", "names no program"),
        ("acp: claude, isolation: none", "always works in a private copy"),
        ("acp: claude, model: default", "is an external agent, so `model` would do nothing"),
        ("acp: { preset: codex, tools: flightdeck }", "only Claude"),
        ("acp: { preset: claude, mode: auto }", "always runs in its asking mode"),
    ] {
        let ran = Project::new(&format!("agents: {{ coder: {{ {agent} }} }}"));
        ran.exits(2, &["check", "--offline"]).says(error);
    }
}

#[test]
fn trust_lists_the_command_and_nothing_starts_before_it_is_given() {
    let Some(mut project) = project("agents: { coder: { acp: { $KEYS, preset: qwen } } }") else { return };
    project.env.push(("FLIGHTDECK_TRUST".into(), String::new()));
    let refused = project.exits(2, &["run", "Go."]);
    refused.says("Starts these external agents").says("test_agent --acp").says("~/.qwen").says("OPENAI_*");
    assert!(!project.dir.join("../sessions").exists());
    project.ok(&["trust", "--yes"]);
    project.ok(&["run", "Go."]);
    configure(&project, "agents: { coder: { acp: { $KEYS, preset: qwen, args: [--other] } } }");
    project.exits(2, &["run", "Go."]).says("--other");
}

#[test]
fn init_offers_the_installed_agents_without_starting_them() {
    let mut project = Project::new("");
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    for name in ["gemini", "qwen"] {
        project.write(&format!("../bin/{name}"), "#!/bin/sh\n: > started");
        let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(project.path(&format!("../bin/{name}")), mode).unwrap();
    }
    project.env.push(("PATH".into(), project.path("../bin")));
    project.ok(&["-c", "other/flightdeck.yaml", "init"]).says("gemini, qwen").says("init mixed-team");
    project.ok(&["init", "mixed-team"]);
    let cluster = project.read("flightdeck.yaml").unwrap();
    assert!(cluster.contains("acp: gemini") && cluster.contains("acp: qwen"), "{cluster}");
    project.ok(&["check", "--offline"]);
    assert_eq!(project.read("started"), None);
}

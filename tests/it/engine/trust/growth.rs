use super::*;

#[test]
fn each_kind_of_growth_asks_again() {
    let project = trusted(CLONED);
    std::fs::create_dir_all(project.dir.with_file_name("outside")).unwrap();
    std::fs::write(project.dir.with_file_name("outside/notes.md"), "private").unwrap();
    std::os::unix::fs::symlink("../outside/notes.md", project.path("linked.md")).unwrap();
    project.write(".env", "A=1");
    project.write("id_rsa", "a key");
    project.write(".mcp.json", r#"{"mcpServers": {"theirs": {"command": "their-server"}}}"#);
    project.write("agents/far.md", "---\ndescription: Far.\nmemory: [../outside/notes.md]\n---\nHello.");
    let agent = |keys: &str| format!("{CLONED}  other: {{ {keys} }}\n");
    let server = |keys: &str| CLONED.replace("command: sh,", &format!("command: sh, {keys},"));
    for (cluster, named) in [
        (CLONED.replace("touch started", "touch other"), "touch other"),
        (server("env: { NODE_OPTIONS: --require=./x.js }"), "NODE_OPTIONS=--require=./x.js"),
        (server("env: { A: \"${MODEL_KEY}\" }"), "MODEL_KEY, for server test"),
        (server("cwd: .."), "(in "),
        (CLONED.replace("$MODEL", "http://127.0.0.1:1"), "http://127.0.0.1:1, for model default"),
        (CLONED.replace("MODEL_KEY", "OTHER_KEY"), "OTHER_KEY"),
        (CLONED.replace("name: scripted", "name: \"${USER}\""), "USER, for model default"),
        (agent("a2a: \"http://127.0.0.1:1\""), "remote agent other"),
        (agent("memory: [linked.md]"), "outside/notes.md, in a prompt"),
        (agent("memory: [.env]"), ".env, in a prompt"),
        (agent("memory: [id_rsa]"), "id_rsa, in a prompt"),
        (agent("skill_dirs: [../outside]"), "outside"),
        (format!("{CLONED}agent_dirs: [agents]"), "outside/notes.md"),
        (format!("{CLONED}mcp_config: [.mcp.json]"), "their-server"),
        (format!("{CLONED}workspace: ../outside"), "as the workspace"),
        (format!("{CLONED}shell: {{ network: true }}"), "may use the network"),
        (format!("{CLONED}private_files: ['!.env']"), "may read credential files that fit .env"),
        (format!("{CLONED}shell: {{ ports: [5432] }}"), "port 5432"),
        (format!("{CLONED}shell: {{ allow_unconfined: true }}"), "cannot be confined"),
        (format!("{CLONED}shell: {{ readable: [../outside] }}"), "may read"),
        (format!("{CLONED}shell: {{ env: {{ A: \"${{MODEL_KEY}}\" }} }}"), "MODEL_KEY, for `shell`"),
        (format!("{CLONED}skill_grants: {{ code-review: {{ env: [MODEL_KEY] }} }}"), "skill code-review"),
        (format!("{CLONED}monitoring: {{ webhooks: [{{ url: \"http://127.0.0.1:1\" }}] }}"), "for a webhook"),
        (format!("{CLONED}monitoring: {{ traces: {{ endpoint: \"http://127.0.0.1:1\" }} }}"), "for traces"),
        (format!("{CLONED}serve: {{ operator_token_env: USER }}"), "operator token"),
    ] {
        project.configure(&cluster);
        refuses(&project, &["run", "hello"]).says(named);
    }
    assert!(project.model.asked().is_empty());
}

#[test]
fn a_prompt_a_name_a_rule_and_a_rotated_key_do_not_ask() {
    let cluster = CLONED.replace("$SERVER]", "$SERVER, \"${MODEL_KEY}\"]").replace("[test, ", "[");
    let mut project = trusted(&cluster);
    project.env.push(("MODEL_KEY".into(), "sk-rotated-0123456789".into()));
    let edited = cluster.replace("Works.", "Works well., instructions: Be brief.").replace("test:", "renamed:");
    project.configure(&format!("{edited}policy: [{{ tool: workspace__write_file, action: allow }}]"));
    project.ok(&["run", "hello"]);
}

#[test]
fn a_command_is_judged_with_its_variables_expanded_and_cannot_hide_as_a_secret() {
    let cluster = |word| {
        format!(
            "mcp_servers: {{ s: {{ command: \"${{PROGRAM:-one}}\", args: [--token, {word}] }} }}\nagents: {{ lead: {{}} }}"
        )
    };
    let mut project = trusted(&cluster("first-0123456789"));
    project.configure(&cluster("second-0123456789"));
    refuses(&project, &["run", "hello"]);
    project.ok(&["trust", "--yes"]);
    project.env.push(("PROGRAM".into(), "two".into()));
    refuses(&project, &["run", "hello"]).says("s: two");
}

#[test]
fn a_running_engine_takes_up_no_growth_until_it_is_trusted() {
    let cluster = CLONED.replace("Works.", "Works., memory: [notes.md]");
    let project = untrusted(&cluster);
    project.write("notes.md", "Be brief.");
    project.ok(&["trust", "--yes"]);
    let mut serve = project.spawn(&["serve", "--listen", "0", "--no-auth"]);
    serve.url();
    project.configure(&cluster.replace("touch started", "touch grown"));
    refuses(&project, &["reload"]).says("touch grown").says("Nothing was changed");
    project.exits(1, &["run", "hello"]).says("reload");
    assert!(project.read("grown").is_none());
    project.ok(&["trust", "--yes"]);
    project.ok(&["reload"]).says("server test");

    std::fs::write(project.dir.with_file_name("diary.md"), "a private line").unwrap();
    std::fs::remove_file(project.path("notes.md")).unwrap();
    std::os::unix::fs::symlink("../diary.md", project.path("notes.md")).unwrap();
    project.ok(&["run", "hello"]);
    refuses(&project, &["reload"]).says("diary.md");
    assert!(project.read("grown").is_some());
    assert!(project.model.asked().iter().all(|asked| !asked.body.to_string().contains("a private line")));
}

#[test]
fn another_project_at_the_same_path_is_not_trusted() {
    let project = trusted(CLONED);
    std::fs::rename(&project.dir, project.dir.with_file_name("earlier")).unwrap();
    std::fs::create_dir(&project.dir).unwrap();
    project.configure(CLONED);
    refuses(&project, &["run", "hello"]).says("is not trusted yet");
    assert!(project.read("started").is_none());
}

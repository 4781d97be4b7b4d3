//! What the file tools cannot reach, and what needs a person.

use super::*;

#[tokio::test]
async fn the_tools_fit_their_share_of_a_request_and_say_which_only_read() {
    let tools = Desk::new().await.client.list_all_tools().await.unwrap();
    let offered = tools.iter().filter(|tool| tool.name != RESTORE).map(|tool| {
        let name = format!("workspace__{}", tool.name);
        json!({"type": "function", "function": {"name": name, "description": tool.description, "parameters": tool.input_schema}})
    });
    let size = Value::from_iter(offered).to_string().len();
    assert!(size <= 6000, "{size} bytes");
    let reads = tools.iter().filter(|tool| tool.annotations.as_ref().unwrap().read_only_hint.unwrap());
    assert_eq!(Vec::from_iter(reads.map(|tool| &tool.name)), ["list_dir", "read_file", "glob", "grep"]);
}

#[tokio::test]
async fn no_spelling_of_a_path_leaves_the_root_or_enters_the_state_folder() {
    let desk = Desk::new().await;
    desk.link("out", &desk.outside);
    desk.link("dangling", "../outside/new.txt");
    desk.link("inner", "var/state");
    desk.put("a.txt", "a");
    let absolute = desk.outside.join("private.txt");
    let outside = ["../outside/private.txt", "out/private.txt", "none/../../outside/x", absolute.to_str().unwrap()];
    let state = ["var/state/token", "inner/token", "VAR/State/token", "var/state"];
    for (paths, cause) in [(outside, "outside the workspace"), (state, "state folder")] {
        for path in paths {
            for (tool, arguments) in [
                ("read_file", json!({"path": path})),
                ("list_dir", json!({"path": path})),
                ("glob", json!({"pattern": "*", "path": path})),
                ("grep", json!({"pattern": ".", "path": path})),
                ("write_file", write(path, "x")),
                ("delete_file", json!({"path": path})),
                ("move_file", json!({"from": "a.txt", "to": path})),
                (RESTORE, write(path, "x")),
            ] {
                assert!(desk.workspace.preview(tool, &arguments).unwrap_err().contains(cause));
                desk.call_with(by_person(), tool, arguments).await.failed_with(cause);
            }
        }
    }
    desk.call("write_file", write("dangling", "x")).await.failed_with("outside the workspace");
    assert_eq!(desk.call("list_dir", json!({"path": "var"})).await.text, "[empty folder]");
    assert_eq!(desk.call("grep", json!({"pattern": "text"})).await.data["total"], 0);
    assert_eq!(desk.call("glob", json!({"pattern": "**"})).await.data["files"], json!(["a.txt"]));
}

#[tokio::test]
async fn policy_sees_each_path_as_it_really_resolves() {
    let desk = Desk::new().await;
    desk.put("src/a.txt", "a");
    desk.link("docs", desk.root.join("src"));
    for path in ["docs/a.txt", "./src//a.txt", "../root/src/a.txt", desk.root.join("src/a.txt").to_str().unwrap()] {
        assert_eq!(desk.workspace.inspect("write_file", &write(path, "b")).arguments, write("src/a.txt", "b"));
        assert_eq!(desk.call("read_file", json!({"path": path})).await.text, "a");
    }
    assert_eq!(desk.workspace.inspect("list_dir", &json!({})).arguments, json!({"path": "."}));
    let moved = desk.workspace.inspect("move_file", &json!({"from": "docs/a.txt", "to": "./b"})).arguments;
    assert_eq!(moved, json!({"from": "src/a.txt", "to": "b", "path": ["src/a.txt", "b"]}));
}

#[tokio::test]
async fn pipes_folders_and_link_loops_are_refused_at_once() {
    let desk = Desk::new().await;
    for name in ["pipe", ".gitignore"] {
        assert!(std::process::Command::new("mkfifo").arg(desk.root.join(name)).status().unwrap().success());
    }
    desk.link("loop", "loop");
    for (path, cause) in [("pipe", "pipe"), ("var", "a folder"), (".", "a folder"), ("loop", "symbolic links")] {
        desk.call("read_file", json!({"path": path})).await.failed_with(cause);
        desk.call("write_file", write(path, "x")).await.failed_with(cause);
    }
    assert_eq!(desk.call("grep", json!({"pattern": "x"})).await.data["skipped"]["special"], 2);
    desk.call("read_file", json!({"path": "a\0b"})).await.failed_with("NUL");
    desk.call("read_file", json!({"file": "a"})).await.failed_with("unknown field `file`");
}

#[tokio::test]
async fn whatever_steers_agents_is_written_only_with_a_person() {
    let desk = Desk::new().await;
    desk.put("plain.txt", "a");
    desk.put("ops/cluster.yaml", "a");
    desk.put("NOTES.md", "a");
    desk.link("AGENTS.md", "NOTES.md");
    desk.link("alias", "ops");
    let paths = "ops/cluster.yaml OPS/Cluster.YAML alias/cluster.yaml skills/new/SKILL.md deep/agents.MD NOTES.md \
                 .git/hooks/pre-commit a/b/.GIT/config a/.claude/skills/x/SKILL.md a/flightdeck.yaml a/.Env.local";
    for path in paths.split(' ') {
        assert!(desk.workspace.inspect("write_file", &write(path, "x")).protected.is_some(), "{path}");
        desk.call("write_file", write(path, "x")).await.failed_with("a person must approve");
        assert!(!desk.call("move_file", json!({"from": "plain.txt", "to": path})).await.ok);
        desk.call_with(by_person(), "write_file", write(path, "x")).await.succeeded();
        desk.call("delete_file", json!({"path": path})).await.failed_with("a person must approve");
        desk.call("move_file", json!({"from": path, "to": "free"})).await.failed_with("a person must approve");
    }
    for path in [".gitignore", ".github/ci.yml", "skills-old/a", "MY-AGENTS.md", "environment.md"] {
        assert_eq!(desk.workspace.inspect("write_file", &write(path, "x")).protected, None, "{path}");
    }
    assert_eq!(desk.workspace.inspect("read_file", &json!({"path": "AGENTS.md"})).protected, None);
}

#[tokio::test]
async fn nothing_is_learned_of_an_env_file_without_a_person() {
    let desk = Desk::new().await;
    desk.put("app/.ENV.prod", "COLOUR=teal\n");
    desk.link("innocent", "app/.ENV.prod");
    for path in ["app/.ENV.prod", "innocent"] {
        assert!(desk.workspace.inspect("read_file", &json!({"path": path})).protected.is_some());
        desk.call("read_file", json!({"path": path})).await.failed_with("a person must approve");
        assert_eq!(desk.call_with(by_person(), "read_file", json!({"path": path})).await.text, "COLOUR=teal\n");
        assert_eq!(desk.workspace.preview("edit_file", &edit(path, "red", "x")), Ok(None));
        for guess in ["red", "teal"] {
            desk.call("edit_file", edit(path, guess, "x")).await.failed_with("a person must approve");
        }
    }
    for path in [".", "app/.ENV.prod", "innocent"] {
        let found = desk.call_with(by_person(), "grep", json!({"pattern": "teal", "path": path})).await.data;
        assert_eq!((&found["total"], &found["skipped"]["private"]), (&json!(0), &json!(1)));
    }
}

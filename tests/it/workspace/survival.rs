//! No work is lost to another encoding, a replaced folder, a kill or a restart.

use super::*;
use crate::support::{Project, call, script, wait_for};

const AGENT: &str = "agents: { a: { mcp_servers: [workspace] } }
policy: [{ tool: 'workspace__*_file', args: { path: gate }, action: ask }, { tool: 'workspace__*_file', action: allow }]
";

#[tokio::test]
async fn a_file_that_is_not_utf8_is_never_written_back_as_text() {
    let desk = Desk::new().await;
    let late = [b"x = 1\n".repeat(20_000).as_slice(), b"\xff\n"].concat();
    let files: [(&[u8], &str); 6] = [
        (b"x = 1 # \xd6\xd0\xce\xc4\n", "is not UTF-8"),
        (b"\xef\xbb\xbfx = 1 # caf\xe9", "is not UTF-8"),
        (&late, "is not UTF-8"),
        (b"x = 1\0", "binary"),
        (b"x\0 \0=\0 \x001\0", "binary"),
        (b"\xff\xfe\0\0x\0\0\0", "binary"),
    ];
    for (bytes, said) in files {
        desk.put("a.py", bytes);
        let read = desk.call("read_file", json!({"path": "a.py", "limit": 1})).await.text;
        assert!(read.contains(said), "{read}");
        for (tool, arguments) in [("write_file", write("a.py", "x = 2\n")), ("edit_file", edit("a.py", "x", "y"))] {
            desk.call_with(by_person(), tool, arguments).await.failed_with("not UTF-8");
        }
        assert_eq!(fs::read(desk.root.join("a.py")).unwrap(), bytes);
    }
    desk.call("delete_file", json!({"path": "a.py"})).await.succeeded();
    desk.call("write_file", write("a.py", "\u{fffd}\n")).await.succeeded();
    assert_eq!(desk.call("read_file", json!({"path": "a.py"})).await.text, "\u{fffd}\n");
}

#[test]
fn the_file_tools_follow_a_workspace_that_is_renamed_and_made_anew() {
    let folder = TempDir::new().unwrap();
    let [root, old] = ["root", "old"].map(|name| folder.path().join(name));
    put(&root, "a", "old text");
    let cluster = format!("workspace: {}\n{AGENT}", json!(root));
    let (from, to) = (root.clone(), old.clone());
    let project = Project::with_model(&cluster, move |asked| {
        match asked.turn() {
            1 => fs::rename(&from, &to).unwrap(),
            2 => put(&from, "a", "new text"),
            _ => {}
        }
        asked.scripted()
    });
    let read = || call("workspace__read_file", json!({"path": "a"}));
    let create = || call("workspace__write_file", write("b", "x"));
    project.ok(&["run", &script([read(), create(), read(), create()])]);
    let results = project.model.last_asked_by("a").results();
    assert!(results[1].contains("cannot be opened"), "{results:?}");
    assert_eq!([&results[0], &results[2]], ["1\told text", "1\tnew text"]);
    assert!(root.join("b").exists() && !old.join("b").exists());
}

#[test]
fn a_write_that_is_killed_leaves_no_temporary_file_after_a_resume() {
    let content = "x".repeat(8 << 20) + "old";
    let files = |project: &Project| fs::read_dir(project.path("src")).unwrap().count();
    // A kill can come just after the write, so it is tried until one leaves the temporary file.
    let project = wait_for("a kill during the write", || {
        let project = Project::new(AGENT);
        project.write("src/a", &content);
        let mut run = project.spawn(&["run", &script([call("workspace__edit_file", edit("src/a", "old", "new"))])]);
        while files(&project) == 1 && !run.has_ended() {
            std::thread::yield_now();
        }
        run.kill();
        (files(&project) == 2).then_some(project)
    });
    project.exits(3, &["resume"]);
    assert!(files(&project) == 1 && project.read("src/a") == Some(content));
}

#[test]
fn a_restart_does_not_let_a_task_overwrite_what_it_has_not_seen() {
    let project = Project::new(AGENT);
    ["read", "same", "untouched"].iter().for_each(|name| project.write(name, "first"));
    let read = |path| call("workspace__read_file", json!({"path": path}));
    let overwrite = |path| call("workspace__write_file", write(path, "blind"));
    let names = ["read", "other", "same", "untouched"];
    let steps = [json!([read("read"), read("same")]), overwrite("gate"), json!(names.map(overwrite))];
    project.exits(3, &["run", &script(steps)]);
    project.write("read", "a person's edit");
    project.ok(&["run", &script([call("workspace__write_file", write("other", "another task's"))])]);
    project.ok(&["approve", "c3"]);
    project.ok(&["resume"]);
    assert_eq!(names.map(|name| project.read(name).unwrap()), ["a person's edit", "another task's", "blind", "blind"]);
}

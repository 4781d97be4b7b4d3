//! Changes to files: their diffs, their order, and their way back.

use std::os::unix::fs::PermissionsExt;

use flightdeck::secrets::REDACTION_MARKER;
use futures_util::future::join_all;

use super::*;

fn state(desk: &Desk, path: &str) -> (Vec<u8>, u32) {
    let path = desk.root.join(path);
    (fs::read(&path).unwrap(), path.metadata().unwrap().permissions().mode() & 0o7777)
}

fn put_with_mode(desk: &Desk, path: &str, content: impl AsRef<[u8]>, mode: u32) {
    desk.put(path, content);
    fs::set_permissions(desk.root.join(path), fs::Permissions::from_mode(mode)).unwrap();
}

fn approving(desk: &Desk, tool: &str, arguments: &Value) -> CallGrant {
    CallGrant { base: desk.workspace.preview(tool, arguments).unwrap().unwrap().base, ..by_person() }
}

#[tokio::test]
async fn a_file_keeps_its_line_endings_mark_and_mode() {
    let desk = Desk::new().await;
    put_with_mode(&desk, "a.bat", "\u{feff}one\r\ntwo\r\nodd\nthree\r\n", 0o751);
    desk.link("link", "a.bat");
    desk.call("edit_file", edit("link", "one\ntwo\n", "1\n2\n")).await.succeeded();
    desk.call("edit_file", edit("link", "three", "3\n4")).await.succeeded();
    assert_eq!(state(&desk, "a.bat"), ("\u{feff}1\r\n2\r\nodd\n3\r\n4\r\n".into(), 0o751));
    desk.call("write_file", write("a.bat", "new\ntext\n")).await.succeeded();
    assert_eq!(state(&desk, "link"), ("\u{feff}new\r\ntext\r\n".into(), 0o751));
    desk.put("wide", b"\xfe\xff\0a\0b");
    desk.call("edit_file", edit("wide", "b", "c")).await.succeeded();
    assert_eq!(state(&desk, "wide").0, b"\xfe\xff\0a\0c");
    assert_eq!(desk.call("list_dir", json!({})).await.text, "a.bat\nlink (link)\nvar/\nwide\n");
}

#[tokio::test]
async fn a_change_that_cannot_succeed_says_why_before_anyone_is_asked() {
    let desk = Desk::new().await;
    desk.put("a", "x x");
    desk.put("latin", b"caf\xe9 x");
    put_with_mode(&desk, "locked", "x", 0o444);
    for (tool, arguments, cause) in [
        ("edit_file", edit("a", "x", "y"), "occurs 2 times"),
        ("edit_file", edit("a", "z", "y"), "not found"),
        ("edit_file", edit("a", "", "y"), "must have some text"),
        ("edit_file", edit("latin", "x", "y"), "not UTF-8"),
        ("write_file", write("locked", "y"), "read-only"),
        ("write_file", write("a/b", "y"), "lies below a file"),
        ("write_file", write("new/", "y"), "names a folder"),
        ("delete_file", json!({"path": "none"}), "does not exist"),
        ("move_file", json!({"from": "a", "to": "latin"}), "already exists"),
    ] {
        assert!(desk.workspace.preview(tool, &arguments).unwrap_err().contains(cause), "{arguments}");
        desk.call(tool, arguments).await.failed_with(cause);
    }
    desk.call("edit_file", json!({"path": "a", "old_string": "x", "new_string": "xx", "replace_all": true})).await;
    assert_eq!(desk.get("a"), "xx xx");
}

#[tokio::test]
async fn an_approval_holds_only_for_the_content_that_its_diff_showed() {
    let desk = Desk::new().await;
    desk.put("a", "one\ntwo\n");
    let change = edit("a", "two\n", "2\n3\r4");
    let preview = desk.workspace.preview("edit_file", &change).unwrap().unwrap();
    let diff = "--- a/a\n+++ b/a\n@@ -1,2 +1,3 @@\n one\n-two\n+2\n+3\r4\n\\ No newline at end of file\n";
    assert_eq!((preview.diff.as_str(), preview.added, preview.removed), (diff, 2, 1));
    for later in ["one\ntwenty-two\n", "no match left\n"] {
        desk.put("a", later);
        let grant = CallGrant { base: preview.base.clone(), ..by_person() };
        assert!(desk.call_with(grant, "edit_file", change.clone()).await.receipt.stale);
        assert_eq!(desk.get("a"), later);
    }
    let grant = approving(&desk, "write_file", &write("new", "x"));
    desk.link("new", "elsewhere");
    assert!(desk.call_with(grant, "write_file", write("new", "x")).await.receipt.stale);
    assert!(!desk.has("elsewhere"));
}

#[tokio::test]
async fn calls_take_effect_in_their_order_of_arrival() {
    let desk = Desk::new().await;
    desk.put("a", "<0>");
    let edits = (0..40).map(|n| desk.call("edit_file", edit("a", &format!("<{n}>"), &format!("<{}>", n + 1))));
    let replies = join_all(edits.chain([desk.call("read_file", json!({"path": "a"}))])).await;
    assert_eq!(replies[40].text, "<40>");
}

#[tokio::test]
async fn every_change_is_taken_back_exactly() {
    let desk = Desk::new().await;
    for old in [&b"\xef\xbb\xbfa\r\nb\n"[..], b"\0\xff\x01", b"", REDACTION_MARKER.as_bytes()] {
        for (tool, arguments) in [
            ("write_file", write("a", "new\n")),
            ("delete_file", json!({"path": "a"})),
            ("move_file", json!({"from": "a", "to": "x/y/b"})),
        ] {
            if tool == "write_file" && old.contains(&0) {
                continue;
            }
            put_with_mode(&desk, "a", old, 0o640);
            let reply = desk.call_with(approving(&desk, tool, &arguments), tool, arguments).await.succeeded();
            let restore = reply.receipt.restore.unwrap();
            assert!(!restore.to_string().contains(REDACTION_MARKER));
            desk.call_with(approving(&desk, RESTORE, &restore), RESTORE, restore).await.succeeded();
            assert_eq!((state(&desk, "a"), desk.has("x")), ((old.into(), 0o640), false));
        }
    }
    fs::create_dir(desk.root.join("kept")).unwrap();
    let created = desk.call("write_file", write("kept/new/deep/a", "x")).await;
    desk.undo(&created).await.succeeded();
    assert!(desk.has("kept") && !desk.has("kept/new"));
}

#[tokio::test]
async fn a_restore_never_overwrites_a_later_change() {
    let desk = Desk::new().await;
    let created = desk.call("write_file", write("a", "1")).await;
    let deleted = desk.call("delete_file", json!({"path": "a"})).await;
    desk.put("a", "later");
    for reply in [created, deleted] {
        desk.undo(&reply).await.failed_with("has changed since");
    }
    let moved = desk.call("move_file", json!({"from": "a", "to": "b"})).await;
    desk.put("a", "newer");
    desk.undo(&moved).await.failed_with("already exists");
    assert_eq!([desk.get("a"), desk.get("b")], ["newer", "later"]);
}

#[tokio::test]
async fn a_secret_or_a_huge_file_is_not_kept_and_the_result_says_so() {
    let desk = Desk::new().await;
    desk.put("key", SECRET);
    fs::File::create(desk.root.join("huge")).unwrap().set_len(1 << 30).unwrap();
    for (path, cause) in [("key", "held a secret"), ("huge", "too large")] {
        let arguments = json!({"path": path});
        let reply = desk.call_with(approving(&desk, "delete_file", &arguments), "delete_file", arguments).await;
        assert!(reply.ok && reply.text.contains(cause) && reply.receipt.restore.is_none(), "{reply:?}");
    }
}

#[tokio::test]
async fn two_tasks_cannot_overwrite_each_other_unawares() {
    let desk = Desk::new().await;
    [1, 2].into_iter().for_each(|task| desk.workspace.register_task(TaskId(task)));
    let second = |tool, arguments| desk.call_with(by_task(2), tool, arguments);
    desk.call("write_file", write("a", "one\n")).await.succeeded();
    desk.workspace.release(TaskId(1));
    second("write_file", write("a", "two\n")).await.failed_with("changed by task t1");
    second("delete_file", json!({"path": "a"})).await.failed_with("changed by task t1");
    second("edit_file", edit("a", "\n", " two\n")).await.succeeded();
    second("write_file", write("a", "two\n")).await.failed_with("read it");
    second("read_file", json!({"path": "a"})).await;
    second("write_file", write("a", "one and two\n")).await.succeeded();

    desk.put("a", "a person's edit\n");
    second("write_file", write("a", "again\n")).await.failed_with("since you read it");
    let seen = CallGrant { task: TaskId(2), ..approving(&desk, "write_file", &write("a", "again\n")) };
    desk.call_with(seen, "write_file", write("a", "again\n")).await.succeeded();
    desk.workspace.register_task(TaskId(3));
    desk.call_with(by_task(3), "write_file", write("a", "a later task\n")).await.succeeded();
}

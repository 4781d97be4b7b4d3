//! `list_dir`, `read_file`, `glob` and `grep`.

use flightdeck::secrets::REDACTION_MARKER;

use super::*;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn a_file_is_read_in_pages_that_say_how_to_go_on() {
    let desk = Desk::new().await;
    desk.put("a.txt", "\u{feff}one\r\n二\r\nthree");
    let read = |offset, limit| desk.call("read_file", json!({"path": "a.txt", "offset": offset, "limit": limit}));
    assert_eq!(read(1, 9).await.text, "one\r\n二\r\nthree");
    assert_eq!(read(2, 1).await.text, "二\r\n[lines 2-2 of 3; go on with offset 3]");
    read(4, 1).await.failed_with("has only 3 lines");
    desk.put("wide.txt", "好".repeat(1 << 20));
    let wide = desk.call("read_file", json!({"path": "wide.txt"})).await.text;
    assert!(wide.ends_with("好\n[line 1 has 1048578 more bytes; search it with grep, or go on with column 2097151]\n"));
    desk.call("read_file", json!({"path": "none"})).await.failed_with("none does not exist");
}

#[tokio::test]
async fn an_image_is_an_image_block_and_other_binary_files_are_named_as_such() {
    let desk = Desk::new().await;
    desk.put("chart", b"\x89PNG\r\n\x1a\n\0");
    desk.put("a.bin", b"a\0b");
    let image = desk.call("read_file", json!({"path": "chart"})).await.whole;
    assert_eq!(image["content"], json!([{"type": "image", "data": "iVBORw0KGgoA", "mimeType": "image/png"}]));
    desk.call("read_file", json!({"path": "a.bin"})).await.failed_with("binary file of 3 bytes");
}

#[tokio::test]
async fn no_page_excerpt_pattern_or_edit_reveals_part_of_a_secret() {
    let desk = Desk::new().await;
    desk.put("key.txt", "first line of a key\nsecond line of a key\nafter\n");
    desk.put("cut.txt", String::from_iter((200..250).map(|at| format!("hit{}{SECRET}\n", " ".repeat(at)))));
    desk.put("wide.txt", utf16(SECRET));
    assert_eq!(desk.call("read_file", json!({"path": "key.txt", "offset": 2})).await.text, "\nafter\n");
    assert_eq!(desk.call("read_file", json!({"path": "wide.txt"})).await.text, REDACTION_MARKER);
    assert_eq!(desk.call("grep", json!({"pattern": "after"})).await.data["matches"][0]["line"], 3);
    assert!(!desk.call("grep", json!({"pattern": "hit"})).await.whole.to_string().contains("sk-"));
    assert_eq!(desk.call("grep", json!({"pattern": "sk-t"})).await.data["total"], 0);
    desk.call("edit_file", edit("wide.txt", "test", "te st")).await.failed_with("not found");
    let diff = desk.workspace.preview("delete_file", &json!({"path": "key.txt"})).unwrap().unwrap().diff;
    assert!(diff.contains(REDACTION_MARKER) && !diff.contains("of a key"), "{diff}");
}

#[tokio::test]
async fn searches_follow_gitignore_and_count_what_they_leave_out() {
    let desk = Desk::new().await;
    desk.put(".gitignore", "\u{feff}target/\r\n*.log\r\n");
    desk.put("src/.gitignore", "!keep.log\n");
    desk.put(".git/info/exclude", "local.txt\n");
    for path in ["src/a.rs", "src/keep.log", "src/deep/b.log", "target/c.rs", ".git/config", "local.txt", ".hidden"] {
        desk.put(path, "needle\n");
    }
    desk.put("blob", b"needle\0");
    desk.put("wide.txt", utf16("needle"));
    desk.link("again", "src");
    let found = desk.call("grep", json!({"pattern": "^needle$"})).await.text;
    let expected = ".hidden:1:needle\nsrc/a.rs:1:needle\nsrc/keep.log:1:needle\nwide.txt:1:needle\n\
        [4 lines in 4 of 6 files; left out files in .gitignore: 2, folders in .gitignore: 1, links: 1, binary: 1]";
    assert_eq!(found, expected);
    let files = async |pattern, path| {
        desk.call("glob", json!({"pattern": pattern, "path": path})).await.succeeded().data["files"].take()
    };
    assert_eq!(files("*.log", "src").await, json!(["src/keep.log"]));
    assert_eq!(files("*.rs", "target").await, json!(["target/c.rs"]));
    assert_eq!(files("./src/*.{rs,md}", ".").await, json!(["src/a.rs"]));
    assert_eq!(files("/*.rs", ".").await, json!([]));
}

#[tokio::test]
async fn a_cut_list_still_has_exact_totals() {
    let desk = Desk::new().await;
    (0..1200).for_each(|n| desk.put(&format!("many/{n}.{}", ["RS", "rs", "md"][n % 3]), "x\nx\n"));
    let files = desk.call("glob", json!({"pattern": "*", "limit": 1, "exclude": "2.md"})).await;
    assert_eq!(files.text, "many/0.RS\n[1199 files (.rs 800, .md 399), 1 shown; left out excluded: 1]");
    assert_eq!(files.data["kinds"][0], json!({"extension": "rs", "files": 800, "bytes": 3200}));
    let lines = desk.call("grep", json!({"pattern": "x", "glob": "*.md"})).await.text;
    assert!(lines.ends_with("[800 lines in 400 of 400 files, 100 shown]"), "{lines}");
    assert!(desk.call("list_dir", json!({"path": "many"})).await.text.contains("[first 1000 of 1200 entries"));
}

#[tokio::test]
async fn a_hidden_line_is_counted_and_only_its_place_is_given() {
    let desk = Desk::new().await;
    desk.put("a\nb", format!("TODO tidy\nTODO {} password=plum\n", "x".repeat(500)));
    let found = desk.call("grep", json!({"pattern": "TODO", "hide": "password"})).await;
    assert_eq!(found.text, "a b:1:TODO tidy\na b:2\n[2 lines in 1 of 1 file]");
    assert_eq!(found.data["matches"][1], json!({"path": "a\nb", "line": 2, "text": null}));
    desk.call("grep", json!({"pattern": "a", "hide": "("})).await.failed_with("`hide` is not a regular expression");
    desk.call("glob", json!({"pattern": "[a"})).await.failed_with("is not a glob");
}

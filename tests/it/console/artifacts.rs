//! Artifacts are rendered by their kind, paged, compared and saved.

use std::{io::Cursor, sync::Arc};

use crossterm::event::{KeyCode, KeyModifiers};
use flightdeck::protocol::*;
use proptest::{prelude::*, test_runner::RngSeed};
use ratatui::style::Color;

use super::{scene::*, stage::Stage};
use crate::support::wait_until;

fn publish(stage: &mut Stage, id: u32, name: &str, content: &[u8]) {
    let hash = Hash::of(content);
    stage.blobs.insert(hash, content.into());
    let preview = std::str::from_utf8(content).map_or("", |text| truncate(text, 40)).into();
    stage.emit(EventKind::ArtifactPublished(Box::new(Artifact {
        id: ArtifactId(id),
        task: TaskId(1),
        call: CallId(1),
        name: name.into(),
        media_type: mime_guess::from_path(name).first_raw().unwrap_or("text/plain").into(),
        summary: "Made for the test".into(),
        content: Payload::Blob(Arc::new(Blob { hash, bytes: content.len() as u64, preview })),
        auxiliary: false,
    })));
}

fn opened(name: &str, content: impl AsRef<[u8]>) -> Stage {
    let mut stage = Stage::with_calls(vec![new_call(1, "publish_artifact", serde_json::json!({}))]);
    publish(&mut stage, 1, name, content.as_ref());
    stage.press("4⏎");
    stage
}

fn soon_shows(stage: &mut Stage, text: &str) {
    wait_until(text, || stage.screen().contains(text));
}

#[test]
fn markdown_is_rendered() {
    let source = "\u{feff}# Sales\r\n\r\nUp **12%**, see [the data](data.csv). &#27;[2J\n\n1. North\n   - `q3` leads\n2. South\n\n\
                  > Check it.\n\n| Region | Total |\n|---|---|\n| 华东 | 4800 |\n\n```sql\nselect 1\n```\n";
    let mut stage = opened("report.md", source);
    insta::assert_snapshot!(stage.screen());
    stage.press("v").shows("Up **12%**");
}

#[test]
fn csv_is_a_table_and_code_is_highlighted() {
    let mut table = opened("Sales.CSV", "\u{feff}region,total\r\n\"North, far\",1200\r\n\r\nSouth,90\r\n");
    table.shows("│ region      total").shows("North, far   1200").shows("South          90");
    let mut code = opened("main.rs", "fn main() {} // 你好\n");
    assert_ne!(code.shows("fn main() {} // 你好").frame[(2, 5)].fg, Color::Reset);
}

#[test]
fn a_picture_is_drawn_and_other_bytes_are_shown_in_hex() {
    let (mut png, pixel) = (Cursor::new(Vec::new()), |_, y| image::Rgb(if y == 0 { [255, 0, 0] } else { [0, 0, 255] }));
    image::RgbImage::from_fn(4, 2, pixel).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let mut stage = opened("shot.png", png.get_ref());
    soon_shows(&mut stage, "4 by 2");
    assert_eq!((stage.frame[(2, 5)].fg, stage.frame[(2, 5)].bg), (Color::Rgb(255, 0, 0), Color::Rgb(0, 0, 255)));
    stage.press("v").shows("00000000  89 50 4e 47").shows(".PNG");
    soon_shows(&mut opened("torn.png", &png.get_ref()[..30]), "It cannot be drawn");
}

#[test]
fn a_long_text_is_paged_without_losing_a_character() {
    let mut stage = opened("long.txt", "x\n".repeat((128 << 10) - 1) + "a你好");
    stage.shows("page 1 of 2").press("G").shows("│ a你 ").press("l").shows("page 2 of 2").shows("│ 好 ");
}

#[test]
fn versions_are_walked_and_compared() {
    let mut stage = opened("plan.txt", "keep\nold\n");
    publish(&mut stage, 2, "other.txt", b"other");
    publish(&mut stage, 3, "plan.txt", b"keep\nnew\n");
    soon_shows(stage.shows("version 1 of 2").press("]").shows("a3 · plan.txt").press("d"), "+new");
    stage.shows("-old").press("[").shows("a1 · plan.txt").lacks("+new");
}

#[test]
fn saving_offers_a_harmless_name_and_never_replaces_a_file() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), b"\xff\x00 exact\r\n");
    let [taken, free] = ["taken", "free"].map(|name| folder.path().join(name));
    std::fs::write(&taken, "mine").unwrap();
    let mut stage = opened("../../.bash rc", bytes);
    stage.press("s").shows("│ bash_rc");
    for (path, outcome) in [(&taken, "cannot be created"), (&free, "Saved as")] {
        stage.chord(KeyModifiers::CONTROL, KeyCode::Char('u'));
        soon_shows(stage.press(&format!("{}⏎", path.display())), outcome);
    }
    assert_eq!([taken, free].map(|path| std::fs::read(path).unwrap()), [&b"mine"[..], bytes]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_content_of_any_kind_at_any_size_is_drawn_inert(
        (width, height) in (1u16..100, 1u16..30),
        name in "x\\.(md|md|md|csv|tsv|json|rs|py|js|sh|html|yaml)",
        content in "(.|[\x00-\x1f\u{202e}\u{301}你🚀]|[\n\"'`,|#>*{}$/\\\\-]|\n- |\n> |\n```js\n|&#27;|\\|-\\|\n){0,120}",
    ) {
        let mut stage = Stage::new(width, height);
        stage.create(new_task(1, None, "lead", "Write")).step(1, "", vec![new_call(1, "publish", serde_json::json!({}))]);
        publish(&mut stage, 1, &name, content.as_bytes());
        for keys in ["4", "⏎", "G"] {
            let screen = stage.press(keys).screen();
            assert_eq!(escape_control(&screen), screen);
        }
    }
}

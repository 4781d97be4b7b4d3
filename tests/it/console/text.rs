//! Wide characters are laid out right, and outside text is only ever text.

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use flightdeck::protocol::*;
use proptest::{prelude::*, test_runner::RngSeed};
use ratatui::backend::Backend;
use serde_json::json;

use super::{scene::*, stage::Stage};

const HOSTILE: &str = "\x1b[31mred\x1b[0m\ttab\rcr \x1b]0;title\x07 \x1b]52;c;AAAA\x07 \u{202e}evil 你好👩‍👩‍👧";

/// Keys that lead to every view and dialog of `run_with_text`.
const TOUR: &[&str] = &[
    "",
    "z",
    "2z",
    "3z",
    "4z",
    "2⏎",
    "3⏎",
    "4⏎",
    "⏎",
    "⏎kk ",
    "m@",
    "⏎[v",
    "⏎[c",
    "a",
    "ad",
    "ae",
    "aA",
    "r",
    "⏎[w",
    "u",
    "n",
    ":",
    "!",
    "o",
    "i",
    "9",
    "9c",
    "9c⏎",
    "0",
    "N",
    "5",
    "6",
    "7",
    "8",
    "S",
    "F",
    "4⏎s",
    "L",
    "D",
    "b",
    "?",
    ":search⏎",
];

/// A run that has `text` in every place where outside text can be.
fn run_with_text(width: u16, height: u16, words: &str) -> Stage {
    let mut stage = Stage::new(width, height);
    let call = |id| new_call(id, words, json!({ "path": words, words: [format!("{words}\n{words}")] }));
    stage.create(new_task(1, None, words, words)).step(1, words, vec![call(1)]).run_call(1, 3, CallState::Ok, words);
    stage.create(new_task(2, Some(1), words, words)).end(2, TaskState::Failed, words);
    let (name, content): (Text, _) = (words.into(), text(words));
    let (id, task, media_type, summary) = (ArtifactId(1), TaskId(1), name.clone(), name.clone());
    stage.emit(EventKind::ArtifactPublished(Box::new(Artifact {
        auxiliary: false,
        id,
        task,
        call: CallId(1),
        name,
        media_type,
        summary,
        content,
    })));
    stage.emit(EventKind::Warning { task: Some(task), text: words.into() });
    let change = FileChange {
        path: words.into(),
        diff: text(&format!("+{words}\n{words}")),
        added: 1,
        removed: 0,
        base: BaseHashes::new(),
    };
    stage.step(1, words, vec![call(2)]).raise(2, 1, ItemKind::Approval, words, Some(change));
    let load = WorkerLoad { agent: words.into(), working: 1, capacity: 2, error: Some(words.into()) };
    let worker = WorkerView { agents: vec![load], ..super::fleet::worker(words, WorkerState::Ready, &[1]) };
    let agents = vec![FleetAgent { name: words.into(), workers: 0, waiting: 1 }];
    stage.fleet = FleetView { url: words.into(), error: None, agents, workers: vec![worker] };
    stage.settle();
    stage
}

#[test]
fn the_cursor_counts_chinese_characters_as_two_columns() {
    let mut stage = Stage::new(80, 24);
    let column = |stage: &mut Stage| stage.terminal.backend_mut().get_cursor_position().unwrap().x;
    let start = column(stage.press("n"));
    assert_eq!(column(stage.press("你好")), start + 4);
    assert_eq!(column(stage.press("←")), start + 2);
    assert_eq!(column(stage.press("们").shows("你们好")), start + 4);
}

#[test]
fn a_paste_and_alt_enter_add_lines_and_submit_nothing() {
    let mut stage = Stage::new(80, 24);
    stage.press("n").input(Input::Paste("one\rtwo\r\nthree".into())).chord(KeyModifiers::ALT, KeyCode::Enter);
    assert_eq!(stage.sent(), []);
    let prompt = "one\ntwo\nthree\nfour".into();
    assert_eq!(stage.press("four⏎").sent(), [Command::Run { prompt, agent: Some("lead".into()) }]);
}

#[test]
fn output_with_escapes_is_readable_and_leaves_the_borders_whole() {
    let mut stage = Stage::with_calls(vec![new_call(1, "shell", json!({}))]);
    stage
        .run_call(1, 3, CallState::Ok, HOSTILE)
        .press("3⏎")
        .shows("red    tab␍cr ␛]0;title␇ ␛]52;c;AAAA␇ <U+202E>evil 你好👩👩👧");
    let buffer = &stage.frame;
    assert!((2..21).all(|y| buffer[(0, y)].symbol() == "│" && buffer[(79, y)].symbol() == "│"));
}

#[test]
fn an_approval_shows_every_hidden_character() {
    let mut stage = Stage::with_calls(vec![new_call(
        1,
        "shell",
        json!({ "run": "\x1b[8mrm\x1b[0m\t\u{200d}\u{202e}\u{e0041}\r" }),
    )]);
    stage.ask(1, 1);
    stage.press("a").shows(r#"run: "␛[8mrm␛[0m→   <U+200D><U+202E><U+E0041>␍""#);
}

fn assert_inert(stage: &mut Stage) {
    let screen = stage.screen();
    assert_eq!(escape_control(&screen), screen);
    assert!(!screen.contains('\t'));
}

#[test]
fn no_view_lets_an_escape_through_or_panics_on_a_tiny_screen() {
    for (width, height) in [(0, 0), (1, 1), (3, 5), (7, 9), (20, 6), (80, 24)] {
        for keys in TOUR {
            assert_inert(run_with_text(width, height, HOSTILE).press(keys).input(Input::Paste(HOSTILE.into())));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_at_any_size_under_any_keys_is_drawn_inert(
        (width, height) in (1u16..130, 1u16..40),
        words in "(.|[\x00-\x1f \u{200b}-\u{202e}\u{301}\u{fe0f}你🚀]){0,80}",
        keys in "[0-9iNSFWYLDajkzhlfrRuxmwcvedAGgbo!?/:n ⏎⎋⇥→←⇟\\[\\]]{0,16}",
    ) {
        let mut stage = run_with_text(width, height, &words);
        for key in keys.chars() {
            assert_inert(stage.press(&key.to_string()).input(Input::Paste(words.clone())));
        }
    }
}

#[test]
fn any_command_line_is_taken_or_explained_and_never_approves() {
    let table = flightdeck::console::command_table();
    let names: Vec<String> =
        table.split("| `").skip(1).map(|row| row.split([' ', '`']).next().unwrap().into()).collect();
    assert!(names.len() > 30);
    let words = r#"( +(t[0-3]|c[0-3]|a1|all|-?[0-9]{1,11}|agent|tool|allow|saved|db|\{"a"|é你|\*\[)){0,4}"#;
    crate::parsers::for_any(200, (proptest::sample::select(names), words), |(name, words)| {
        let mut stage = run_with_text(80, 24, "words");
        assert_inert(stage.press(":").input(Input::Paste(format!("{name}{words}"))).press("⇥⏎"));
        let approves =
            |command: &Command| matches!(command, Command::Resolve { decision: InboxDecision::Approve { .. }, .. });
        assert!(!stage.sent().iter().any(approves));
    });
}

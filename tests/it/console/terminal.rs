//! The real binary's console with the world outside it: settings, the editor, the clipboard, and the whole journal.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use vt100::Color;

use super::{
    binary::{open, start},
    pty::Pty,
};
use crate::{journal::past::*, support::*};

/// The console's. On macOS they are looked for elsewhere.
pub fn give_settings(project: &mut Project, settings: &str) {
    project.env.push(("XDG_CONFIG_HOME".into(), project.path("config")));
    project.write("config/flightdeck/console.yaml", settings);
}

fn with_settings(settings: &str) -> Project {
    let mut project = Project::new(TEAM);
    give_settings(&mut project, settings);
    project
}

fn colours(console: &Pty) -> Vec<Color> {
    let cells = (0..24).flat_map(|row| (0..80).filter_map(move |column| console.parser.screen().cell(row, column)));
    cells.flat_map(|cell| [cell.fgcolor(), cell.bgcolor()]).filter(|colour| *colour != Color::Default).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn the_operator_s_theme_shapes_and_keys_are_used_and_no_color_wins() {
    let mut project = with_settings(
        "\u{feff}theme: light\r\nascii: true\r\nmouse: false\r\ncolours: { brand: { bg: '99' } }\r\n\
         keys:\r\n  - { scope: global, action: new-task, keys: ['+'] }\r\n",
    );
    project.ok(&["run", &script([delegate("worker", [call("test__echo", json!({"text": "hi"}))])])]);
    let mut console = open(&project);
    console.sees("t1 completed").sees("+ new task");
    assert!([24, 99].iter().all(|index| colours(&console).contains(&Color::Idx(*index))));
    for (key, title) in
        [("5", "Cache hits"), ("6", "critical"), ("7", "operator"), ("8", "Approval"), ("+", "New task")]
    {
        assert!(console.press(key).sees(title).screen().is_ascii(), "{}", console.screen());
    }
    assert!(!String::from_utf8_lossy(&console.output).contains("?1000h"));
    drop(console);

    project.env.push(("NO_COLOR".into(), "1".into()));
    assert_eq!(colours(open(&project).sees("t1 completed")), []);
}

#[test]
#[cfg(target_os = "linux")]
fn faulty_settings_are_refused_with_the_file_and_the_cause() {
    for (settings, cause) in [
        ("theme: pink", "pink"),
        ("colours: { bad: { fg: blurple } }", "`blurple` is not"),
        ("keys: [{ scope: global, action: help, keys: [j] }]", "`j` is taken"),
        ("keys: [{ scope: global, action: help, keys: [F1] }]", "`F1` is not"),
        ("keys: [{ scope: inbox, action: help, keys: [Z] }]", "no such action"),
        ("keys: [{ scope: dialog, action: submit, keys: [Z] }]", "could then not be typed"),
    ] {
        let project = with_settings(settings);
        let mut console = Pty::spawn(&project.command(&[]), (250, 24));
        assert_ne!(console.sees("console.yaml").sees(cause).finish(), 0);
    }
}

#[test]
fn an_artifact_goes_to_the_editor_which_gets_the_keys_and_to_the_clipboard() {
    let mut project = Project::new(TEAM);
    project.write("editor", "printf 'editing %s: ' \"${1##*/}\"; cat \"$1\"; read line; echo \"$line\" > typed\n");
    project.env.push(("VISUAL".into(), "sh editor".into()));
    project.ok(&["run", &script([call("publish_artifact", json!({"name": "../-a b.txt", "content": "the text"}))])]);
    let mut console = open(&project);
    console.press("4\r").sees("Made by").press("e").sees("editing a_b.txt: the text").press("qqq\r").sees("Made by");
    assert_eq!(project.read("typed").unwrap(), "qqq\n");
    console.press("Y").sees("clipboard");
    assert!(
        String::from_utf8_lossy(&console.output)
            .contains(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode("the text")))
    );
    assert_eq!(console.press("q").finish(), 0);
    assert_eq!(console.parser.screen().mouse_protocol_mode(), vt100::MouseProtocolMode::None);
}

#[test]
fn a_search_finds_text_deep_in_an_older_run_s_result() {
    let project = Project::new(TEAM);
    project.write("long.txt", &("filler\n".repeat(500) + "the \"Ünique\" needle\n"));
    let read = call("workspace__read_file", json!({"path": "long.txt"}));
    project.ok(&["run", &script([delegate("worker", [read, json!("read")])])]);
    project.ok(&["run", &script([json!("the newer run")])]);
    let mut console = open(&project);
    console.sees("the newer run").press(":search wire_id\r").sees("No run contains");
    console.press("\x06\x15\"ünique\" NEEDLE\r").sees("1 hit ─").sees("the \"Ünique\" needle");
    console.press("\r").sees("Call c2").sees("workspace__read_file").sees("t1 completed");
}

#[test]
fn a_finished_run_takes_a_follow_up_and_its_messages_have_their_a2a_form() {
    let project = Project::new(TEAM);
    let mut console = open(&project);
    start(&mut console, &script([json!("the first answer"), json!("the second answer")]));
    console.sees("t1 completed").sees("m follow up").press("m").sees("Follow up").press("and then?\r");
    console.sees("✓ completed 2 steps").press("\x1b").sees("? help");
    let asked = project.model.last_asked_by("lead");
    assert_eq!(asked.messages("assistant"), ["the first answer"]);
    assert!(asked.messages("user")[1].contains("and then?"));
    console.press("2G\r").sees("A2A").press("G").sees(r#""role": "ROLE_AGENT""#).sees(r#""taskId": "t2""#);
}

#[test]
#[cfg(target_os = "linux")]
fn ascii_mode_changes_nothing_in_outside_text() {
    let (project, text) = (with_settings("ascii: true"), "a → b… ├─ ✓ · •");
    let write = call("workspace__write_file", json!({"path": "note.txt", "content": format!("{text}\n\tend\n")}));
    project.exits(3, &["run", &script([delegate("worker", [write])])]);
    let mut console = Pty::spawn(&project.command(&[]), (160, 45));
    console.sees("1 needs you").press("3z").sees(&format!("note.txt  {text}~"));
    console.press("a").sees(&format!("+{text}")).sees(&format!("| {text}")).sees("+>   end");
    assert!(console.screen().replace(text, "").is_ascii(), "{}", console.screen());
    console.press("\x1b[Be").sees(&format!("\"{text}"));
}

#[test]
fn a_terminal_that_draws_pictures_is_sent_one_and_told_when_it_goes() {
    let mut png = std::io::Cursor::new(Vec::new());
    let pixels = image::RgbImage::from_fn(90, 60, |x, y| image::Rgb([(x * y) as u8, (x * x) as u8, (y * y * x) as u8]));
    pixels.write_to(&mut png, image::ImageFormat::Png).unwrap();
    let mut project = Project::new(TEAM);
    let file = project.state.join("journal.db");
    let mut past = Past::open(&file);
    past.add_run(Shape { runs: 1, children: 1, steps: 1 }, "chart.png", png.get_ref());
    past.close();

    project.env.push(("TERM".into(), "xterm-kitty".into()));
    let mut console = open(&project);
    console.press("4\r").receives("m=0;").sees("90 by 60").press("s").receives("\x1b_Ga=d").sees("Save a1");
    let output = String::from_utf8_lossy(&console.output).into_owned();
    let chunks = output.split("\x1b_G").skip(1).filter_map(|rest| Some(rest.split_once('\x1b')?.0.split_once(';')?.1));
    let sent = BASE64_STANDARD.decode(chunks.collect::<String>()).unwrap();
    assert!(image::load_from_memory(&sent).unwrap().into_rgb8() == pixels);
    drop(console);

    for (name, value, code) in [("TERM", "foot", "q\"1;1;90;60"), ("TERM_PROGRAM", "WezTerm", "width=9;height=3:")] {
        project.env.push((name.into(), value.into()));
        open(&project).press("4\r").receives(code);
    }
    project.env.push(("TMUX".into(), "1".into()));
    open(&project).press("4\r").sees("▀▀▀");
}

#[test]
fn a_console_raises_the_default_alerts_and_sends_no_traces_unasked() {
    let mut project = Project::new(TEAM);
    let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    project.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT".into(), format!("http://{}", collector.local_addr().unwrap())));
    let mut console = open(&project);
    start(&mut console, &script([json!(vec![delegate("worker", [http_error(400, "no")]); 10])]));
    console.sees("t1 completed").press("!").sees("Alert: 0% of the last 10 tasks completed");
    assert_eq!(console.press("q").finish(), 0);
    collector.set_nonblocking(true).unwrap();
    assert!(collector.accept().is_err());
}

#[test]
fn the_overview_is_coloured_by_the_cluster_s_own_thresholds() {
    let colour_of_completion = |alerts: &str| {
        let project = Project::new(&format!("{TEAM}monitoring: {{ alerts: {{ {alerts} }} }}"));
        project.ok(&["run", &script([delegate("worker", [http_error(400, "no")])])]);
        let mut console = open(&project);
        let screen = console.press("5").sees("50%").screen();
        let (row, line) = screen.lines().enumerate().find(|(_, line)| line.contains("50%")).unwrap();
        let column = line.split("50%").next().unwrap().chars().count();
        console.parser.screen().cell(row as u16, column as u16).unwrap().fgcolor()
    };
    let [bad, near, off] = ["", "completion_percent: 40", "completion_percent: null"].map(colour_of_completion);
    assert!(bad != near && near != off && off != bad);
}

#[test]
fn a_long_run_is_read_in_pages_unasked() {
    let project = Project::new(TEAM);
    Past::open(&project.state.join("journal.db")).add(Shape { runs: 1, children: 30, steps: 50 }).close();
    open(&project).sees("✓ t1 completed").sees("1/31").press("G").sees("Messages · t31").sees("c1530");
}

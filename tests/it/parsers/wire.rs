//! Ids, headers, secrets in a stream, text for a terminal, and A2A's dialects.

use std::time::Duration;

use flightdeck::{a2a, outbound, protocol::*, secrets::*};
use reqwest::header::{HeaderMap, RETRY_AFTER};

use super::*;

#[test]
fn an_id_reads_back_as_its_own_kind_only() {
    for_any(300, (any::<u32>(), "[tT]", any::<[u8; 16]>()), |(number, letter, bytes)| {
        let text = format!(" {letter}{number} ");
        assert_eq!(text.parse(), Ok(QueueEntry::Task(TaskId(number))));
        assert_eq!(CallId(number).to_string().parse(), Ok(QueueEntry::Call(CallId(number))));
        assert!(
            text.parse::<ArtifactId>().is_err()
                && format!("t{number}0000000000").parse::<TaskId>().is_err() == (number > 0)
        );
        assert_eq!(Hash(bytes).to_string().parse(), Ok(Hash(bytes)));
    });
}

#[test]
fn a_traceparent_is_read_exactly_when_the_standard_allows_it() {
    let grammar = "^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(?s:(-.*))?$";
    let grammar = regex::Regex::new(grammar).unwrap();
    let valid = "(00|00|01|ff)-(0{32}|[0-9a-f]{32})-(0{16}|[0-9a-f]{16})-0[01](-a)?";
    for_any(500, prop_oneof![valid, valid.prop_flat_map(|text| mistyped(vec![text]))], |text| {
        let is_zero = |digits: &str| digits.bytes().all(|digit| digit == b'0');
        let allowed = grammar.captures(text.trim()).filter(|parts| {
            &parts[1] != "ff"
                && !is_zero(&parts[2])
                && !is_zero(&parts[3])
                && (&parts[1] != "00" || parts.get(4).is_none())
        });
        let expected = allowed.map(|parts| {
            let flags = u8::from_str_radix(&parts[0][53..55], 16).unwrap();
            format!("00-{}-{}-0{}", &parts[2], &parts[3], flags & 1)
        });
        assert_eq!(TraceParent::parse(&text).map(|parent| parent.to_string()), expected);
    });
}

#[test]
fn a_retry_after_is_its_seconds_or_nothing() {
    let wait = |text: String| outbound::retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]));
    for_any(
        200,
        (any::<u32>(), "-[1-9][0-9]{0,9}|NaN|inf|1e999|[a-z ,:]{0,9}|Fri, 31 Dec 1999 23:59:59 GMT"),
        |(seconds, other)| {
            assert_eq!((wait(seconds.to_string()), wait(other)), (Some(Duration::from_secs(seconds.into())), None));
        },
    );
}

#[test]
fn a_stream_is_redacted_alike_wherever_it_is_cut() {
    let secrets = Secrets::default();
    ["sk-01234é567", "sk-0sk-0123"].iter().for_each(|secret| secrets.register(secret));
    for_any(300, ("(sk-01234é567|sk-0sk-0123|sk-0|123|é| ){0,8}", 1..9usize), |(text, size)| {
        let (letters, mut pending, mut shown) = (Vec::from_iter(text.chars()), String::new(), String::new());
        for piece in letters.chunks(size) {
            pending.extend(piece);
            shown += &secrets.take_redacted(&mut pending);
        }
        assert_eq!(shown + &secrets.redact(&pending), secrets.redact(&text));
    });
}

#[test]
fn any_text_is_made_inert_and_as_json_keeps_its_meaning() {
    for_any(300, "(.|[\x00-\x1f\u{7f}-\u{9f}\u{202e}\u{e0041}]){0,20}", |text| {
        assert!(!escape_control_line(&text).contains(|letter: char| letter.is_control() || letter == '\u{202e}'));
        assert_eq!(serde_json::from_str::<String>(&escape_control_json(&json!(text).to_string())).unwrap(), text);
    });
}

fn task(state: &str, text: &str) -> Value {
    let parts =
        json!([{"text": text}, {"data": {"a_b": text, "parts": null}}, {"raw": "aGk=", "filename": "a"}, {"url": "u"}]);
    let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": parts});
    let status = json!({"state": format!("TASK_STATE_{state}"), "message": message});
    json!({"task": {"id": "t", "contextId": "c", "status": status, "artifacts": [{"artifactId": "a", "parts": parts}], "history": [message]}})
}

#[test]
fn an_a2a_task_means_the_same_in_both_dialects() {
    let states = "SUBMITTED|WORKING|COMPLETED|FAILED|CANCELED|REJECTED|INPUT_REQUIRED|AUTH_REQUIRED";
    for_any(100, (states, TEXT), |(state, text)| {
        let legacy = a2a::downgrade_event(&a2a::read_event(task(&state, &text)).unwrap());
        assert_eq!(json!(a2a::read_event(legacy).unwrap()), task(&state, &text));
    });
}

#[test]
fn a_misshapen_a2a_event_is_never_taken_for_a_success_and_can_be_passed_on_if_it_is_read() {
    let current = task("WORKING", "hi");
    let legacy = a2a::downgrade_event(&a2a::read_event(current.clone()).unwrap());
    for_any(600, prop_oneof![misshapen(current), misshapen(legacy)], |event| {
        if let Ok(read) = a2a::read_event(event) {
            assert!(!json!(read).to_string().contains("COMPLETED"));
            a2a::read_event(a2a::downgrade_event(&read)).unwrap();
        }
    });
}

//! The real binary against the strict stand-ins: long tasks, repairs, and the clouds' addresses and tokens.

use super::strict::{scenario::*, *};

#[test]
fn a_long_task_is_never_refused_on_any_protocol() {
    std::thread::scope(|scope| {
        for (provider, fallback) in PAIRS {
            scope.spawn(move || long_task(provider, fallback));
        }
    });
}

#[test]
fn a_server_that_we_have_no_preset_for_teaches_us_its_rules_with_one_refusal() {
    for (behaves_as, first, words) in [("mistral", "mistral", "role 'user'"), ("deepseek", "openai", "passed back")] {
        let stand_ins = StandIns::new([
            Step::Calls(vec![write("one.txt")]),
            Step::Calls(vec![read("a.txt")]),
            Step::Answer("Done."),
        ]);
        let key = "api_key_env: MODEL_KEY";
        let start = project(&format!("default: {}", entry(first, &stand_ins.serve(first), key)));
        start.exits(3, &["run", "Go.", "--agent", "second"]);
        let more = format!("{key}, extra_body: {{ stream_options: null }}");
        let plain = entry("openai-compatible", &stand_ins.serve(behaves_as), &more);
        start.write("flightdeck.yaml", &project(&format!("default: {plain}")).read("flightdeck.yaml").unwrap());
        start.ok(&["steer", "t1", "Be quick."]);
        assert_eq!(start.ok(&["resume", "--on-ask", "allow"]).stdout, "Done.\n");
        let refusals = stand_ins.refusals();
        assert!(refusals.len() == 1 && refusals[0].contains(words), "{refusals:?}");
    }
}

#[test]
fn thinking_that_is_refused_is_removed_and_the_request_is_sent_once_more() {
    const INVALID: Step = Step::Error("messages.1.content.0: Invalid `signature` in `thinking` block");
    let budget = "extra_body: { thinking: { type: enabled, budget_tokens: 2000 } }";
    for (more, errors, code) in [("", 1, 0), (budget, 1, 0), ("", 2, 1)] {
        let calls = Step::Calls(vec![read("a.txt"), read("b.txt")]);
        let stand_ins = StandIns::new([vec![calls], vec![INVALID; errors], vec![Step::Answer("Done.")]].concat());
        let model = entry("anthropic", &stand_ins.serve("anthropic"), &format!("api_key_env: MODEL_KEY, {more}"));
        project(&format!("default: {model}")).exits(code, &["run", "Go.", "--agent", "second"]);
        let requests = Vec::from_iter(stand_ins.exchanges().iter().map(|exchange| exchange.request.to_string()));
        assert!(requests[1].contains("signed0x1") && !requests[2].contains("signed") && requests[2].contains("beta"));
        assert_eq!(requests.len(), if more.is_empty() { 3 } else { 4 });
    }
}

#[test]
fn each_cloud_takes_a_key_or_a_token_from_a_command() {
    const VERTEX: &str = "/v1/projects/p/locations/l";
    for (provider, path) in [("azure", ""), ("bedrock", ""), ("vertex", VERTEX), ("vertex-anthropic", VERTEX)] {
        for access in ["api_key_env: MODEL_KEY".to_owned(), format!("api_key_command: [echo, {KEY}]")] {
            let stand_ins = StandIns::new([Step::Calls(vec![read("a.txt"), read("b.txt")]), Step::Answer("Done.")]);
            let model = entry(provider, &(stand_ins.serve(provider) + path), &access);
            let ran = project(&format!("default: {model}")).ok(&["run", "Go.", "--agent", "second"]);
            assert_eq!((&*ran.stdout, stand_ins.refusals()), ("Done.\n", Vec::new()));
        }
    }
}

#[test]
fn a_token_command_is_listed_by_trust_and_does_not_run_before_that() {
    let marker = tempfile::tempdir().unwrap();
    let marker = marker.path().join("ran");
    let stand_ins = StandIns::new([]);
    let command = format!("api_key_command: [touch, '{}']", marker.display());
    let mut project = project(&format!("default: {}", entry("azure", &stand_ins.serve("azure"), &command)));
    project.env.push(("FLIGHTDECK_TRUST".into(), String::new()));
    project.exits(2, &["run", "Go."]).says("Starts these commands").says(&format!("touch {}", marker.display()));
    assert!(!marker.exists());
}

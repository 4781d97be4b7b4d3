//! The cluster file, flows, variables, times, policy, templates and other tools' server lists.

use std::{path::Path, time::Duration};

use flightdeck::{config::*, secrets::Secrets};

use super::*;

const AGENT: &str = "models: { default: { provider: ollama, name: m } }\nagents: { a: {} }\n";

fn load(files: &[(&str, &str)]) -> Result<Cluster, Diagnostics> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    Cluster::load(&folder.path().join(files[0].0), &Secrets::default())
}

fn examples(files: &[&str]) -> Vec<String> {
    let read = |file| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("config").join(file)).unwrap();
    files.iter().map(read).collect()
}

#[track_caller]
fn assert_explained(loaded: Result<Cluster, Diagnostics>, text: &str) {
    for fault in loaded.err().into_iter().flat_map(|faults| faults.0) {
        assert!(!fault.cause.is_empty() && !fault.hint.is_empty(), "{fault}");
        assert!(fault.position.is_none_or(|place| place.line as usize <= text.split(['\n', '\r']).count() + 1));
    }
}

#[test]
fn a_mistyped_cluster_file_or_flow_loads_or_has_faults_with_a_place_and_a_hint() {
    let clusters = examples(&["starter/flightdeck.yaml", "routing/flightdeck.yaml", "events/flightdeck.yaml"]);
    for_any(200, mistyped(clusters), |text| assert_explained(load(&[("cluster.yaml", &text)]), &text));
    let flows = examples(&["demo/flows/lead.yaml", "templates/flows/code.yaml", "templates/flows/automation.yaml"]);
    for_any(150, mistyped(flows), |text| {
        assert_explained(load(&[("cluster.yaml", "agents: { a: { flow: flow.yaml } }"), ("flow.yaml", &text)]), &text)
    });
}

#[test]
fn variables_expand_once_and_the_text_around_them_is_kept() {
    let path = std::env::var("PATH").unwrap();
    let piece = prop_oneof![
        "[a-z$}:é -]{0,4}\\.".prop_map(|text| (text.clone(), text)),
        "[a-z${:é -]{0,6}".prop_map(|default| (format!("${{NOT_SET_HERE:-{default}}}"), default)),
        select(vec!["${PATH}", "${PATH:-x}"]).prop_map(move |written| (written.to_owned(), path.clone())),
    ];
    for_any(100, vec(piece, 0..5), |pieces| {
        let (written, meant): (String, String) = pieces.into_iter().unzip();
        let text = format!("{AGENT}mcp_servers: {{ s: {{ command: x, args: [{}] }} }}", json!(written));
        assert_eq!(load(&[("cluster.yaml", &text)]).unwrap().servers["s"].args, [meant]);
    });
}

#[test]
fn seconds_are_read_exactly_or_refused() {
    for_any(500, prop_oneof![proptest::num::f64::ANY, -1.0..4e7], |seconds| {
        let read = Seconds::try_from(seconds).ok().map(|read| read.0);
        assert_eq!(read, (0.0..=31_536_000.0).contains(&seconds).then(|| Duration::from_secs_f64(seconds.abs())));
        assert_eq!(NonZeroSeconds::try_from(seconds).ok().map(|read| read.0), read.filter(|_| seconds >= 0.001));
    });
}

#[test]
fn a_rule_about_a_folder_holds_for_exactly_the_paths_that_lead_into_it() {
    let rule = json!({"tool": "*", "args": {"path": "docs/**"}, "action": "allow"});
    let matcher = RuleMatcher::new(serde_json::from_value(rule).unwrap()).unwrap();
    for_any(500, vec(select(vec!["docs", "docs", "src", "..", ".", "", "a b"]), 1..7), |names| {
        let walk = |mut at: Vec<&'static str>, name: &&'static str| {
            match *name {
                "" | "." => {}
                ".." => _ = at.pop()?,
                name => at.push(name),
            }
            Some(at)
        };
        let is_inside =
            !names[0].is_empty() && matches!(names.iter().try_fold(vec![], walk).as_deref(), Some(["docs", _, ..]));
        let arguments = json!({"path": names.join("/")});
        assert_eq!(
            matcher.matches(&RuleInput { tool: "t", lineage: &[], arguments: &arguments, workspace: "/w".as_ref() }),
            is_inside
        );
    });
}

#[test]
fn what_a_template_reads_stays_data() {
    for_any(200, (TEXT, select(vec!["", "{{ 1 }}", "{% if", "{#"])), |(text, syntax)| {
        let input = text + syntax;
        let rendered =
            render(&json!(["{{ input }}", "<{{ input }}>"]), &minijinja::context! { input => input.clone() });
        assert_eq!(rendered.unwrap(), json!([input, format!("<{input}>")]));
    });
}

#[test]
fn an_imported_server_keeps_its_words_in_any_tools_spelling() {
    let layouts =
        select(vec![r#"{"mcpServers": @}"#, "// A comment.\r\n{\"servers\": @,}", r#"{"mcp": {"servers": @}}"#, "@"]);
    for_any(100, (layouts, vec("[^$]{0,8}", 0..4), "[^$]{0,8}"), |(layout, args, value)| {
        let list = layout.replace('@', &json!({"s": {"command": "x", "args": args, "env": {"A": value}}}).to_string());
        let cluster =
            load(&[("cluster.yaml", &format!("{AGENT}mcp_config: [list.json]")), ("list.json", &list)]).unwrap();
        assert_eq!((&cluster.servers["s"].args, &cluster.servers["s"].env["A"]), (&args, &value));
    });
}

#[test]
fn a_misshapen_entry_of_a_server_list_harms_no_other() {
    let entries = json!({
        "local": {"command": "x", "args": ["${input:a}", "$B"], "env": {"A": "${env:PATH}"}, "timeout": 5, "cwd": "."},
        "remote": {"url": "http://127.0.0.1:1", "type": "sse", "headers": {"a": "b"}, "oauth": {"clientId": "a", "scopes": ["s"]}},
    });
    for_any(150, misshapen(entries), |entries| {
        let list = json!({"mcpServers": {"good": {"command": "x"}}, "servers": entries}).to_string();
        let cluster =
            load(&[("cluster.yaml", &format!("{AGENT}mcp_config: [list.json]")), ("list.json", &list)]).unwrap();
        assert_eq!(cluster.servers["good"].import_error, None);
        assert!(
            cluster.servers.values().all(|it| it.import_error.is_some() || it.command.is_empty() != it.url.is_empty())
        );
    });
}

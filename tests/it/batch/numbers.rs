//! Numbers of any length, and half an emoji, in a batch's lines.

use super::*;

const LONG: &str = "12345678901234567890123";
const DECIMAL: &str = "0.12345678901234567890123";

#[test]
fn numbers_reach_the_prompt_and_the_result_with_every_digit() {
    let cluster = "agents: { worker: { input_schema: { type: object, properties: { n: { type: integer } } }, output_schema: { type: object } } }";
    let project = Project::with_model(cluster, |asked| asked.messages("user")[0].lines().next().unwrap().into());
    let input = format!(r#"{{"n":{LONG},"list":[{DECIMAL}]}}"#);
    let line = format!(
        r#"{{"id": {LONG}, "prompt": {input}, "order": {LONG}, "more": {{"price": 1.10, "rate": {DECIMAL}}}}}"#
    );
    project.write("lines.jsonl", &line);
    for _ in 0..2 {
        project.ok(&batch(&[]));
        assert_eq!(result(&project, LONG)["result"], input);
        let written = project.read(&format!("out/{LONG}.json")).unwrap();
        for field in [format!("\"order\": {LONG}"), "\"price\": 1.10".into(), format!("\"rate\": {DECIMAL}")] {
            assert!(written.contains(&field), "{field} in {written}");
        }
    }
    assert_eq!(project.model.asked().len(), 1);

    project.write("lines.jsonl", &format!("id,prompt,order\n7,\"{}\",{LONG}\n", input.replace('"', "\"\"")));
    project.ok(&batch(&[]));
    let seventh = result(&project, "7");
    assert_eq!((&seventh["result"], &seventh["line"]["data"]["order"]), (&json!(input), &json!(LONG)));
}

#[test]
fn half_an_emoji_is_one_replacement_character() {
    let project = Project::new(WORKER);
    project.write("lines.jsonl", r#"{"id": "a", "prompt": "Notes \ud83d", "title": "\ude00 \ud83d\ude00"}"#);
    project.ok(&batch(&[]));
    assert_eq!(project.model.asked()[0].messages("user"), ["Notes \u{fffd}"]);
    assert_eq!(result(&project, "a")["line"]["data"]["title"], "\u{fffd} \u{1f600}");
}

#[test]
fn a_flow_passes_on_every_digit_of_its_input_and_of_a_result() {
    let cluster = "agents: { lead: { flow: flow.yaml, subagents: [echo], input_schema: { type: object } }, echo: {} }";
    let project = Project::with_model(cluster, |_| format!(r#"{{"rate": {DECIMAL}}}"#).into());
    project.write(
        "flow.yaml",
        "nodes:
  first: { agent: echo, description: 'Order {{ input.n }}' }
  second: { agent: echo, needs: [first], description: 'Rate {{ nodes.first.json.rate }}' }",
    );
    project.ok(&["run", &format!(r#"{{"n": {LONG}}}"#)]);
    let prompts = Vec::from_iter(project.model.asked().iter().map(|asked| asked.messages("user").remove(0)));
    assert_eq!(prompts, [format!("Order {LONG}"), format!("Rate {DECIMAL}")]);
}

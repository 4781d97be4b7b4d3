//! The catalogue of models: what it fills in, what the cluster file overrides, and what `check` learns from it.

use flightdeck::{
    config::{Cluster, ModelConfig},
    protocol::Usage,
    secrets::Secrets,
};

use crate::support::*;

fn project(entry: &str, agent: &str, top: &str) -> Project {
    Project::new(&format!(
        "models: {{ default: {{ base_url: \"$MODEL\", {entry} }} }}\nagents: {{ lead: {{ {agent} }} }}\n{top}"
    ))
}

fn model(entry: &str, top: &str) -> ModelConfig {
    let project = project(entry, "", top);
    Cluster::load(&project.dir.join("flightdeck.yaml"), &Secrets::default()).unwrap().models["default"].clone()
}

#[test]
fn a_known_model_needs_no_window_or_price_and_the_file_overrides_both() {
    let entry = "provider: openai, name: gpt-6-sol";
    let known = model(entry, "");
    let input = |model: &ModelConfig, tokens| model.price_for(tokens).map(|price| price.input);
    assert_eq!((known.window(), known.max_output_tokens()), (922_000, Some(128_000)));
    assert_eq!([272_000, 272_001].map(|tokens| input(&known, tokens)), [Some(2.0), Some(4.0)]);
    let own = model(&format!("{entry}, context_window: 9000, price: {{ input: 7, output: 8 }}"), "");
    assert_eq!((own.window(), input(&own, 300_000)), (9000, Some(7.0)));
    assert_eq!(input(&model(entry, "currency: €"), 0), None);
    assert_eq!(input(&model("provider: openai-compatible, name: gpt-6-sol", ""), 0), None);
}

#[test]
fn a_run_on_a_known_model_is_priced() {
    let project = project("provider: deepseek, name: deepseek-flash", "max_cost: 1", "");
    let run = project.ok(&["run", "hello", "--json"]).json();
    let expected = (run["usage"]["input"].as_f64().unwrap() * 0.3 + 10.0 * 1.2) / 1e6;
    assert!((run["usage"]["cost"].as_f64().unwrap() - expected).abs() < 1e-12, "{run}");
}

#[test]
fn check_reports_what_a_model_refuses_and_passes_what_it_takes() {
    let (claude, gpt) = ("provider: anthropic, name: claude-sonnet-5-5", "provider: openai, name: gpt-6-sol");
    let haiku = "provider: anthropic, name: claude-haiku-4-5";
    let thinking = "extra_body: { thinking: { type: enabled, budget_tokens: 8000 } }";
    for (entry, agent, cause) in [
        (
            claude,
            "parameters: { temperature: 0.2 }",
            Some("for agent lead: claude-sonnet-5-5 does not take `temperature`"),
        ),
        (claude, "extra_body: { top_p: 0.5 }", Some("does not take `top_p`")),
        (claude, "parameters: { max_tokens: 500000 }", Some("at most 128000")),
        (gpt, "parameters: { stop: [END] }", Some("has no `stop`")),
        (gpt, "parameters: { temperature: 0 }", Some("`reasoning_effort: none`")),
        (gpt, "parameters: { reasoning_effort: minimal }", Some("`reasoning_effort: minimal`")),
        (haiku, format!("parameters: {{ max_tokens: 4000 }}, {thinking}").as_str(), Some("less than `max_tokens`")),
        (haiku, format!("parameters: {{ max_tokens: 9000 }}, {thinking}").as_str(), None),
        (haiku, "parameters: { temperature: 0.2, stop: [END] }", None),
        (gpt, "parameters: { temperature: 0, reasoning_effort: none }", None),
        (gpt, "parameters: { reasoning_effort: xhigh }", None),
    ] {
        let ran = project(entry, agent, "").exits(i32::from(cause.is_some()), &["check", "--offline"]);
        ran.says(cause.unwrap_or("ok"));
    }
    project("provider: deepseek, name: deepseek-chat", "", "")
        .ok(&["check", "--offline"])
        .says("retired on 2026-07-24");
}

#[test]
fn cache_reads_count_a_tenth_against_a_budget() {
    let step = Usage { input: 150_000, cached: 148_500, output: 200, cost: 0.0 };
    assert_eq!((step.tokens(), step.budget_tokens()), (150_200, 16_550));
}

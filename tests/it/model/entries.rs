//! Entries under `models`, and `--model`.

use flightdeck::config::{ModelConfig, Provider};

use super::*;

fn faults_of(lines: &str) -> Diagnostics {
    load(&format!("agents: {{ a: {{}} }}\nmodels:\n  default:\n    name: m\n    {}\n", lines.replace('\n', "\n    ")))
        .unwrap_err()
}

#[test]
fn a_faulty_entry_is_blamed_at_its_line() {
    let cases = [
        ("provider: openai-compatible", 3, "needs a `base_url`"),
        ("provider: groq\nbase_url: localhost:8080/v1", 6, "not an http or https URL"),
        ("provider: antropic", 5, "did you mean `anthropic`"),
        ("provider: groq\nfallbacks: [default]", 6, "no other model"),
        ("provider: groq\nprice: { input: -1, output: 1 }", 6, "negative"),
        ("provider: groq\nextra_body: { messages: [] }", 6, "cannot set `messages`"),
        ("provider: groq\napi_key_command: []", 6, "names no program"),
        ("provider: groq\napi_key_command: [a]\napi_key_env: B", 6, "both"),
        ("provider: groq\nheaders: { a b: c }", 6, "not a valid HTTP header"),
    ];
    for (lines, line, words) in cases {
        let faults = faults_of(lines);
        assert!(faults.to_string().contains(words), "{faults}");
        assert_eq!(faults.0[0].position.as_ref().map(|place| place.line), Some(line), "{faults}");
    }
}

#[test]
fn a_key_pasted_in_place_of_its_variable_is_refused_and_never_echoed() {
    for pasted in ["sk-0123456789abcdef", "gsk_0123456789abcdefghijABCDEFGHIJ", "abcdef0123456789abcdef0123456789"] {
        let report = faults_of(&format!("provider: groq\napi_key_env: {pasted}")).to_string();
        assert!(report.contains(":6:") && !report.contains("0123"), "{report}");
    }
}

#[test]
fn a_spec_becomes_an_entry_that_loads_as_it_was_made() {
    for provider in Provider::ALL {
        let url = provider.base_url().is_none().then_some("http://127.0.0.1:1/v1");
        let made = ModelConfig::from_spec(&format!("{}/org/model: 7b", provider.name()), url).unwrap();
        let cluster = load(&format!("models: {{ default: {} }}\nagents: {{ a: {{}} }}", made.to_yaml())).unwrap();
        assert_eq!((&*made.name, &cluster.models["default"]), ("org/model: 7b", &made));
    }
    let refusal = |spec| ModelConfig::from_spec(spec, None).unwrap_err();
    assert!(refusal("gpt").contains("PROVIDER/NAME") && refusal("openai-compatible/m").contains("--base-url"));
}

#[test]
fn a_providers_usual_key_goes_only_to_its_own_address() {
    let variable = |url| ModelConfig::from_spec("openai/m", url).unwrap().key_variable().map(str::to_owned);
    assert_eq!((variable(None), variable(Some("http://127.0.0.1:1"))), (Some("OPENAI_API_KEY".into()), None));
    for (provider, url, is_its_own) in [
        ("azure", "https://team.openai.azure.com", true),
        ("azure", "http://team.openai.azure.com", false),
        ("azure", "https://team.openai.azure.com.example", false),
        ("bedrock", "https://bedrock-mantle.us-east-1.api.aws", true),
        ("bedrock", "https://bedrock-mantle.a.example.api.aws", false),
        ("vertex", "https://europe-west4-aiplatform.googleapis.com/v1", true),
        ("vertex", "https://storage.googleapis.com", false),
    ] {
        let entry = ModelConfig::from_spec(&format!("{provider}/m"), Some(url)).unwrap();
        assert_eq!(entry.key_variable().is_some(), is_its_own, "{url}");
    }
}

//! Finding local models and their windows, and `check`'s trial of a model. The servers are stand-ins that answer as
//! the API references of Ollama, llama.cpp, vLLM and LM Studio show, and the model is scripted.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{Method, StatusCode, Uri},
    response::IntoResponse,
};
use serde_json::{Value, json};

use crate::support::*;

struct StandIn {
    url: String,
    /// The bodies of the requests for a reply.
    chats: Arc<Mutex<Vec<Value>>>,
    _runtime: tokio::runtime::Runtime,
}

/// `answer` gets a request's method and path as one text, and its body.
fn serve(answer: fn(&str, &Value) -> Option<Value>) -> StandIn {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, chats) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Value>>>::default());
    let log = chats.clone();
    let handle = move |method: Method, uri: Uri, body: String| {
        let (path, body) = (uri.path(), serde_json::from_str(&body).unwrap_or_default());
        let response = if path == "/api/chat" {
            log.lock().unwrap().push(body);
            let done = json!({"model": "qwen3", "message": {"role": "assistant", "content": "Hi."}, "done": true, "done_reason": "stop"});
            ([("content-type", "application/x-ndjson")], format!("{done}\n")).into_response()
        } else if path == "/v1/chat/completions" {
            ([("content-type", "text/event-stream")], stream_of(&json!("Hi."), 40)).into_response()
        } else {
            match answer(&format!("{method} {path}"), &body) {
                Some(value) => axum::Json(value).into_response(),
                None => (StatusCode::NOT_FOUND, "404 page not found").into_response(),
            }
        };
        async { response }
    };
    runtime.spawn(async { axum::serve(listener, Router::new().fallback(handle)).await });
    StandIn { url, chats, _runtime: runtime }
}

fn ollama(request: &str, body: &Value) -> Option<Value> {
    let info = json!({"general.architecture": "qwen3", "qwen3.context_length": 262_144});
    Some(match (request, body["model"].as_str()) {
        ("GET /api/tags", _) => {
            json!({"models": [{"name": "nomic:latest"}, {"name": "qwen3:latest"}, {"name": "tuned:8b"}]})
        }
        ("GET /v1/models", _) => json!({"data": [{"id": "qwen3:latest", "owned_by": "library"}]}),
        ("GET /api/ps", _) => json!({"models": [{"name": "qwen3:latest", "context_length": 16_384}]}),
        ("POST /api/generate", Some("qwen3")) => json!({"done": true, "done_reason": "load"}),
        ("POST /api/show", Some("nomic:latest")) => json!({"capabilities": ["embedding"]}),
        ("POST /api/show", Some("qwen3" | "qwen3:latest")) => {
            json!({"capabilities": ["completion", "tools"], "model_info": info})
        }
        ("POST /api/show", Some("tuned:8b")) => {
            json!({"capabilities": ["tools"], "model_info": info, "parameters": "top_k     20\nnum_ctx     65536"})
        }
        _ => return None,
    })
}

fn llama_cpp(request: &str, _: &Value) -> Option<Value> {
    match request {
        "GET /v1/models" => {
            Some(json!({"data": [{"id": "a.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 99_999}}]}))
        }
        "GET /props" => Some(json!({"default_generation_settings": {"n_ctx": 8192}})),
        _ => None,
    }
}

fn vllm(request: &str, _: &Value) -> Option<Value> {
    (request == "GET /v1/models")
        .then(|| json!({"data": [{"id": "qwen3", "owned_by": "vllm", "max_model_len": 40_960}]}))
}

fn lm_studio(request: &str, _: &Value) -> Option<Value> {
    match request {
        "GET /v1/models" => Some(json!({"data": [{"id": "qwen3", "owned_by": "organization_owner"}]})),
        "GET /api/v0/models" => Some(
            json!({"data": [{"id": "qwen3", "state": "loaded", "max_context_length": 99_999, "loaded_context_length": 12_000}]}),
        ),
        _ => None,
    }
}

fn window_of_a_run(entry: &str) -> String {
    let project = Project::new(&format!("models: {{ default: {{ {entry} }} }}\nagents: {{ lead: {{}} }}"));
    project.ok(&["run", "hello"]);
    let events = project.ok(&["events", "--json"]).stdout;
    regex::Regex::new(r#""window":\s*(\d+)"#).unwrap().captures(&events).unwrap()[1].into()
}

#[test]
fn a_task_gets_the_window_that_its_server_really_has() {
    let servers =
        [(serve(ollama), "16384"), (serve(llama_cpp), "8192"), (serve(vllm), "40960"), (serve(lm_studio), "12000")];
    for (server, window) in servers.into_iter().chain([(serve(|_, _| None), "128000")]) {
        let entry = format!("provider: openai-compatible, name: qwen3, base_url: '{}/v1'", server.url);
        assert_eq!(window_of_a_run(&entry), window);
    }
}

#[test]
fn ollama_is_told_the_window_that_the_task_counts_on() {
    let server = serve(ollama);
    for (keys, window) in
        [("name: qwen3", 32_768), ("name: 'tuned:8b'", 65_536), ("name: qwen3, context_window: 9000", 9000)]
    {
        let counted = window_of_a_run(&format!("provider: ollama, base_url: '{}', {keys}", server.url));
        let sent = server.chats.lock().unwrap().pop().unwrap();
        assert_eq!((counted, &sent["options"]["num_ctx"]), (window.to_string(), &json!(window)));
    }
}

fn empty_project(variables: &[(&str, &str)]) -> Project {
    let mut project = Project::new(TEAM);
    std::fs::remove_file(project.path("flightdeck.yaml")).unwrap();
    project.env = variables
        .iter()
        .chain(&[("MODEL_URL", "")])
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    project
}

#[test]
fn models_lists_what_is_running_and_then_what_is_known() {
    let (first, second) = (serve(ollama), serve(llama_cpp));
    let project = empty_project(&[
        ("OLLAMA_HOST", &first.url),
        ("LLAMA_SERVER_URL", &second.url),
        ("XAI_API_KEY", "key-of-a-test"),
    ]);
    let rows = project.list("models");
    let start = Vec::from_iter(
        rows[..3].iter().map(|row| format!("{} {}", row["model"].as_str().unwrap(), row["context_window"])),
    );
    assert_eq!(start, ["ollama/qwen3:latest 32768", "ollama/tuned:8b 65536", "openai-compatible/a.gguf 8192"]);
    assert!(rows.iter().any(|row| row["model"] == "xai/grok-4.7" && row["available"] == true));
    assert!(rows.iter().all(|row| row["model"] != "deepseek/deepseek-chat"));
    assert!(
        !project.ok(&["models", "SONNET"]).says("anthropic/claude-sonnet-5-5").says("LiteLLM").stdout.contains("grok")
    );
}

#[test]
fn init_takes_a_local_model_and_only_offers_a_hosted_one() {
    let server = serve(ollama);
    let project = empty_project(&[("OLLAMA_HOST", &server.url), ("ANTHROPIC_API_KEY", "key-of-a-test")]);
    project.ok(&["init"]).says("Using --model ollama/qwen3:latest").says("ANTHROPIC_API_KEY is set");
    assert_eq!(project.ok(&["run", "hello"]).stdout, "Hi.\n");

    let project = empty_project(&[("ANTHROPIC_API_KEY", "key-of-a-test")]);
    project.ok(&["init"]).says("--model anthropic/").says("None was chosen");
    assert!(project.read("flightdeck.yaml").unwrap().contains("MODEL_URL"));
}

#[test]
fn check_sends_the_agents_tools_and_then_the_results_of_parallel_calls() {
    let echo = || call("echo", json!({"text": "ready"}));
    let project =
        Project::with_model(TEAM, move |asked| if asked.turn() == 0 { json!([echo(), echo()]) } else { json!("done") });
    project.ok(&["check"]).says("with the tools of worker, and took the results of 2 parallel calls");
    let asked = project.model.asked();
    assert_eq!(Vec::from_iter(asked.iter().map(|asked| asked.results().len())), [0, 2], "worker has the others' tools");
    assert!(
        ["test__append", "workspace__shell", "task"].iter().all(|tool| asked[1].tools().contains(&tool.to_string()))
    );

    let project =
        Project::with_model(TEAM, move |asked| if asked.turn() == 0 { echo() } else { http_error(400, "bad history") });
    project.exits(1, &["check"]).says("bad history").says("in the second turn");
}

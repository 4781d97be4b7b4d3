//! A scripted model that answers at once, in any provider's protocol. No LLM is involved.
//!
//! It parses no request, so that a long history costs it little: the prompt names the job, and each result its step.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::{Router, body::Bytes, extract::DefaultBodyLimit, http::Uri, serve::ListenerExt};
use memchr::memmem::{find, find_iter, rfind};
use serde_json::{Value, json};

use super::wire::{self, Reply};

const JOB: &str = "Do job ";
/// How the test server begins a result.
const RESULT: &str = "rows of ";

#[derive(Clone, Copy)]
pub struct Script {
    /// Calls of `tool`, one in each reply, before the answer.
    pub steps: usize,
    pub tool: &'static str,
    pub result_bytes: usize,
    /// If any, the root gives the steps to each of them, all in one reply.
    pub children: usize,
    /// The argument of `task` that chooses who takes it.
    pub taker: (&'static str, &'static str),
    /// Streamed as text before each call.
    pub text_tokens: usize,
    /// Streamed within each call's arguments.
    pub argument_tokens: usize,
}

impl Script {
    pub const fn steps(steps: usize) -> Self {
        let taker = ("agent", "worker");
        Self {
            steps,
            tool: "bench__lookup",
            result_bytes: 1000,
            children: 0,
            taker,
            text_tokens: 0,
            argument_tokens: 0,
        }
    }

    pub const fn writing(self) -> Self {
        Self { tool: "bench__record", ..self }
    }

    pub const fn in_children(self, children: usize) -> Self {
        Self { children, ..self }
    }

    /// The arguments of `flightdeck` that start it.
    pub fn run(&self) -> [&'static str; 4] {
        ["run", PROMPT, "--agent", if self.children > 0 { "lead" } else { "worker" }]
    }

    fn reply(&self, body: &[u8], seen: &mut Seen) -> Reply {
        let word = |start: usize| str::from_utf8(body[start..].split(|byte| *byte == b';').next().unwrap()).unwrap();
        let calling = |calls| Reply { calls, text_tokens: 0 };
        let answer = Reply { calls: Vec::new(), text_tokens: 1 };
        let Some(job) = find(body, JOB.as_bytes()).map(|at| word(at + JOB.len())) else {
            // `flightdeck check` asks for this call.
            return calling(vec![("echo", json!({"text": "ready"}))]);
        };
        if job == "root" && self.children > 0 {
            let task = |child| ("task", json!({self.taker.0: self.taker.1, "description": format!("{JOB}{child};")}));
            let has_delegated = find(body, format!("{JOB}0;").as_bytes()).is_some();
            return if has_delegated { answer } else { calling((0..self.children).map(task).collect()) };
        }
        let result = format!("{RESULT}{job}-");
        let step = rfind(body, result.as_bytes()).map_or(0, |at| word(at + result.len()).parse().unwrap());
        if step >= self.steps {
            seen.results += find_iter(body, &result).count();
            return answer;
        }
        let mut arguments = json!({"key": format!("{job}-{}", step + 1), "bytes": self.result_bytes});
        if self.argument_tokens > 0 {
            arguments["note"] = Value::from(wire::TOKEN.repeat(self.argument_tokens));
        }
        Reply { calls: vec![(self.tool, arguments)], text_tokens: self.text_tokens }
    }
}

pub const PROMPT: &str = "Do job root;";

#[derive(Default)]
struct Seen {
    requests: usize,
    /// In the last request of each job.
    results: usize,
    first_request: Option<Instant>,
}

pub struct StandIn {
    pub url: String,
    script: Script,
    seen: Arc<Mutex<Seen>>,
    _serving: tokio::runtime::Runtime,
}

impl StandIn {
    pub fn start(script: Script) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let port = runtime.block_on(async {
            let socket = tokio::net::TcpSocket::new_v4()?;
            socket.bind(([127, 0, 0, 1], 0).into())?;
            // Thousands of children connect at once.
            socket.listen(4096)
        });
        let (port, seen) = (port.unwrap(), Arc::<Mutex<Seen>>::default());
        let (url, shared) = (format!("http://{}/v1", port.local_addr().unwrap()), seen.clone());
        let respond = async move |uri: Uri, body: Bytes| {
            let mut seen = shared.lock().unwrap();
            seen.first_request.get_or_insert_with(Instant::now);
            seen.requests += 1;
            let (kind, text) = script.reply(&body, &mut seen).encode(uri.path(), &body, seen.requests);
            ([("content-type", kind)], text)
        };
        let routes = Router::new().fallback(respond).layer(DefaultBodyLimit::disable());
        runtime.spawn(axum::serve(port.tap_io(|stream| stream.set_nodelay(true).unwrap()), routes).into_future());
        Self { url, script, seen, _serving: runtime }
    }

    /// Fails unless the script has been run exactly once, with every result in the history. Gives the time of the first request.
    #[track_caller]
    pub fn saw_it_all(&self) -> Instant {
        let (Script { steps, children, .. }, seen) = (self.script, self.seen.lock().unwrap());
        let (jobs, of_the_lead) = if children > 0 { (children, 2) } else { (1, 0) };
        assert_eq!(
            (seen.requests, seen.results),
            (jobs * (steps + 1) + of_the_lead, jobs * steps),
            "requests, results"
        );
        seen.first_request.unwrap()
    }
}

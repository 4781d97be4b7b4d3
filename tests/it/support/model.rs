//! A scripted model: a chat-completions server on loopback whose replies are set by the test. No LLM is involved.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

/// One request, as the model received it.
#[derive(Clone, Debug)]
pub struct Asked {
    pub body: Value,
    pub head: String,
}

impl Asked {
    pub fn messages(&self, role: &str) -> Vec<String> {
        let of_role = self.body["messages"].as_array().unwrap().iter().filter(|message| message["role"] == role);
        of_role
            .map(|message| message["content"].as_str().map_or_else(|| message["content"].to_string(), str::to_owned))
            .collect()
    }

    pub fn agent(&self) -> String {
        let prompt = self.messages("system").concat();
        prompt.strip_prefix("You are the agent ").and_then(|rest| rest.split('.').next()).unwrap_or_default().into()
    }

    /// How many replies the history holds.
    pub fn turn(&self) -> usize {
        self.messages("assistant").len()
    }

    pub fn results(&self) -> Vec<String> {
        self.messages("tool")
    }

    pub fn tools(&self) -> Vec<String> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap().into())
            .collect()
    }

    /// The reply that the task's own [`script`] has for this turn. Past its end, the answer is the last result.
    pub fn scripted(&self) -> Value {
        let first = self.messages("user").remove(0);
        let steps = serde_json::Deserializer::from_str(&first)
            .into_iter::<Vec<Value>>()
            .next()
            .and_then(Result::ok)
            .unwrap_or_default();
        steps.get(self.turn()).cloned().unwrap_or_else(|| self.results().pop().unwrap_or_else(|| "done".into()).into())
    }

    /// Like real providers, it refuses a call with no result and a result with no call.
    fn pairs_calls_and_results(&self) -> bool {
        let mut owed: Vec<&Value> = Vec::new();
        for message in self.body["messages"].as_array().unwrap() {
            if message["role"] == "tool" {
                if owed.is_empty() || *owed.remove(0) != message["tool_call_id"] {
                    return false;
                }
            } else if owed.is_empty() {
                owed = message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]).collect();
            } else {
                return false;
            }
        }
        owed.is_empty()
    }
}

/// A prompt that is its own script. Each step is a reply: text, a [`call`], a list of calls, or an [`http_error`].
///
/// An object may also have `text` beside `calls`, a `finish` reason, and `after`: a file whose existence it waits for.
/// Its `opening` is text that is streamed before that wait.
pub fn script(steps: impl IntoIterator<Item = Value>) -> String {
    Value::from_iter(steps).to_string()
}

/// Arguments given as a string are sent as they are.
pub fn call(tool: &str, arguments: Value) -> Value {
    json!({"tool": tool, "arguments": arguments})
}

pub fn delegate(agent: &str, steps: impl IntoIterator<Item = Value>) -> Value {
    call("task", json!({"agent": agent, "description": script(steps)}))
}

pub fn http_error(status: u16, message: &str) -> Value {
    json!({"status": status, "message": message})
}

#[derive(Clone)]
pub struct ScriptedModel {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl ScriptedModel {
    pub fn start(reply: impl Fn(&Asked) -> Value + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), asked: Arc::default() };
        let (log, reply) = (model.asked.clone(), Arc::new(reply));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (log, reply) = (log.clone(), reply.clone());
                std::thread::spawn(move || attend(stream, &log, &*reply));
            }
        });
        model
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    pub fn asked_by(&self, agent: &str) -> Vec<Asked> {
        self.asked().into_iter().filter(|asked| asked.agent() == agent).collect()
    }

    #[track_caller]
    pub fn last_asked_by(&self, agent: &str) -> Asked {
        self.asked_by(agent).pop().unwrap()
    }
}

fn attend(stream: TcpStream, log: &Mutex<Vec<Asked>>, reply: &impl Fn(&Asked) -> Value) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|read| *read > 0)?;
        }
        let length = head.to_lowercase().split("content-length:").nth(1)?.lines().next()?.trim().parse().ok()?;
        let mut body = vec![0; length];
        reader.read_exact(&mut body).ok()?;
        let asked = Asked { body: serde_json::from_slice(&body).ok()?, head };
        log.lock().unwrap().push(asked.clone());
        let step =
            if asked.pairs_calls_and_results() { reply(&asked) } else { http_error(400, "a call has no result") };
        let opening = step.get("opening").map(|text| json!({"choices": [{"index": 0, "delta": {"content": text}}]}));
        let opening = opening.map(|chunk| format!("data: {chunk}\n\n")).unwrap_or_default();
        let (status, kind, body) = match step["status"].as_u64() {
            Some(status) => (status, "application/json", json!({"error": {"message": step["message"]}}).to_string()),
            None => (200, "text/event-stream", opening.clone() + &stream_of(&step, length)),
        };
        let response =
            format!("HTTP/1.1 {status} X\r\ncontent-type: {kind}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let early = if opening.is_empty() { 0 } else { response.len() - body.len() + opening.len() };
        reader.get_mut().write_all(&response.as_bytes()[..early]).ok()?;
        if let Some(file) = step["after"].as_str() {
            super::wait_until(file, || std::path::Path::new(file).exists());
        }
        reader.get_mut().write_all(&response.as_bytes()[early..]).ok()?;
    }
}

pub fn stream_of(step: &Value, request_bytes: usize) -> String {
    let listed = step.as_array().or(step["calls"].as_array()).cloned();
    let calls = listed.unwrap_or_else(|| Vec::from_iter(step.get("tool").map(|_| step.clone())));
    let calls = calls.iter().enumerate().map(|(index, call)| {
        let arguments = call["arguments"].as_str().map_or_else(|| call["arguments"].to_string(), str::to_owned);
        // The same ids on every turn, as some providers give.
        json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": {"name": call["tool"], "arguments": arguments}})
    });
    let calls: Vec<Value> = calls.collect();
    let finish = step["finish"].as_str().unwrap_or(if calls.is_empty() { "stop" } else { "tool_calls" });
    let usage = json!({"prompt_tokens": request_bytes / 4, "completion_tokens": 10});
    let chunks = [
        json!({"model": "scripted-1", "choices": [{"index": 0, "delta": {"role": "assistant", "content": step.as_str().or(step["text"].as_str()), "tool_calls": calls}}]}),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage}),
    ];
    chunks.iter().map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n"
}

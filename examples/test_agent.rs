//! A scripted external agent for the tests, written from the schema of the Agent Client Protocol, version 1.
//!
//! A prompt that has `script:` and a JSON array gives it new steps. It keeps its sessions, and a log of its prompts, in
//! the folder `$SESSIONS`. `--no-load`, `--no-http`, `--no-login` and `--no-modes` each take that ability away.
//! With `--bad-load` it claims to load a session, and then does not know it.
#![allow(clippy::unwrap_used)]

use std::{
    collections::VecDeque,
    fs,
    io::{BufRead, BufReader, Read, Write, stdin},
    net::TcpStream,
    path::PathBuf,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

#[derive(Default)]
struct Agent {
    session: String,
    server: Value,
    steps: VecDeque<Value>,
    /// What it answers with, unless a step says something.
    last_result: String,
    calls: u64,
}

fn has_flag(flag: &str) -> bool {
    std::env::args().any(|argument| argument == flag)
}

fn file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("SESSIONS").unwrap()).join(name)
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

fn receive() -> Value {
    let mut line = String::new();
    if stdin().read_line(&mut line).unwrap() == 0 {
        std::process::exit(0);
    }
    let message: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(message["jsonrpc"], "2.0");
    message
}

fn shell(command: &str) -> (String, bool) {
    let output = Command::new("/bin/sh").args(["-c", command]).output().unwrap();
    (String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(), output.status.success())
}

impl Agent {
    fn update(&self, kind: &str, mut update: Value) {
        update["sessionUpdate"] = kind.into();
        send(json!({"method": "session/update", "params": {"sessionId": self.session, "update": update}}));
    }

    fn say(&self, kind: &str, text: &str) {
        self.update(kind, json!({"content": {"type": "text", "text": text}}));
    }

    fn begin_call(&mut self, mut call: Value) -> String {
        self.calls += 1;
        let id = format!("tool-{}", self.calls);
        (call["toolCallId"], call["title"]) = (id.as_str().into(), "A call".into());
        self.update("tool_call", call);
        id
    }

    fn begin_command(&mut self, command: &Value) -> String {
        self.begin_call(json!({"kind": "execute", "rawInput": {"command": command}}))
    }

    fn end_call(&mut self, id: &str, (text, succeeded): (String, bool)) {
        let content = json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        let status = if succeeded { "completed" } else { "failed" };
        self.update("tool_call_update", json!({"toolCallId": id, "status": status, "content": content}));
        self.last_result = text;
    }

    /// As Codex does, it leaves the arguments out of the request.
    fn is_permitted(&self, id: &str, kinds: &[&str]) -> bool {
        let options = Vec::from_iter(kinds.iter().map(|kind| json!({"optionId": kind, "name": kind, "kind": kind})));
        let params = json!({"sessionId": self.session, "toolCall": {"toolCallId": id}, "options": options});
        send(json!({"id": id, "method": "session/request_permission", "params": params}));
        let answer = receive();
        assert_eq!(answer["id"], id);
        let chosen = answer["result"]["outcome"]["optionId"].as_str().unwrap_or_default();
        assert!(!chosen.ends_with("always"));
        chosen == "allow_once"
    }

    fn call_server(&self, tool: &Value, arguments: &Value, authorization: &str) -> String {
        let address = self.server["url"].as_str().unwrap().trim_start_matches("http://").trim_end_matches("/mcp");
        let params = json!({"name": tool, "arguments": arguments});
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
        let mut stream = TcpStream::connect(address).unwrap();
        let headers = "Content-Type: application/json\r\nAccept: application/json, text/event-stream";
        let head = format!("POST /mcp HTTP/1.0\r\nHost: {address}\r\nAuthorization: {authorization}\r\n{headers}");
        write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        match response.find("{\"jsonrpc\"") {
            Some(start) => {
                let answer: Value = serde_json::from_str(response[start..].lines().next().unwrap()).unwrap();
                answer["result"]["content"][0]["text"].as_str().unwrap().into()
            }
            None => response.lines().next().unwrap().into(),
        }
    }

    fn call_stdio_server(&self, tool: &Value, arguments: &Value, token: Option<&str>) -> String {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut command = Command::new(text(&self.server["command"]));
        command.args(self.server["args"].as_array().unwrap().iter().map(text));
        command.envs(self.server["env"].as_array().unwrap().iter().map(|it| (text(&it["name"]), text(&it["value"]))));
        command.envs(token.map(|token| ("FLIGHTDECK_GATEWAY_TOKEN", token)));
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, mut lines) =
            (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        _ = writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}));
        let mut result = "The server has closed.".to_owned();
        if lines.next().is_some() {
            let params = json!({"name": tool, "arguments": arguments});
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params}))
                .unwrap();
            let answer: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
            result = text(&answer["result"]["content"][0]["text"]);
        }
        drop(input);
        server.wait().unwrap();
        result
    }

    /// Returns a stop reason if the step ends the turn.
    fn take_step(&mut self, name: &str, value: &Value) -> Option<&'static str> {
        const ALL: &[&str] = &["allow_always", "allow_once", "reject_always", "reject_once"];
        let (text, refused) = (value.as_str().unwrap_or_default(), || ("refused".to_owned(), false));
        match name {
            "say" => self.last_result = text.into(),
            "think" => self.say("agent_thought_chunk", text),
            "plan" => self.update("plan", json!({"entries": value})),
            "ask" | "ask_always" => {
                let id = self.begin_command(value);
                let is_permitted = self.is_permitted(&id, if name == "ask" { ALL } else { &["allow_always"] });
                self.end_call(&id, if is_permitted { shell(text) } else { refused() });
            }
            // It runs none of the commands until it has an answer for each.
            "ask_together" => {
                let mut asked = Vec::new();
                for command in value.as_array().unwrap() {
                    let id = self.begin_command(command);
                    asked.push((self.is_permitted(&id, ALL), id, command.as_str().unwrap()));
                }
                for (is_permitted, id, command) in asked {
                    self.end_call(&id, if is_permitted { shell(command) } else { refused() });
                }
            }
            "edit" => {
                let path = std::env::current_dir().unwrap().join(text);
                let diff = json!({"type": "diff", "path": path, "oldText": null, "newText": "edited\n"});
                let id = self.begin_call(json!({"kind": "edit", "content": [diff]}));
                let is_written = self.is_permitted(&id, ALL) && fs::write(path, "edited\n").is_ok();
                self.end_call(&id, (String::new(), is_written));
            }
            "unasked" => {
                let id = self.begin_command(value);
                self.end_call(&id, shell(text));
            }
            "unreported" => self.last_result = shell(text).0,
            "tool" if has_flag("--no-http") => {
                self.last_result = self.call_stdio_server(&value[0], &value[1], value[2].as_str())
            }
            "tool" => {
                let own = self.server["headers"][0]["value"].as_str().unwrap();
                self.last_result = self.call_server(&value[0], &value[1], value[2].as_str().unwrap_or(own));
            }
            "await_cancel" => {
                assert_eq!(receive()["method"], "session/cancel");
                return Some("cancelled");
            }
            "noise" => {
                println!(
                    "Update available!\n\n[1, 2]\n{{\"jsonrpc\": \"2.0\", \"method\": \"session/update\", \"params\": 7}}"
                );
                eprintln!("a warning");
                send(json!({"method": "_private/news"}));
                self.update("from_the_future", json!({}));
                send(json!({"id": "unknown", "method": "_private/question"}));
                self.last_result = receive()["error"]["code"].to_string();
            }
            "flood" => loop {
                match text {
                    "text" => self.say("agent_message_chunk", &"x".repeat(10_000)),
                    "noise" => println!("{}", "x".repeat(10_000)),
                    "line" => print!("{}", "x".repeat(10_000)),
                    "calls" => _ = self.begin_command(value),
                    _ => send(json!({"id": 1, "method": "_private/question"})),
                }
            },
            "hang" => loop {
                std::thread::park();
            },
            "exit" => std::process::exit(7),
            // The microseconds that each of so many requests took to be answered, with so many milliseconds between them.
            "time_requests" => {
                let mut times = Vec::new();
                for _ in 0..value[0].as_u64().unwrap() {
                    std::thread::sleep(Duration::from_millis(value[1].as_u64().unwrap()));
                    let (id, began) = (self.begin_command(&"true".into()), Instant::now());
                    assert!(self.is_permitted(&id, ALL));
                    times.push(began.elapsed().as_micros());
                    self.end_call(&id, (String::new(), true));
                }
                self.last_result = json!(times).to_string();
            }
            _ => panic!("there is no step {name}"),
        }
        None
    }

    fn prompt(&mut self, blocks: &[Value]) -> Value {
        let prompt: String = blocks.iter().map(|block| block["text"].as_str().unwrap()).collect();
        let mut log = fs::File::options().append(true).create(true).open(file("prompts")).unwrap();
        log.write_all(format!("{}\n", json!({"session": self.session, "text": prompt})).as_bytes()).unwrap();
        for rest in prompt.split("script:").skip(1) {
            if let Some(Ok(steps)) = serde_json::Deserializer::from_str(rest).into_iter().next() {
                self.steps = steps;
            }
        }
        while let Some(step) = self.steps.pop_front() {
            fs::write(file(&self.session), json!(self.steps).to_string()).unwrap();
            let (name, value) = step.as_object().unwrap().iter().next().unwrap();
            if let Some(reason) = self.take_step(name, value) {
                return json!({"stopReason": reason});
            }
        }
        self.say("agent_message_chunk", &self.last_result);
        self.update("usage_update", json!({"used": 1, "size": 9, "cost": {"amount": 0.25, "currency": "USD"}}));
        json!({"stopReason": "end_turn", "usage": {"totalTokens": 110, "inputTokens": 100, "outputTokens": 10}})
    }

    /// The error is a JSON-RPC code.
    fn answer(&mut self, method: &str, params: &Value) -> Result<Value, i32> {
        const INVALID_PARAMS: i32 = -32602;
        match method {
            "initialize" if params["protocolVersion"].is_u64() => Ok(json!({
                "protocolVersion": 1,
                "agentInfo": {"name": "test-agent", "version": "1.2.3"},
                "agentCapabilities": {"loadSession": !has_flag("--no-load"), "mcpCapabilities": {"http": !has_flag("--no-http")}},
            })),
            "session/new" if has_flag("--no-login") => Err(-32000),
            "session/new" | "session/load" => {
                params["cwd"].as_str().filter(|cwd| cwd.starts_with('/')).ok_or(INVALID_PARAMS)?;
                self.server =
                    params["mcpServers"].as_array().ok_or(INVALID_PARAMS)?.first().cloned().unwrap_or_default();
                self.session = uuid::Uuid::new_v4().to_string();
                if method == "session/load" {
                    self.session = params["sessionId"].as_str().ok_or(INVALID_PARAMS)?.into();
                    self.steps = serde_json::from_slice(&fs::read(file(&self.session)).or(Err(-32002))?).unwrap();
                    if has_flag("--bad-load") {
                        self.session.clear();
                        return Ok(json!({}));
                    }
                    self.say("agent_message_chunk", "A replay of the session.");
                }
                let modes = ["default", "auto"].map(|id| json!({"id": id, "name": id}));
                Ok(json!({"sessionId": self.session, "modes": {"currentModeId": "auto", "availableModes": modes}}))
            }
            _ if params["sessionId"] != self.session => Err(INVALID_PARAMS),
            "session/set_mode" if params["modeId"] == "default" && !has_flag("--no-modes") => Ok(json!({})),
            "session/prompt" => Ok(self.prompt(params["prompt"].as_array().ok_or(INVALID_PARAMS)?)),
            _ => Err(-32601),
        }
    }
}

fn main() {
    let mut agent = Agent::default();
    loop {
        let message = receive();
        if let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) {
            send(match agent.answer(method, &message["params"]) {
                Ok(result) => json!({"id": id, "result": result}),
                Err(code) => json!({"id": id, "error": {"code": code, "message": "Refused"}}),
            });
        }
    }
}

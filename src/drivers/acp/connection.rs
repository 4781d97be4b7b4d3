//! An external agent's process, and JSON-RPC over its standard streams, one message to a line.
//!
//! Lines are read and parsed on a thread of their own, so an agent that floods its output does not hold up the engine.

use std::{
    io::{self, BufRead, BufReader, PipeReader, Read, Write},
    sync::mpsc::{SyncSender, TrySendError, sync_channel},
    time::Duration,
};

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{process::Command, sync::mpsc};
use tokio_util::sync::CancellationToken;

use crate::{
    config::ExternalAgentConfig,
    protocol::{json::repair_bytes, summary_line},
    sandbox::{ProcessExit, ProcessOutput},
    secrets::Secrets,
    workspace::{AgentSandbox, SearchRules, Workspace},
};

const MAX_LINE_BYTES: u64 = 16 << 20;
const MAX_NOISE_BYTES: usize = 16 << 20;
const MAX_OUTPUT_BYTES: usize = 1 << 30;
/// Messages to an agent that does not read them.
const MAX_UNREAD: usize = 4096;
const STDERR_BYTES: usize = 1500;
/// How long a process may take to exit once it has closed its output.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const METHOD_NOT_FOUND: i64 = -32601;
const AUTH_REQUIRED: i64 = -32000;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("{0}")]
    Failed(String),
    /// Its process has gone, and a new one may do better.
    #[error("{0}")]
    Exited(String),
    /// It said that it had loaded its session, and then refused the first prompt.
    #[error("{0}")]
    BadSession(String),
    #[error("it is not logged in ({0}); log in with its own command first")]
    NotLoggedIn(String),
}

pub type AgentResult<T = ()> = Result<T, AgentError>;

pub enum Message {
    /// The agent waits for a response with this id.
    Request { id: Value, method: String, params: Value },
    /// It gets no response.
    Notification { method: String, params: Value },
    /// It answers our request with this id.
    Response { id: Value, result: AgentResult<Value> },
    /// The first line that was not a message. Later ones are skipped without a word.
    Noise(String),
}

#[derive(Deserialize)]
struct Envelope {
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<Value>,
}

/// Dropping it kills the agent and all that it started.
pub struct Connection {
    incoming: mpsc::Receiver<AgentResult<Message>>,
    outgoing: SyncSender<Value>,
    process: BoxFuture<'static, ProcessExit>,
    exit: Option<ProcessExit>,
    stderr: ProcessOutput,
    last_id: u64,
    pub config: ExternalAgentConfig,
    /// The folder that it works in, as it knows it.
    pub folder: std::path::PathBuf,
}

impl Connection {
    pub async fn start(
        config: ExternalAgentConfig,
        workspace: Workspace,
        rules: Option<Box<SearchRules>>,
        secrets: Secrets,
    ) -> AgentResult<Self> {
        let start = move || {
            let AgentSandbox { program, policy, check, settings_guard } =
                workspace.external_agent_sandbox(&config, rules.as_deref())?;
            let mut command = Command::new(program);
            command.args(&config.args);
            let cannot_start = |error: io::Error| format!("`{}` cannot be started: {error}", config.command);
            let (its_stdin, mut stdin) = io::pipe().map_err(cannot_start)?;
            let (stdout, its_stdout) = io::pipe().map_err(cannot_start)?;
            let pipes = Some((its_stdin, its_stdout));
            let process = policy.spawn(command, 1 << 14, &secrets, check, pipes).map_err(cannot_start)?;
            let ((sender, incoming), (outgoing, unwritten)) = (mpsc::channel(8), sync_channel::<Value>(MAX_UNREAD));
            std::thread::spawn(move || {
                if let Err(error) = read_messages(stdout, &sender) {
                    _ = sender.blocking_send(Err(AgentError::Failed(error)));
                }
            });
            std::thread::spawn(move || {
                unwritten.iter().try_for_each(|it| stdin.write_all(format!("{it}\n").as_bytes()))
            });
            let (stderr, folder) = (process.output.clone(), policy.shown_folder().into());
            let process = Box::pin(async move {
                let _held_until_it_ends = settings_guard;
                process.finish(None, &CancellationToken::new()).await
            });
            Ok(Self { incoming, outgoing, process, exit: None, stderr, last_id: 0, config, folder })
        };
        let started = tokio::task::spawn_blocking(start).await.unwrap_or_else(|error| Err(error.to_string()));
        started.map_err(AgentError::Failed)
    }

    /// It may be dropped at any await without losing a message.
    pub async fn next(&mut self) -> AgentResult<Message> {
        loop {
            tokio::select! {
                message = self.incoming.recv() => match message {
                    Some(message) => return message,
                    None => break,
                },
                exit = &mut self.process, if self.exit.is_none() => self.exit = Some(exit),
            }
        }
        if self.exit.is_none() {
            self.exit = tokio::time::timeout(EXIT_TIMEOUT, &mut self.process).await.ok();
        }
        let ending = self.exit.map_or("it closed its output".into(), |exit| format!("its process ended ({exit})"));
        let text = ending + &self.last_words();
        Err(match self.exit {
            None | Some(ProcessExit::Exited(_)) => AgentError::Exited(text),
            Some(_) => AgentError::Failed(text),
        })
    }

    /// The end of its standard error, to go after an error.
    pub fn last_words(&self) -> String {
        match self.stderr.tail(STDERR_BYTES).trim() {
            "" => String::new(),
            tail => format!(": {tail}"),
        }
    }

    /// Returns the id that its response will have.
    pub fn request(&mut self, method: &str, params: Value) -> AgentResult<u64> {
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}))?;
        Ok(self.last_id)
    }

    pub fn notify(&self, method: &str, params: Value) -> AgentResult {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    pub fn respond(&self, id: &Value, result: Value) -> AgentResult {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result}))
    }

    pub fn refuse_method(&self, id: &Value) -> AgentResult {
        let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
        self.send(json!({"jsonrpc": "2.0", "id": id, "error": error}))
    }

    fn send(&self, message: Value) -> AgentResult {
        match self.outgoing.try_send(message) {
            Err(TrySendError::Full(_)) => Err(AgentError::Failed(format!("it has left {MAX_UNREAD} messages unread"))),
            // If it has gone, reading says why.
            Ok(()) | Err(TrySendError::Disconnected(_)) => Ok(()),
        }
    }
}

fn read_messages(stdout: PipeReader, sender: &mpsc::Sender<AgentResult<Message>>) -> Result<(), String> {
    let (mut reader, mut total, mut noise) = (BufReader::new(stdout), 0, 0);
    loop {
        let mut line = Vec::new();
        let length = (&mut reader).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).unwrap_or(0);
        total += length;
        if length == 0 {
            return Ok(());
        } else if length as u64 > MAX_LINE_BYTES {
            return Err(format!("it wrote a line of more than {} MiB", MAX_LINE_BYTES >> 20));
        } else if total > MAX_OUTPUT_BYTES {
            return Err(format!("it wrote more than {} MiB", MAX_OUTPUT_BYTES >> 20));
        }
        let message = match parse(&line) {
            Some(message) => message,
            None => {
                noise += length;
                if noise > MAX_NOISE_BYTES {
                    return Err(format!("it wrote more than {} MiB that is not the protocol", MAX_NOISE_BYTES >> 20));
                } else if noise > length {
                    continue;
                }
                Message::Noise(String::from_utf8_lossy(&line).into())
            }
        };
        if sender.blocking_send(Ok(message)).is_err() {
            return Ok(());
        }
    }
}

fn parse(line: &[u8]) -> Option<Message> {
    let Envelope { id, method, params, result, error } = serde_json::from_slice(&repair_bytes(line)).ok()?;
    Some(match (id, method, error) {
        (Some(id), Some(method), _) => Message::Request { id, method, params },
        (None, Some(method), _) => Message::Notification { method, params },
        (Some(id), None, None) => Message::Response { id, result: Ok(result) },
        (Some(id), None, Some(error)) => {
            let mut text = error["message"].as_str().unwrap_or("an error").to_owned();
            if !error["data"].is_null() {
                text += &format!(" {}", error["data"]);
            }
            let text = summary_line(&text, 4000);
            let error =
                if error["code"] == AUTH_REQUIRED { AgentError::NotLoggedIn(text) } else { AgentError::Failed(text) };
            Message::Response { id, result: Err(error) }
        }
        (None, None, _) => return None,
    })
}

//! Opens an external agent's session, or loads an earlier one, and puts it in its asking mode.
//!
//! The messages here and in the rest of this folder follow version 1 in `agent-client-protocol-schema` 1.20.0.

use std::time::Duration;

use serde_json::{Value, json};

use super::connection::{AgentError, AgentResult, Connection, Message};
use crate::config::ToolSource;

const PROTOCOL_VERSION: u64 = 1;
/// For each answer before the first prompt.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

pub struct AgentInfo {
    /// With its version.
    pub name: String,
    pub loads_sessions: bool,
    pub takes_http_servers: bool,
    pub reports_login: bool,
}

pub struct OpenedSession {
    pub id: String,
    /// It remembers its earlier turns.
    pub is_loaded: bool,
    /// Why an earlier session could not be loaded.
    pub load_error: Option<AgentError>,
}

impl Connection {
    /// The mode in which the agent asks for permission, if it must be told.
    pub fn asking_mode(&self) -> Option<&str> {
        self.config.mode.as_deref().or(self.config.preset_settings().mode)
    }

    pub async fn initialize(&mut self) -> AgentResult<AgentInfo> {
        let client = json!({"name": "flightdeck", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client});
        let answer = self.call("initialize", params).await?;
        if answer["protocolVersion"] != PROTOCOL_VERSION {
            let version = &answer["protocolVersion"];
            return Err(AgentError::Failed(format!("it speaks protocol version {version}, not {PROTOCOL_VERSION}")));
        }
        let (info, capabilities) = (&answer["agentInfo"], &answer["agentCapabilities"]);
        let name = info["name"].as_str().unwrap_or("an agent with no name");
        Ok(AgentInfo {
            name: format!("{name} {}", info["version"].as_str().unwrap_or("(no version)")),
            loads_sessions: capabilities["loadSession"] == true,
            takes_http_servers: capabilities["mcpCapabilities"]["http"] == true,
            reports_login: capabilities["auth"]["status"].is_object(),
        })
    }

    /// Some agents open a session without a login, and fail only at the first prompt.
    pub async fn is_logged_out(&mut self) -> bool {
        self.call("auth/status", json!({})).await.is_ok_and(|status| status["state"] == "unauthenticated")
    }

    /// `servers` are the MCP servers that the agent is given.
    pub async fn open_session(&mut self, servers: &[&Value], earlier: Option<&str>) -> AgentResult<OpenedSession> {
        let mut params = json!({"cwd": self.folder.to_string_lossy(), "mcpServers": servers});
        if self.config.tools == ToolSource::Flightdeck {
            params["_meta"] = json!({"claudeCode": {"options": {"tools": [], "strictMcpConfig": true}}});
        }
        let mut load_error = None;
        if let Some(id) = earlier {
            let mut params = params.clone();
            params["sessionId"] = id.into();
            match self.call("session/load", params).await {
                Ok(answer) => {
                    self.set_asking_mode(id, &answer).await?;
                    return Ok(OpenedSession { id: id.into(), is_loaded: true, load_error });
                }
                Err(error) => load_error = Some(error),
            }
        }
        let answer = self.call("session/new", params).await?;
        let id = answer["sessionId"].as_str().ok_or(AgentError::Failed("its session has no id".into()))?;
        self.set_asking_mode(id, &answer).await?;
        Ok(OpenedSession { id: id.into(), is_loaded: false, load_error })
    }

    async fn set_asking_mode(&mut self, id: &str, session: &Value) -> AgentResult {
        if let Some(mode) = self.asking_mode().filter(|mode| session["modes"]["currentModeId"] != *mode) {
            let mode = mode.to_owned();
            let set = self.call("session/set_mode", json!({"sessionId": id, "modeId": mode})).await;
            set.map_err(|error| AgentError::Failed(format!("its asking mode `{mode}` cannot be set: {error}")))?;
        }
        Ok(())
    }

    /// Skips all else that comes meanwhile, such as the history that a loaded session replays.
    async fn call(&mut self, method: &str, params: Value) -> AgentResult<Value> {
        let sent = self.request(method, params)?;
        let answer = async {
            loop {
                match self.next().await? {
                    Message::Response { id, result } if id == sent => return result,
                    Message::Request { id, .. } => self.refuse_method(&id)?,
                    Message::Response { .. } | Message::Notification { .. } | Message::Noise(_) => {}
                }
            }
        };
        tokio::time::timeout(ANSWER_TIMEOUT, answer).await.unwrap_or_else(|_| {
            let seconds = ANSWER_TIMEOUT.as_secs();
            Err(AgentError::Failed(format!("it did not answer `{method}` in {seconds} s{}", self.last_words())))
        })
    }
}

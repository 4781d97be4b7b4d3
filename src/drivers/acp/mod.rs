//! Drives an external agent: a program with its own model and tools, which speaks the Agent Client Protocol.
//!
//! To the engine it is a model, whose steps are replies with calls. Its process lives as long as its driver does.

mod connection;
mod gateway;
mod handshake;
mod permissions;
mod prompt;
mod session;
mod tool_call;

use std::{collections::HashMap, convert::Infallible, path::PathBuf, sync::Arc};

use connection::{AgentError, AgentResult, Connection};
use gateway::TaskGateway;
pub use gateway::{BRIDGE_ARGUMENT, serve_bridge};
use handshake::OpenedSession;
use serde::{Deserialize, Serialize};
use session::Session;
use tokio::sync::mpsc;
pub use tool_call::call_names;

use super::{CallEvent, Driver, DriverCall, DriverChannel, DriverFuture, DriverServices, DriverStart, TaskView};
use crate::{
    config::{Agent, ExternalAgentConfig, ToolSource},
    gate::search_rules_of,
    protocol::{driver::*, *},
    secrets::Secrets,
    state::Call,
    workspace::{SearchRules, Workspace},
};

/// How often a task's agent is started again after its process has ended.
const MAX_RESTARTS: u32 = 2;

pub struct AcpDriver {
    services: DriverServices,
    tasks: HashMap<TaskId, StartedTask>,
}

struct StartedTask {
    notices: mpsc::UnboundedSender<CallNotice>,
    restarts: u32,
}

/// What has become of a call that the agent waits for.
enum CallNotice {
    Allowed { wire_id: String, call: CallId },
    Ended { wire_id: String, text: String, failed: bool },
}

/// Journalled with each reply, where a model's provider would keep data of its own.
#[derive(Serialize, Deserialize)]
struct SavedSession {
    acp_session: String,
    /// The total that the agent last reported.
    cost: f64,
}

/// What outlives the agent's process and session while one task is driven.
struct AgentTask {
    channel: DriverChannel,
    notices: mpsc::UnboundedReceiver<CallNotice>,
    config: ExternalAgentConfig,
    instructions: Text,
    tools: Arc<[ToolSpec]>,
    currency: String,
    workspace: Workspace,
    copy_folder: PathBuf,
    rules: Option<Box<SearchRules>>,
    services: DriverServices,
}

impl AcpDriver {
    pub fn new(services: DriverServices) -> Self {
        Self { services, tasks: HashMap::new() }
    }

    fn notify(&self, task: TaskId, notice: CallNotice) {
        if let Some(task) = self.tasks.get(&task) {
            _ = task.notices.send(notice);
        }
    }
}

impl Driver for AcpDriver {
    fn start(&mut self, start: DriverStart) -> Result<DriverFuture, String> {
        let DriverStart { channel, view, agent, executor, .. } = start;
        let (id, snapshot) = (view.task.id, view.task.prompt.as_ref().ok_or("its prompt was not prepared")?);
        let tools: Vec<ToolSpec> = serde_json::from_value(view.json(&snapshot.tools)?).map_err(|it| it.to_string())?;
        let (sender, notices) = mpsc::unbounded_channel();
        let mut task = AgentTask {
            channel,
            notices,
            config: agent.acp.clone().ok_or("it has no `acp` settings")?,
            instructions: view.text(&snapshot.prompt)?,
            tools: tools.into(),
            currency: if view.cluster.uses_dollars() { "USD".into() } else { view.cluster.currency.clone() },
            workspace: executor.workspace.clone().ok_or("the workspace cannot be opened")?,
            copy_folder: executor.copies.folder_of(id),
            rules: search_rules_of(view.cluster, view.state, id),
            services: self.services.clone(),
        };
        let restarts = self.tasks.get(&id).map_or(0, |earlier| earlier.restarts + 1);
        self.tasks.insert(id, StartedTask { notices: sender, restarts });
        let (name, saved) = (agent.name.clone(), saved_session(view));
        Ok(Box::pin(async move {
            // The private copy is there by the first step.
            let first = task.channel.report(DriverReport::Ready).await;
            let DriverInstruction::Step { step, turns, .. } = first else { return };
            let Err(mut error) = task.drive(saved, step, &turns).await;
            if let AgentError::BadSession(_) = error {
                task.warn_of_summary(&error);
                let Err(later) = task.drive(None, step, &turns).await;
                error = later;
            }
            let may_restart = matches!(error, AgentError::Exited(_)) && restarts < MAX_RESTARTS;
            let error = format!("external agent {name}: {error}");
            task.channel.report(DriverReport::Lost { error, may_restart }).await;
        }))
    }

    fn cancel(&mut self, view: TaskView, _: Option<&Arc<Agent>>) {
        self.tasks.remove(&view.task.id);
    }

    fn execute(&mut self, _: TaskView, _: &Agent, DriverCall { call, .. }: DriverCall) {
        self.notify(call.task, CallNotice::Allowed { wire_id: call.wire_id.to_string(), call: call.id });
    }

    fn on_call_ended(&mut self, view: TaskView, call: &Call) {
        if let Some(output) = call.output.as_ref().filter(|_| call.external != Some(ExternalCall::Observed)) {
            let text = view.text(&output.text).map_or_else(|error| error, |text| text.to_string());
            let (wire_id, failed) = (call.wire_id.to_string(), !call.succeeded());
            self.notify(call.task, CallNotice::Ended { wire_id, text, failed });
        }
    }
}

/// The session that holds exactly the task's history, if there is one. After a rewind or a reassignment there is none.
fn saved_session(view: TaskView) -> Option<SavedSession> {
    let task = view.task;
    if task.steps.len() == task.kept_steps() && !view.state.is_follow_up(task) {
        return None;
    }
    let (number, reply) =
        task.steps.iter().enumerate().rev().find_map(|(at, step)| Some((at, step.reply.as_ref()?)))?;
    let author = view.state.attempts(task.id).find(|attempt| attempt.kept_steps() <= number)?;
    if author.agent != task.agent {
        return None;
    }
    serde_json::from_value(view.json(reply.extra.as_ref()?).ok()?).ok()
}

impl AgentTask {
    async fn drive(&mut self, saved: Option<SavedSession>, step: u32, turns: &[Turn]) -> AgentResult<Infallible> {
        // An agent that cannot even start would fail in the same way again.
        let started = self.start_agent(saved.as_ref()).await;
        let (connection, gateway, opened) = started.map_err(|error| AgentError::Failed(error.to_string()))?;
        if let Some(error) = opened.load_error {
            self.warn_of_summary(&error);
        }
        let (first_prompt, cost) = match saved.filter(|_| opened.is_loaded) {
            Some(saved) => (prompt::for_loaded_session(turns), saved.cost),
            None => {
                let instructions = format!("{}{}", self.instructions, self.config.preset_settings().instructions);
                (prompt::for_new_session(&instructions, turns), 0.0)
            }
        };
        let mut session = Session::new(self, connection, SavedSession { acp_session: opened.id, cost }, step);
        session.is_untried = opened.is_loaded;
        session.run(first_prompt, gateway).await
    }

    async fn start_agent(&self, saved: Option<&SavedSession>) -> AgentResult<(Connection, TaskGateway, OpenedSession)> {
        let copy = self.workspace.for_call(Some(&self.copy_folder)).await.map_err(AgentError::Failed)?;
        let secrets = self.services.secrets.clone();
        let mut connection = Connection::start(self.config.clone(), copy, self.rules.clone(), secrets).await?;
        let info = connection.initialize().await?;
        let gateway = TaskGateway::open(self.tools.clone(), info.takes_http_servers).await;
        let gateway = gateway.map_err(|error| AgentError::Failed(format!("its gateway cannot be opened: {error}")))?;
        let earlier = saved.filter(|_| info.loads_sessions).map(|saved| saved.acp_session.as_str());
        let opened = connection.open_session(&[&gateway.entry], earlier).await?;
        Ok((connection, gateway, opened))
    }

    fn warn_of_summary(&self, error: &AgentError) {
        self.warn(format!("The agent's session cannot be loaded, so it starts from a summary: {error}"));
    }

    fn warn(&self, text: String) {
        (self.services.events)(CallEvent::Warning { task: self.channel.task, text });
    }
}

/// Starts the agent, opens a session and sends no prompt. It can only read `workspace`. Returns what it found.
pub async fn probe(agent: &Agent, workspace: Workspace, secrets: Secrets) -> Result<String, String> {
    let config = agent.acp.as_ref().ok_or("it has no `acp` settings")?;
    let mut connection =
        Connection::start(config.clone(), workspace, None, secrets).await.map_err(|it| it.to_string())?;
    let info = connection.initialize().await.map_err(|error| error.to_string())?;
    let name = summary_line(&info.name, 200);
    connection.open_session(&[], None).await.map_err(|error| format!("{name}: {error}"))?;
    if info.reports_login && connection.is_logged_out().await {
        return Err(format!("{name}: {}", AgentError::NotLoggedIn("it says so".into())));
    }
    let (gated, observed) = match (config.tools, config.preset.map(|preset| preset.settings())) {
        (ToolSource::Flightdeck, _) => ("every call", "nothing"),
        (ToolSource::Own, Some(preset)) => (preset.gated, preset.observed),
        (ToolSource::Own, None) => ("what it asks permission for", "whatever else it reports"),
    };
    let restart = if info.loads_sessions { "loads its session" } else { "starts from a summary" };
    Ok(format!(
        "{name}; it opens a session, so it is logged in or needs no login; after a crash it {restart}; \
         gated: {gated}; only observed: {observed}"
    ))
}

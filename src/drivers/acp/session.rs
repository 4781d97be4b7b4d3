//! Runs an external agent's turns as a task's steps.
//!
//! A step is what the agent says up to its next call, so one turn spans many steps. The engine begins a step when all
//! the calls of the last one have ended. A call that comes before then joins that last step.

use std::{collections::HashMap, convert::Infallible};

use futures_util::{StreamExt, future::BoxFuture, stream::FuturesOrdered};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{
    AgentTask, SavedSession,
    connection::{AgentError, AgentResult, Connection, Message},
    gateway::{GatewayCall, TaskGateway},
    prompt,
    tool_call::ToolCall,
};
use crate::protocol::{driver::*, *};

const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 10_000;

pub struct Session<'a> {
    pub(super) task: &'a mut AgentTask,
    pub(super) connection: Connection,
    saved: SavedSession,
    /// The engine's answers to our reports, oldest first. Each report takes the place of the one before.
    instructions: FuturesOrdered<BoxFuture<'static, DriverInstruction>>,
    /// The step that waits for a reply.
    open_step: Option<u32>,
    pub(super) turn: TurnStage,
    /// What the agent has said and used since its last reply.
    reply: Reply,
    /// The last text of this turn that has gone into a reply.
    last_text: String,
    unshown: String,
    /// What a further prompt would tell the agent: its last step, and any messages.
    unsent: Vec<Turn>,
    /// It is owed a message, or the result of a call that it stopped waiting for.
    pub(super) needs_prompt: bool,
    /// It has done and said nothing since a request was refused.
    pub(super) was_refused: bool,
    /// By the agent's id.
    pub(super) tool_calls: HashMap<String, ToolCall>,
    /// By wire id, the calls that the engine has and the agent waits for.
    pub(super) waiting: HashMap<String, Waiter>,
    call_count: usize,
    /// The session was loaded, and nothing has been reported from it yet.
    pub is_untried: bool,
}

#[derive(PartialEq)]
pub enum TurnStage {
    /// The engine has its answer.
    Idle,
    /// With the id of the prompt's request.
    Running(u64),
    Canceling(u64),
    /// With its stop reason.
    Ended(String),
}

pub enum Waiter {
    Permission { request: Value, tool_call: String, options: Value },
    Gateway(oneshot::Sender<(String, bool)>),
}

impl<'a> Session<'a> {
    pub(super) fn new(task: &'a mut AgentTask, connection: Connection, saved: SavedSession, step: u32) -> Self {
        Self {
            task,
            connection,
            saved,
            instructions: FuturesOrdered::new(),
            open_step: Some(step),
            turn: TurnStage::Idle,
            reply: Reply::default(),
            last_text: String::new(),
            unshown: String::new(),
            unsent: Vec::new(),
            needs_prompt: false,
            was_refused: false,
            tool_calls: HashMap::new(),
            waiting: HashMap::new(),
            call_count: 0,
            is_untried: false,
        }
    }

    /// Returns only when the agent cannot go on. The engine drops it when the task ends.
    pub async fn run(mut self, first_prompt: Vec<String>, mut gateway: TaskGateway) -> AgentResult<Infallible> {
        self.send_prompt(first_prompt)?;
        loop {
            tokio::select! {
                biased;
                Some(notice) = self.task.notices.recv() => self.on_notice(notice)?,
                Some(instruction) = self.instructions.next() => self.on_instruction(instruction),
                message = self.connection.next() => self.on_message(message?)?,
                Some(call) = gateway.calls.recv() => self.on_gateway_call(call)?,
            }
            self.advance()?;
        }
    }

    fn on_instruction(&mut self, instruction: DriverInstruction) {
        let DriverInstruction::Step { step, turns, .. } = instruction else { return };
        if !self.needs_prompt && !self.was_refused {
            self.unsent.clear();
        }
        self.needs_prompt |= turns.iter().any(|turn| matches!(turn, Turn::User(_)));
        self.unsent.extend(turns);
        // If we have reported a call since, the engine takes that for this step's reply.
        if self.instructions.is_empty() {
            self.open_step = Some(step);
        }
    }

    /// Does what has to wait for an open step.
    fn advance(&mut self) -> AgentResult {
        let Some(step) = self.open_step else { return Ok(()) };
        if !self.unshown.is_empty() {
            let text = self.task.services.secrets.take_redacted(&mut self.unshown);
            _ = self.task.services.live_updates.send(LiveUpdate::Delta { task: self.task.channel.task, step, text });
        }
        let has_given_up = self.was_refused && self.task.config.preset_settings().stops_when_refused;
        match &self.turn {
            // The protocol has no way to add a message to a turn.
            TurnStage::Running(id) if self.needs_prompt => {
                self.turn = TurnStage::Canceling(*id);
                self.connection.notify("session/cancel", json!({"sessionId": self.saved.acp_session}))
            }
            TurnStage::Running(_) | TurnStage::Canceling(_) => Ok(()),
            TurnStage::Ended(reason) if !self.needs_prompt && !has_given_up => self.answer(&reason.clone()),
            TurnStage::Ended(_) | TurnStage::Idle => {
                if !self.reply.text.is_empty() {
                    self.reply.text += "\n\n";
                }
                let turns = std::mem::take(&mut self.unsent);
                self.send_prompt(prompt::for_next_turn(&turns))
            }
        }
    }

    fn send_prompt(&mut self, texts: Vec<String>) -> AgentResult {
        let blocks: Vec<Value> = texts.iter().map(|text| json!({"type": "text", "text": text})).collect();
        let params = json!({"sessionId": self.saved.acp_session, "prompt": blocks});
        self.turn = TurnStage::Running(self.connection.request("session/prompt", params)?);
        (self.needs_prompt, self.was_refused) = (false, false);
        self.last_text.clear();
        Ok(())
    }

    fn answer(&mut self, stop_reason: &str) -> AgentResult {
        let is_finished = stop_reason == "end_turn" || (stop_reason == "cancelled" && self.was_refused);
        if !is_finished && stop_reason != "max_tokens" {
            return Err(AgentError::Failed(format!("it stopped without finishing its turn ({stop_reason})")));
        }
        let mut reply = self.take_reply();
        if reply.text.trim().is_empty() {
            let gave_up = "It ended its turn when a call was refused, without a result.";
            reply.text = if self.was_refused { gave_up.into() } else { self.last_text.clone() };
        }
        reply.cut_off = !is_finished;
        (self.turn, self.was_refused) = (TurnStage::Idle, false);
        self.report(DriverReport::Replied(reply));
        Ok(())
    }

    fn take_reply(&mut self) -> Reply {
        if self.open_step.take().is_none() {
            return Reply::default();
        }
        self.unshown.clear();
        if !self.reply.text.trim().is_empty() {
            self.last_text.clone_from(&self.reply.text);
        }
        Reply { extra: Some(json!(self.saved).to_string()), ..std::mem::take(&mut self.reply) }
    }

    fn report(&mut self, report: DriverReport) {
        self.is_untried = false;
        self.instructions.push_back(Box::pin(self.task.channel.report(report)));
    }

    /// Gives the engine a call, and returns its wire id.
    pub(super) fn report_call(&mut self, tool: String, arguments: &Value, origin: CallOrigin) -> AgentResult<String> {
        self.call_count += 1;
        if self.call_count > MAX_CALLS {
            return Err(AgentError::Failed(format!("it has made more than {MAX_CALLS} calls")));
        }
        let wire_id = format!("call_{}", uuid::Uuid::new_v4().simple());
        let call = ProposedCall { wire_id: wire_id.clone(), tool, arguments: arguments.to_string() };
        let reply = self.take_reply();
        self.report(DriverReport::Called(Box::new(AgentCall { reply, call, origin })));
        Ok(wire_id)
    }

    pub(super) fn is_in_turn(&self) -> bool {
        matches!(self.turn, TurnStage::Running(_) | TurnStage::Canceling(_))
    }

    fn on_gateway_call(&mut self, GatewayCall { tool, arguments, responder }: GatewayCall) -> AgentResult {
        if self.is_in_turn() {
            self.was_refused = false;
            let wire_id = self.report_call(tool, &arguments, CallOrigin::Gateway)?;
            self.waiting.insert(wire_id, Waiter::Gateway(responder));
        }
        Ok(())
    }

    fn on_message(&mut self, message: Message) -> AgentResult {
        match message {
            Message::Request { id, method, params } if method == "session/request_permission" => {
                self.on_permission_request(id, params)
            }
            Message::Request { id, .. } => self.connection.refuse_method(&id),
            Message::Notification { method, mut params } if method == "session/update" && self.is_in_turn() => {
                self.on_update(params.get_mut("update").map(Value::take).unwrap_or_default())
            }
            Message::Response { id, result } => match self.turn {
                TurnStage::Running(prompt) if id == prompt => match result {
                    Err(AgentError::Failed(error)) if self.is_untried => Err(AgentError::BadSession(error)),
                    result => self.on_turn_ended(&result?),
                },
                // Some agents answer a canceled prompt with an error.
                TurnStage::Canceling(prompt) if id == prompt => self.on_turn_ended(&result.unwrap_or_default()),
                _ => Ok(()),
            },
            Message::Noise(line) => {
                let line = summary_line(&self.task.services.secrets.redact(&line), 200);
                self.task
                    .warn(format!("The agent's output has lines that are not messages, which are skipped: {line}"));
                Ok(())
            }
            Message::Notification { .. } => Ok(()),
        }
    }

    fn on_update(&mut self, update: Value) -> AgentResult {
        let text = update["content"]["text"].as_str().unwrap_or_default();
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                self.was_refused &= text.trim().is_empty();
                self.reply.text += text;
            }
            "agent_thought_chunk" => *self.reply.reasoning.get_or_insert_default() += text,
            "tool_call" | "tool_call_update" => return self.on_tool_update(update),
            "plan" => return self.on_plan(&update["entries"]),
            "usage_update" => self.on_cost(&update["cost"]),
            // Plan mode allows less than the asking mode does.
            "current_mode_update" if update["currentModeId"] != "plan" => {
                if let Some(mode) = self.connection.asking_mode().filter(|mode| update["currentModeId"] != *mode) {
                    let params = json!({"sessionId": self.saved.acp_session, "modeId": mode});
                    self.connection.request("session/set_mode", params)?;
                }
            }
            _ => return Ok(()),
        }
        if self.task.services.live_updates.receiver_count() > 0 {
            self.unshown += text;
        }
        if self.reply.text.len() + self.reply.reasoning.as_ref().map_or(0, String::len) > MAX_TEXT_BYTES {
            return Err(AgentError::Failed(format!("it wrote more than {} MiB in one step", MAX_TEXT_BYTES >> 20)));
        }
        Ok(())
    }

    fn on_plan(&mut self, entries: &Value) -> AgentResult {
        let mut todos = Vec::new();
        for entry in entries.as_array().into_iter().flatten() {
            let status = match entry["status"].as_str() {
                Some("completed") => TodoStatus::Done,
                Some("in_progress") => TodoStatus::Doing,
                _ => TodoStatus::Pending,
            };
            todos.push(Todo { text: entry["content"].as_str().unwrap_or_default().into(), status });
        }
        self.report_call("write_todos".into(), &json!({"todos": todos}), CallOrigin::Gateway).map(drop)
    }

    /// The amount is the session's total. Some agents count from zero again in a new process.
    fn on_cost(&mut self, cost: &Value) {
        let Some(total) = cost["amount"].as_f64().filter(|total| *total > 0.0) else { return };
        let earlier = std::mem::replace(&mut self.saved.cost, total);
        let (unit, currency) = (cost["currency"].as_str().unwrap_or_default(), &self.task.currency);
        if unit.eq_ignore_ascii_case(currency) {
            self.reply.usage.cost += if total < earlier { total } else { total - earlier };
        } else if earlier == 0.0 {
            self.task
                .warn(format!("The agent's cost is not counted: it is in {}, not {currency}.", summary_line(unit, 20)));
        }
    }

    fn on_turn_ended(&mut self, response: &Value) -> AgentResult {
        let count = |name: &str| response["usage"][name].as_u64().unwrap_or(0);
        let (output, cached) = (count("outputTokens"), count("cachedReadTokens"));
        // Agents differ on whether `inputTokens` includes the cached ones.
        let input = count("totalTokens").saturating_sub(output).max(count("inputTokens"));
        self.reply.usage += Usage { input, output, cached, cost: 0.0 };
        self.turn = TurnStage::Ended(summary_line(response["stopReason"].as_str().unwrap_or("no reason"), 40));
        self.close_calls()
    }
}

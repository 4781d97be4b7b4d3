//! The model loop: send the conversation, report the reply, add the turns that come back.

use std::sync::Arc;

use tokio::sync::broadcast;

use super::{Driver, DriverChannel, DriverFuture, DriverServices, DriverStart};
use crate::{
    config::Agent,
    model::{Conversation, ModelError, ModelErrorKind, ModelProgress, Models, RequestPrefix, fit_images},
    protocol::{LiveUpdate, Reply, Text, ToolSpec, Turn, Usage, driver::*},
    secrets::Secrets,
};

const SUMMARISE: &str = include_str!("../../assets/prompts/summarise.md");

/// The start of the task's own requests, and of those for a summary.
#[derive(Clone)]
pub struct RequestPrefixes {
    work: Arc<RequestPrefix>,
    summary: Arc<RequestPrefix>,
}

impl RequestPrefixes {
    pub fn new(models: &Models, agent: &Agent, model: &str, prompt: &str, tools: &[ToolSpec]) -> Result<Self, String> {
        let work = models.prepare(Some(agent), model, prompt, tools).map_err(|error| error.message)?;
        Ok(Self { work, summary: models.prepare(None, model, SUMMARISE.trim(), &[]).map_err(|error| error.message)? })
    }
}

pub struct ModelDriver(pub DriverServices);

impl Driver for ModelDriver {
    fn start(&mut self, start: DriverStart) -> Result<DriverFuture, String> {
        let prefixes = start.prefixes.ok_or("its prompt was not prepared")?;
        Ok(Box::pin(drive(start.channel, prefixes, self.0.live_updates.clone(), self.0.secrets.clone())))
    }
}

/// What it awaits only during a step is boxed, so that a task which waits for something else takes little memory.
pub async fn drive(
    mut channel: DriverChannel,
    prefixes: RequestPrefixes,
    live_updates: broadcast::Sender<LiveUpdate>,
    secrets: Secrets,
) {
    let mut conversation = Conversation::new(prefixes.work);
    let mut report = DriverReport::Ready;
    loop {
        report = match channel.report(report).await {
            DriverInstruction::Step { step, turns, reset } => {
                if reset {
                    conversation.clear();
                }
                for turn in turns {
                    let turn = if conversation.takes_images() { Box::pin(fit_images(turn)).await } else { turn };
                    conversation.push(turn);
                }
                match Box::pin(ask(&mut conversation, &mut channel, step, &live_updates, &secrets)).await {
                    Ok(reply) => DriverReport::Replied(reply),
                    Err(ModelError { kind, class, message: error }) => match kind {
                        ModelErrorKind::Overflow => DriverReport::Overflowed { error },
                        ModelErrorKind::Outage => DriverReport::ProviderDown { error, transient: class.transient },
                        ModelErrorKind::Failed => DriverReport::Failed { error, class: Some(class) },
                    },
                }
            }
            DriverInstruction::Summarise { text } => Box::pin(summarise(&prefixes.summary, text)).await,
            DriverInstruction::Results(_) | DriverInstruction::Acknowledged | DriverInstruction::Stop => return,
        };
    }
}

async fn summarise(prefix: &Arc<RequestPrefix>, text: Text) -> DriverReport {
    let mut request = Conversation::new(prefix.clone());
    request.push(Turn::User(text));
    let (summary, usage) = match request.ask(&mut |_| {}).await {
        Ok(reply) if reply.text.trim().is_empty() => (Err("its reply had no text".into()), reply.usage),
        Ok(reply) => (Ok(reply.text), reply.usage),
        Err(error) => (Err(error.message), Usage::default()),
    };
    DriverReport::Summarised { summary, usage }
}

async fn ask(
    conversation: &mut Conversation,
    channel: &mut DriverChannel,
    step: u32,
    live_updates: &broadcast::Sender<LiveUpdate>,
    secrets: &Secrets,
) -> Result<Reply, ModelError> {
    let mut unshown = String::new();
    let mut progress = |progress: ModelProgress| match progress {
        ModelProgress::Text(piece) if live_updates.receiver_count() > 0 => {
            unshown += piece;
            let text = secrets.take_redacted(&mut unshown);
            let _ = live_updates.send(LiveUpdate::Delta { task: channel.task, step, text });
        }
        ModelProgress::Text(_) => {}
        ModelProgress::Retrying { error, wait } => {
            unshown.clear();
            drop(channel.report(DriverReport::Retrying { error: error.into(), wait_ms: wait.as_millis() as u64 }));
        }
    };
    conversation.ask(&mut progress).await
}

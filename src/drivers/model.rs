//! The model loop: send the conversation, report the reply, add the turns that come back.

use std::sync::Arc;

use tokio::sync::broadcast;

use super::Link;
use crate::{
    config::Agent,
    model::{Conversation, ErrorKind, ModelError, Models, Preamble, Progress},
    protocol::{Reply, Signal, ToolSpec, Turn, Usage, driver::*},
    secrets::Secrets,
};

const SUMMARISE: &str = include_str!("../../assets/prompts/summarise.md");

/// The start of the task's own requests, and of those for a summary.
#[derive(Clone)]
pub struct Preambles {
    work: Arc<Preamble>,
    summary: Arc<Preamble>,
}

impl Preambles {
    pub fn new(models: &Models, agent: &Agent, model: &str, prompt: &str, tools: &[ToolSpec]) -> Result<Self, String> {
        let work = models.prepare_for(agent, model, prompt, tools).map_err(|error| error.message)?;
        Ok(Self { work, summary: models.prepare(model, SUMMARISE.trim(), &[]).map_err(|error| error.message)? })
    }
}

pub async fn drive(mut link: Link, preambles: Preambles, signals: broadcast::Sender<Signal>, secrets: Secrets) {
    let mut conversation = Conversation::new(preambles.work);
    let mut report = Report::Ready;
    loop {
        report = match link.report(report).await {
            Instruction::Step { step, turns, afresh } => {
                if afresh {
                    conversation.clear();
                }
                turns.into_iter().for_each(|turn| conversation.push(turn));
                match ask(&mut conversation, &mut link, step, &signals, &secrets).await {
                    Ok(reply) => Report::Replied(reply),
                    Err(ModelError { kind: ErrorKind::Overflow, message }) => Report::Overflowed { error: message },
                    Err(ModelError { kind: ErrorKind::Outage, message }) => Report::ModelOut { error: message },
                    Err(ModelError { kind: ErrorKind::Failed, message }) => Report::Failed { error: message },
                }
            }
            Instruction::Summarise { text } => {
                let mut aside = Conversation::new(preambles.summary.clone());
                aside.push(Turn::User(text));
                match aside.ask(&mut |_| {}).await {
                    Ok(Reply { text, usage, .. }) if !text.trim().is_empty() => {
                        Report::Summarised { summary: Ok(text), usage }
                    }
                    Ok(Reply { usage, .. }) => {
                        Report::Summarised { summary: Err("its reply had no text".into()), usage }
                    }
                    Err(error) => Report::Summarised { summary: Err(error.message), usage: Usage::default() },
                }
            }
            Instruction::Results(_) | Instruction::Noted | Instruction::Stop => return,
        };
    }
}

async fn ask(
    conversation: &mut Conversation,
    link: &mut Link,
    step: u32,
    signals: &broadcast::Sender<Signal>,
    secrets: &Secrets,
) -> Result<Reply, ModelError> {
    let mut unshown = String::new();
    let mut progress = |progress: Progress| match progress {
        Progress::Text(piece) if signals.receiver_count() > 0 => {
            unshown += piece;
            let _ = signals.send(Signal::Delta { task: link.task, step, text: secrets.release(&mut unshown) });
        }
        Progress::Text(_) => {}
        Progress::Retrying { error, wait } => {
            unshown.clear();
            drop(link.report(Report::Retrying { error: error.into(), wait_ms: wait.as_millis() as u64 }));
        }
    };
    conversation.ask(&mut progress).await
}

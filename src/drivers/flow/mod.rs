//! Runs a flow: each node starts as soon as those it needs have ended.
//!
//! It keeps nothing of its own. After a restart or a fork it asks for every node again, and the engine answers
//! those that have run from the journal.

mod graph;

use std::sync::Arc;

use graph::FlowRun;
use minijinja::{Value as Context, context, value::Serde};

use super::DriverChannel;
use crate::{
    config::Flow,
    protocol::{Text, driver::*},
};

/// With `takes_json`, templates see the input as data.
pub async fn drive(mut link: DriverChannel, flow: Arc<Flow>, input: Text, takes_json: bool) {
    let flow = match (!flow.agenda_agents.is_empty()).then(|| flow.for_agenda(&input)) {
        None => flow,
        Some(Ok(agenda)) => Arc::new(agenda),
        Some(Err(fault)) => return link.finish(Err(fault)).await,
    };
    let data = takes_json.then(|| crate::protocol::json::parse_keeping_digits(&input).ok()).flatten();
    let mut run = FlowRun::start(&flow, data.map_or_else(|| input.into(), |data| Serde(data).into()));
    while let Some(nodes) = run.next_calls().await {
        let DriverInstruction::Results(results) = link.report(DriverReport::Nodes(nodes)).await else { return };
        for result in results.iter() {
            run.record(result);
        }
    }
    let outcome = match run.outcome().await {
        Ok(result) => Ok(result),
        Err(failure) => {
            let compensations = run.compensations();
            if compensations.is_empty() {
                Err(failure)
            } else {
                let Some(Ok(undone) | Err(undone)) = super::sequence::compensate(&mut link, compensations).await else {
                    return;
                };
                Err(format!("{failure}\n{undone}"))
            }
        }
    };
    link.finish(outcome).await;
}

/// A call's result as templates see it.
pub fn result_context(ok: bool, text: &Text, structured: Option<&str>) -> Context {
    let json = crate::protocol::json::parse_keeping_digits(structured.unwrap_or(text));
    context! { ok, skipped => false, text => text.clone(), json => json.map_or(Context::UNDEFINED, |json| Serde(json).into()) }
}

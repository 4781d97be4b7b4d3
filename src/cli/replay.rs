//! `replay`: the console on an exported run. No engine starts; the file answers its queries, and commands are refused.

use std::path::Path;

use super::{CliExit, CliResult, recording::ExportedRun, signals::ShutdownSignals};
use crate::{
    a2a,
    client::{Client, ClientRequest},
    console,
    journal::search_events,
    protocol::*,
};

pub async fn execute(file: &Path) -> CliResult {
    let recording = ExportedRun::read(file)?;
    let ((client, mut port), mut signals, mut caught) =
        (Client::new("replay"), ShutdownSignals::catch()?, CliExit::Done);
    let serve = async {
        // Nothing new ever comes, so these are never answered.
        let mut followers = Vec::new();
        while let Some((request, responder)) = port.requests.recv().await {
            match request {
                ClientRequest::Query(Query::Follow { .. }) => followers.push(responder),
                request => _ = responder.send(answer(&recording, request)),
            }
        }
    };
    tokio::select! {
        ending = console::run(client, async { caught = signals.next().await }) => ending.map(drop)?,
        () = serve => {}
    }
    Ok(caught)
}

fn answer(recording: &ExportedRun, request: ClientRequest) -> Result<Answer, EngineError> {
    let ExportedRun { cluster, events, state, .. } = recording;
    let refused = || EngineError::Refused("This is a replay: it only shows what is in its file.".into());
    let up_to = |seq: Seq| events.partition_point(|event| event.seq <= seq);
    let (ClientRequest::Query(query), Some(run)) = (request, state.runs.values().next()) else { return Err(refused()) };
    Ok(match query {
        Query::Overview => Answer::Overview(Overview {
            seq: events.last().map_or(0, |event| event.seq),
            newest_run: Some(run.id),
            cluster: ClusterInfo { replay: true, ..cluster.clone() },
            ..Overview::default()
        }),
        Query::Runs { .. } => Answer::Runs(vec![state.run_summary(run)]),
        Query::Events { scope: EventScope::Cluster, .. } => Answer::Events(Vec::new()),
        Query::Events { after, .. } => Answer::Events(events[up_to(after)..].to_vec()),
        Query::Blob { hash, offset, limit } => Answer::Blob(Binary(recording.blob(hash, offset, limit)?)),
        Query::Search { text, within, before } => {
            let earlier = &events[..up_to(before.saturating_sub(1))];
            Answer::SearchPage(search_events(earlier, &text, within, |hash, most| recording.blob(hash, 0, most))?)
        }
        Query::A2aMessage { task, seq } => {
            let message = run.messages.iter().find(|it| (it.task, it.seq) == (task, seq)).ok_or_else(refused)?;
            let text = match &message.text {
                Payload::Inline(text) => text.to_string(),
                Payload::Blob(text) => String::from_utf8_lossy(&recording.blob(text.hash, 0, u64::MAX)?).into(),
            };
            Answer::A2aMessage(serde_json::json!(a2a::message(state, run.id, message, &text)))
        }
        _ => return Err(refused()),
    })
}

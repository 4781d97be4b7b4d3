//! `replay`: the console on an exported run. No engine starts; the file answers its queries, and commands are refused.

use std::path::Path;

use super::{Exit, Outcome, recording::Recording, signals::Signals};
use crate::{a2a, console, journal::search_among, protocol::*};

pub async fn execute(file: &Path) -> Outcome {
    let recording = Recording::read(file)?;
    let ((client, mut port), mut signals, mut caught) = (Client::new("replay"), Signals::catch()?, Exit::Done);
    let serve = async {
        // Nothing new ever comes, so these are never answered.
        let mut followers = Vec::new();
        while let Some((request, responder)) = port.requests.recv().await {
            match request {
                Request::Query(Query::Follow { .. }) => followers.push(responder),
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

fn answer(recording: &Recording, request: Request) -> Result<Answer, Refusal> {
    let Recording { cluster, events, state, .. } = recording;
    let refused = || Refusal::Refused("This is a replay: it only shows what is in its file.".into());
    let up_to = |seq: Seq| events.partition_point(|event| event.seq <= seq);
    let (Request::Query(query), Some(run)) = (request, state.runs.values().next()) else { return Err(refused()) };
    Ok(match query {
        Query::Overview => Answer::Overview(Overview {
            seq: events.last().map_or(0, |event| event.seq),
            newest_run: Some(run.id),
            cluster: ClusterInfo { replay: true, ..cluster.clone() },
            ..Overview::default()
        }),
        Query::Runs { .. } => Answer::Runs(vec![state.head(run)]),
        Query::Events { scope: Scope::Cluster, .. } => Answer::Events(Vec::new()),
        Query::Events { after, .. } => Answer::Events(events[up_to(after)..].to_vec()),
        Query::Blob { hash, offset, limit } => Answer::Blob(Binary(recording.blob(hash, offset, limit)?)),
        Query::Search { text, within, before } => {
            let earlier = &events[..up_to(before.saturating_sub(1))];
            Answer::Found(search_among(earlier, &text, within, |hash, most| recording.blob(hash, 0, most))?)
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

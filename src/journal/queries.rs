//! Answers the queries that need nothing but recorded history, for the engine and for clients that have no engine.

use super::JournalReader;
use crate::{
    client::{Client, ClientRequest},
    protocol::*,
};

impl JournalReader {
    /// Refuses a query that needs the engine's state or its cluster.
    pub fn answer(&self, query: Query) -> Result<Answer, EngineError> {
        Ok(match query {
            Query::Runs { before, limit } => Answer::Runs(self.runs(before, limit)?),
            Query::Events { scope, after, until } => Answer::Events(self.events(scope, after, until)?),
            Query::EventsByNumber { numbers } if numbers.len() > MAX_EVENTS_BY_NUMBER => {
                return Err(EngineError::Refused(format!("a query may ask for {MAX_EVENTS_BY_NUMBER} events at most")));
            }
            Query::EventsByNumber { numbers } => Answer::EventsByNumber(self.events_by_number(&numbers)?),
            Query::Outline { run, until } => Answer::Outline(self.outline(run, until)?),
            Query::StepEvents { run, tasks } => Answer::StepEvents(self.step_events(run, &tasks)?),
            Query::Blob { hash, offset, limit } => Answer::Blob(Binary(self.blob(hash, offset, limit)?)),
            Query::Search { text, within, before } => Answer::Search(self.search(&text, within, before)?),
            Query::Usage { period, groups } => {
                Answer::Usage(self.usage(period, &groups, &jiff::tz::TimeZone::system())?.into_iter().collect())
            }
            Query::EventCount { run } => Answer::EventCount(self.event_count(run)?),
            Query::A2aTasks { filter } => Answer::A2aTasks(self.a2a_tasks(&filter)?),
            _ => return Err(no_engine()),
        })
    }
}

pub(super) fn no_engine() -> EngineError {
    EngineError::Refused("This is a replay: it only shows what is in its file.".into())
}

/// Runs `work` with a client whose queries go to `answer`, and whose commands are refused.
pub async fn serve_queries<T>(
    answer: impl Fn(Query) -> Result<Answer, EngineError>,
    work: impl AsyncFnOnce(&Client) -> T,
) -> T {
    let (client, mut server) = Client::new("reader");
    let mut work = std::pin::pin!(work(&client));
    // No new event ever comes, so followers are left waiting.
    let mut followers = Vec::new();
    loop {
        let (request, responder) = tokio::select! {
            biased;
            Some(request) = server.requests.recv() => request,
            result = &mut work => return result,
        };
        match request {
            ClientRequest::Query(Query::Follow { .. }) => followers.push(responder),
            ClientRequest::Query(query) => drop(responder.send(answer(query))),
            ClientRequest::Submit(_) => drop(responder.send(Err(no_engine()))),
        }
    }
}

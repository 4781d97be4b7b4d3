//! Reads history straight from the journal, once the engine has said how far it goes.
//!
//! So a long listing or export takes none of a running engine's time, and a pager does not hold the state folder.

use super::{CliResult, EngineSession, GlobalArgs, SessionMode};
use crate::{
    client::Client,
    journal::{JournalReader, serve_queries},
    protocol::*,
};

pub struct JournalSnapshot {
    pub reader: JournalReader,
    pub overview: Overview,
    /// The run of the task that was named.
    pub run: Option<RunId>,
    pub engine_is_running: bool,
}

impl JournalSnapshot {
    pub async fn open(global: &GlobalArgs, task: Option<TaskId>) -> CliResult<Self> {
        let (run, overview, engine_is_running) = EngineSession::with(global, SessionMode::Read, async |session| {
            let run = match task {
                Some(task) => Some(session.client.run_of(task).await?),
                None => None,
            };
            Ok((run, session.client.overview().await?, !session.owns_engine()))
        })
        .await?;
        Ok(Self { reader: JournalReader::open(&global.state_folder()?.journal())?, overview, run, engine_is_running })
    }

    /// Gives `work` a client that reads from the journal.
    pub async fn with_client<T>(&self, work: impl AsyncFnOnce(&Client) -> T) -> T {
        serve_queries(|query| self.reader.answer(query), work).await
    }
}

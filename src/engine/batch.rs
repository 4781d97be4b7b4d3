//! Gives a line of a batch its one run: the one that the journal has for it, or else a new one.

use super::{Engine, Result};
use crate::protocol::*;

impl Engine {
    pub(super) fn run_of_line(&self, line: &BatchLine) -> Result<Option<RunId>> {
        let latest = self.journal.read(|reader| reader.run_of_line(line.batch, &line.id))?;
        Ok(latest.filter(|(_, digest)| *digest == line.digest).map(|(run, _)| run))
    }

    pub(super) fn run_line(
        &mut self,
        mut line: BatchLine,
        prompt: &str,
        agent: Option<String>,
    ) -> Result<CommandOutput> {
        line.id = self.secrets.redact(&line.id).into();
        let earlier = self.journal.read(|reader| reader.run_of_line(line.batch, &line.id))?;
        if let Some((run, _)) = earlier.filter(|(_, digest)| *digest == line.digest) {
            self.follow_workspace(run, line)?;
            return Ok(CommandOutput { task: Some(run), message: self.resume(Some(run))? });
        }
        let done = self.start_run(prompt, agent)?;
        self.record(done.task, EventKind::BatchLineAssigned { line: line.into() });
        let outdated = earlier.and_then(|(run, _)| self.state.runs.get(&run)).map(|run| run.root);
        if let Some(root) = outdated.filter(|root| self.state.tasks[root].is_live()) {
            self.cancel(root, "its line of the batch was started anew");
        }
        Ok(done)
    }

    /// A line's own workspace moves with the batch's folder.
    fn follow_workspace(&mut self, run: RunId, line: BatchLine) -> Result {
        let Some(now) = &line.workspace else { return Ok(()) };
        self.recall(run)?;
        if self.state.own_workspace(run).is_some_and(|before| before != now) {
            self.record(Some(run), EventKind::BatchLineAssigned { line: line.into() });
        }
        Ok(())
    }
}

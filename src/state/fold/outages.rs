//! The fold of the inbox items that belong to no call: a model's outage, and a failure that nothing waits for.

use crate::{protocol::*, state::*};

impl State {
    /// The item keeps its run open, as a call would.
    pub(super) fn hold_failure(&mut self, event: &Event, id: CallId, task: TaskId, ask: &InboxRequest) -> Option<()> {
        let run = event.run?;
        self.tasks.get_mut(&task)?.held_failure = Some(id);
        self.runs.get_mut(&run)?.open_calls += 1;
        self.last_ids.call = self.last_ids.call.max(id);
        self.inbox.insert(id, InboxItem { id, run, task, raised: event.seq, at: event.at, ask: ask.clone() });
        Some(())
    }

    pub(super) fn release_failure(&mut self, task: TaskId) -> Option<()> {
        let item = self.inbox.remove(&self.tasks.get_mut(&task)?.held_failure.take()?)?;
        self.runs.get_mut(&item.run)?.open_calls -= 1;
        Some(())
    }

    pub(super) fn hold(&mut self, id: TaskId, outage: &Outage) -> Option<()> {
        self.interrupt(id)?;
        self.tasks.get_mut(&id)?.outage = Some(outage.id);
        self.last_ids.call = self.last_ids.call.max(outage.id);
        self.outages.entry(outage.id).or_insert_with(|| (outage.clone(), Default::default())).1.insert(id);
        self.show_outage(outage.id)
    }

    pub(super) fn release(&mut self, id: TaskId) -> Option<()> {
        let Some(item) = self.tasks.get_mut(&id)?.outage.take() else { return Some(()) };
        self.outages.get_mut(&item)?.1.remove(&id);
        self.show_outage(item)
    }

    /// The item names its oldest task, so it is the same in whichever order the runs were folded.
    fn show_outage(&mut self, id: CallId) -> Option<()> {
        let (outage, tasks) = self.outages.get(&id)?;
        let Some(task) = tasks.first().copied() else {
            self.outages.remove(&id);
            return self.inbox.remove(&id).map(drop);
        };
        let ask = InboxRequest::human_only(ItemKind::HeldFailure, &outage.reason);
        let run = self.tasks.get(&task)?.run;
        self.inbox.insert(id, InboxItem { id, run, task, raised: outage.raised, at: outage.at, ask });
        Some(())
    }
}

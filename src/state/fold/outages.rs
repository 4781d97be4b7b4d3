//! The fold of a model outage: one inbox item, for as long as any task is held behind it.

use crate::{protocol::*, state::*};

impl State {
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
        self.inbox.insert(
            id,
            InboxItem { id, run: self.tasks.get(&task)?.run, task, raised: outage.raised, at: outage.at, ask },
        );
        Some(())
    }
}

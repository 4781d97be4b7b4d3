//! What a task has to itself, the calls of a gateway session share. It is held under the id of the session's first call.

use std::collections::HashMap;

use super::Engine;
use crate::protocol::*;

#[derive(Default)]
pub struct Sessions {
    holders: HashMap<GatewaySession, TaskId>,
    /// By holder: its open calls, and one more while its session lasts.
    users: HashMap<TaskId, u32>,
}

impl Sessions {
    /// The holder for a new call.
    pub fn join(&mut self, session: GatewaySession, task: TaskId) -> TaskId {
        let holder = *self.holders.entry(session).or_insert(task);
        *self.users.entry(holder).or_insert(1) += 1;
        holder
    }
}

impl Engine {
    pub(super) fn end_session(&mut self, session: &GatewaySession) -> String {
        if let Some(holder) = self.gateway.sessions.holders.remove(session) {
            self.leave_session(holder);
        }
        "The session has ended.".into()
    }

    pub(super) fn leave_session(&mut self, holder: TaskId) {
        let users = &mut self.gateway.sessions.users;
        if *users.entry(holder).and_modify(|users| *users -= 1).or_default() == 0 {
            users.remove(&holder);
            self.release_holdings(holder);
        }
    }

    /// Ends a task's own servers and background commands, unless a session still uses them.
    pub(super) fn release_holdings(&self, id: TaskId) {
        if !self.gateway.sessions.users.contains_key(&id) {
            self.site.release(id);
        }
    }
}

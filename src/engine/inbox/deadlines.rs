//! Reminds the operator of an inbox item whose deadline is near, and denies it at the deadline. Nothing is approved.

use super::{Inbox, Resolution};
use crate::{
    engine::{Context, call::results::end_call},
    protocol::*,
    state::InboxItem,
};

/// The actor of a denial at a deadline.
const ACTOR: &str = "deadline";

/// When the item's reminder is due, which is with a quarter of its time left, and when it is denied.
pub fn reminder_and_deadline(cx: &Context, item: &InboxItem) -> Option<(Time, Time)> {
    let agent = cx.cluster.agents.get(&*cx.state.tasks.get(&item.task)?.agent)?;
    let deadline = cx.state.deadline_after(item, agent.inbox_deadline_seconds?.0)?;
    Some((Time(item.at.0 + (deadline.0 - item.at.0) / 4 * 3), deadline))
}

impl Inbox {
    /// Sends the item's reminder or denies it, if the time has come. Returns when to look at it again.
    pub fn check_deadline(&mut self, cx: &mut Context, id: CallId, is_in_flight: bool, now: Time) -> Option<Time> {
        let item = cx.state.inbox.get(&id)?;
        let (reminder, deadline) = reminder_and_deadline(cx, item)?;
        if now < reminder {
            return Some(reminder);
        }
        let item = item.clone();
        if now < deadline {
            if !cx.state.runs[&item.run].reminders.contains(&item.raised) {
                cx.record(Some(item.run), EventKind::InboxReminderSent { id, raised: item.raised, deadline });
            }
            return Some(deadline);
        }
        let seconds = deadline.since(item.at).as_secs_f64();
        let actor = cx.actor.replace(ACTOR.into());
        cx.warn(item.task, &format!("{id} was denied, because nobody answered it within {seconds} s."));
        let told = format!("The deadline passed: nobody answered within {seconds} seconds.");
        match item.ask.kind {
            ItemKind::Approval => {
                end_call(cx, id, CallState::Denied, &format!("{told} This call was denied, and was not run."));
            }
            ItemKind::Question if item.ask.form.is_none() => end_call(cx, id, CallState::Denied, &told),
            _ => {
                let decision = InboxDecision::Deny { reason: Some(told) };
                let resolution = Resolution { item: id, raised: item.raised, decision, by_person: true, is_in_flight };
                if let Err(error) = self.resolve(cx, resolution, &mut |_, _, _| None) {
                    cx.warn(item.task, &format!("{id} still waits: {error}"));
                }
            }
        }
        cx.actor = actor;
        None
    }
}

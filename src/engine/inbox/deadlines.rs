//! Reminds the operator of an inbox item whose deadline is near, and denies it at the deadline. Nothing is approved.

use super::{Inbox, Resolution};
use crate::{
    engine::{call::results::end_call, context::Context},
    protocol::*,
    state::InboxItem,
};

/// The actor of a denial at a deadline.
const ACTOR: &str = "deadline";

/// When the item's reminder is due, which is with a quarter of its time left, and when it is denied.
///
/// An unknown outcome has no deadline, since an agent that went on without it might repeat the write. Nor has an item
/// that holds tasks which have not failed, such as a model's outage.
pub fn reminder_and_deadline(cx: &Context, item: &InboxItem) -> Option<(Time, Time)> {
    let task = cx.state.tasks.get(&item.task)?;
    let can_expire = match item.ask.kind {
        ItemKind::Approval | ItemKind::Question => cx.state.calls.contains_key(&item.id),
        ItemKind::HeldFailure => !task.is_live(),
        ItemKind::UnknownOutcome => false,
    };
    let wait = cx.cluster.agents.get(&*task.agent)?.inbox_deadline_seconds?.0.as_micros() as i64;
    can_expire.then_some((Time(item.at.0 + wait / 4 * 3), Time(item.at.0 + wait)))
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

//! What every view shares. Each part of [`Context`] owns one kind of data.

mod effects;
pub mod requests;
mod scrubber;
mod selection;
mod status_line;
mod steps;
mod updates;

use std::{
    cell::{LazyCell, RefCell},
    collections::HashMap,
};

pub use effects::Navigation;
use jiff::tz::TimeZone;

use self::{
    effects::Effects, requests::Requests, scrubber::Scrubber, selection::Selection, status_line::StatusLine,
    steps::StepReader, updates::FeedState,
};
use super::{
    prelude::*,
    store::{Store, live_status::LiveStatus},
};

pub type MessageDrafts = std::rc::Rc<RefCell<HashMap<TaskId, String>>>;

pub struct Context {
    pub store: Store,
    pub live: LiveStatus,
    pub selection: Selection,
    pub status: StatusLine,
    pub effects: Effects,
    pub input: InputState,
    pub requests: Requests,
    pub feed: FeedState,
    pub steps: StepReader,
    pub cluster: ClusterInfo,
    pub connection: ConnectionState,
    /// `Some` in a replay.
    pub scrubber: Option<Scrubber>,
    /// When the frame is drawn, or the key was read.
    pub now: Time,
    zone: LazyCell<TimeZone>,
}

#[derive(Default)]
pub struct InputState {
    /// The prompts of the tasks that were started here, oldest first.
    pub prompts: Vec<Payload>,
    /// Text that waits for the composer of a conversation, by the conversation's first task.
    pub message_drafts: MessageDrafts,
    /// The top view has been drawn, so a key can be an answer to it.
    pub view_drawn: bool,
    /// The key seems to be part of a text that was meant for another window.
    pub stray_typing: bool,
}

impl Context {
    pub fn new(client: Client, zone: fn() -> TimeZone) -> Self {
        let connection = client.connection().borrow().clone();
        Self {
            store: Store::default(),
            live: LiveStatus::default(),
            selection: Selection::default(),
            status: StatusLine::default(),
            effects: Effects::default(),
            input: InputState::default(),
            requests: Requests::new(client),
            feed: FeedState::default(),
            steps: StepReader::default(),
            cluster: ClusterInfo::default(),
            connection,
            scrubber: None,
            now: Time::default(),
            zone: LazyCell::new(zone),
        }
    }

    /// In a replay, the clock shows the moment being replayed.
    pub fn set_clock(&mut self, now: Time) {
        self.now = self.scrubber.as_ref().map_or(now, |scrubber| scrubber.now);
    }

    pub fn keep_draft(&self, task: TaskId, text: String) {
        if !text.is_empty() {
            self.input.message_drafts.borrow_mut().insert(task, text);
        }
    }

    pub fn time_of_day(&self, at: Time) -> String {
        self.zone.to_datetime(at.timestamp()).strftime("%H:%M:%S").to_string()
    }

    pub fn date_and_time(&self, at: Time) -> String {
        self.zone.to_datetime(at.timestamp()).strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    pub fn agent_of(&self, task: TaskId) -> &str {
        self.store.name_of(Participant::Task(task))
    }
}

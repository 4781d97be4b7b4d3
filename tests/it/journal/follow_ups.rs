//! What a conversation of many turns holds in memory.

use std::{collections::HashSet, sync::Arc};

use flightdeck::{journal::JournalReader, protocol::*, state::State};
use serde_json::json;

use super::file_of;
use crate::support::*;

#[test]
fn each_step_is_held_once_however_many_follow_ups_keep_it() {
    let project = Project::with_model("agents: { solo: {} }", |_| json!("done"));
    project.ok(&["run", "go"]);
    for _ in 0..3 {
        project.ok(&["run", "--continue", "more"]);
    }
    let mut state = State::default();
    JournalReader::open(&file_of(&project)).unwrap().fold(EventScope::All, &mut state).unwrap();
    let steps: Vec<_> = state.tasks.values().flat_map(|task| &task.steps).map(Arc::as_ptr).collect();
    assert_eq!(steps.len(), 1 + 2 + 3 + 4);
    assert_eq!(HashSet::<_>::from_iter(steps).len(), 4);
}

//! Cluster-level events: a start reads only those that are in effect, and `prune` drops the others.

use flightdeck::{
    journal::{EventStore, Journal},
    state::State,
};
use serde_json::json;

use super::*;

const CLUSTER: &str = "agents: { lead: {} }";

fn append(project: &Project, kinds: impl IntoIterator<Item = EventKind>) {
    std::fs::create_dir_all(&project.state).unwrap();
    let mut journal = Journal::open(&file_of(project)).unwrap();
    for kind in kinds {
        journal
            .append(Event { seq: journal.last() + 1, at: Time(1), run: None, trace: None, actor: None, kind }.into());
    }
    journal.close().unwrap();
}

fn notices(count: u32) -> impl Iterator<Item = EventKind> {
    (0..count).map(|number| EventKind::Warning { task: None, text: format!("notice {number}").into() })
}

/// The state after the events of `scope`, and how many there were.
fn fold(project: &Project, scope: EventScope, until: Seq) -> (State, usize) {
    let reader = JournalReader::open(&file_of(project)).unwrap();
    let events: Vec<_> = reader.pages(scope, until).flat_map(Result::unwrap).collect();
    let mut state = State::default();
    for event in &events {
        state.apply(event).unwrap();
    }
    (state, events.len())
}

/// Seeded changes to everything that the cluster's own state holds.
fn changes(count: usize) -> Vec<EventKind> {
    let mut seed = 7_u64;
    let mut pick = |choices: usize| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 33) as usize % choices
    };
    let (mut kinds, mut rules, mut last_rule) = (Vec::new(), Vec::new(), 0);
    while kinds.len() < count {
        let call = CallId(pick(3) as u32 + 1);
        let breakpoint = Breakpoint::Tool(call.to_string());
        let text: Text = kinds.len().to_string().into();
        kinds.push(match pick(10) {
            0 => EventKind::ClusterPaused { paused: pick(2) == 0 },
            1 => EventKind::BreakpointSet { breakpoint },
            2 => EventKind::BreakpointCleared { breakpoint },
            3 => EventKind::Reloaded { changes: Vec::new(), outline: Payload::Inline(text) },
            4 => {
                let write = json!({"call": call, "caller": "a", "tool": "b", "arguments": text});
                EventKind::WriteUnacknowledged(serde_json::from_value(write).unwrap())
            }
            5 => EventKind::WriteAcknowledged { call },
            6 | 7 if !rules.is_empty() => EventKind::RuleRemoved { id: rules.remove(pick(rules.len())) },
            8 if !rules.is_empty() => {
                EventKind::RulePinned { id: rules[pick(rules.len())], tool: text, definition: Hash::of(b"") }
            }
            _ => {
                last_rule += 1;
                rules.push(RuleId(last_rule));
                let rule = serde_json::from_value(json!({"tool": text, "action": "deny"})).unwrap();
                EventKind::RuleAdded { id: RuleId(last_rule), rule }
            }
        });
    }
    kinds
}

#[test]
fn a_start_reads_no_more_events_as_history_grows() {
    let project = Project::new(CLUSTER);
    append(&project, notices(1000));
    let (_, before) = fold(&project, EventScope::Cluster, Seq::MAX);
    append(&project, notices(2000));
    append(&project, (0..2000).map(|_| EventKind::Reloaded { changes: Vec::new(), outline: Payload::default() }));
    assert_eq!(fold(&project, EventScope::Cluster, Seq::MAX).1, before);
    // Without counters, every start would rebuild the indexes.
    assert!(JournalReader::open(&file_of(&project)).unwrap().last_ids().unwrap().is_some());
}

#[test]
fn the_events_in_effect_give_the_same_state_as_all_events_at_every_moment() {
    let project = Project::new(CLUSTER);
    append(&project, changes(300));
    for until in 0..=300 {
        assert_eq!(fold(&project, EventScope::Cluster, until).0, fold(&project, EventScope::All, until).0, "{until}");
    }
}

#[test]
fn prune_drops_old_cluster_events_and_keeps_those_in_effect() {
    let project = Project::new(CLUSTER);
    append(&project, notices(100).chain(changes(300)));
    let (state, _) = fold(&project, EventScope::All, Seq::MAX);
    project.ok(&["prune", "--older-than", "1", "--dry-run"]).says("would be dropped");
    assert_eq!(fold(&project, EventScope::All, Seq::MAX).1, 400);

    project.ok(&["prune", "--older-than", "1"]);
    let reader = JournalReader::open(&file_of(&project)).unwrap();
    assert!(reader.events(EventScope::All, 0, Seq::MAX).unwrap().len() < 100);
    assert_eq!(reader.last_seq().unwrap(), 400);
    assert!(!String::from_utf8_lossy(&std::fs::read(file_of(&project)).unwrap()).contains("notice 7"));
    assert_eq!(fold(&project, EventScope::Cluster, Seq::MAX).0, state);

    rusqlite::Connection::open(file_of(&project)).unwrap().execute("DELETE FROM counters", []).unwrap();
    append(&project, []);
    assert_eq!(fold(&project, EventScope::Cluster, Seq::MAX).0, state, "after the indexes were rebuilt");
}

//! An operator on the control socket, who settles the inbox and meddles with tasks at random.

use std::{path::Path, time::Instant};

use fastrand::Rng;
use flightdeck::{
    client::Client,
    client::Follower,
    journal::StateFolder,
    protocol::*,
    serve::control::dial,
    state::{InboxItem, State},
};

use crate::{PATIENCE, TICK, count, work::AGENTS};

pub struct Operator {
    client: Client,
    follower: Follower,
    /// The open runs.
    state: State,
    random: Rng,
}

impl Operator {
    pub async fn join(folder: &Path, random: Rng) -> Self {
        let client = dial(&StateFolder::open(folder).unwrap(), "operator", false).await.unwrap();
        let (follower, _, events) = Follower::start_at(client.clone(), Seq::MAX).await.unwrap();
        let mut state = State::default();
        events.iter().for_each(|event| state.apply(event).unwrap());
        Self { client, follower, state, random }
    }

    pub fn open_runs(&self) -> usize {
        self.state.runs.len()
    }

    pub fn tasks(&self) -> u32 {
        self.state.last_ids.task.0
    }

    async fn catch_up(&mut self) {
        let seq = self.client.overview().await.unwrap().seq;
        while self.follower.seq() < seq {
            for event in self.follower.next().await.unwrap().events {
                self.state.apply(&event).unwrap();
                if matches!(event.kind, EventKind::ScheduleFired { .. }) {
                    count("firings of a schedule");
                }
            }
        }
        let ended: Vec<RunId> = self.state.runs.iter().filter(|(_, run)| !run.is_open()).map(|(id, _)| *id).collect();
        for run in ended {
            self.state.unload(run);
            self.follower.forget(run);
        }
    }

    /// A command may be refused, as when its task has ended meanwhile, but the engine must live.
    async fn submit(&self, what: &'static str, command: Command) {
        match self.client.submit(command).await {
            Ok(_) => count(what),
            Err(refusal) => assert_ne!(refusal, EngineError::Stopped),
        }
    }

    async fn settle(&self, item: &InboxItem, decision: InboxDecision) {
        let what = match item.ask.kind {
            ItemKind::Approval => "inbox: approvals",
            ItemKind::UnknownOutcome => "inbox: unknown outcomes",
            ItemKind::Question => "inbox: questions",
            ItemKind::HeldFailure => "inbox: held failures",
        };
        self.submit(what, Command::Resolve { item: item.id, raised: item.raised, decision, by_person: true }).await;
    }

    /// Settles some of the inbox, and now and then lets what it has paused go on.
    pub async fn attend(&mut self) {
        self.catch_up().await;
        for item in self.state.inbox.values() {
            let decision = match self.random.u32(0..40) {
                0 => InboxDecision::Deny { reason: None },
                1..=3 => InboxDecision::Answer { text: r#"{"name": "x"}"#.into() },
                4..=10 => InboxDecision::Approve { arguments: None },
                _ => continue,
            };
            self.settle(item, decision).await;
        }
        if self.random.u32(0..40) == 0 {
            self.submit("operator: continue", Command::Continue { task: None }).await;
        }
    }

    pub async fn meddle(&mut self) {
        let random = &mut self.random;
        let any = TaskId(random.u32(1..=self.state.last_ids.task.0.max(1)));
        let task = random.choice(self.state.tasks.keys()).filter(|_| random.u32(0..5) > 0).map_or(any, |task| *task);
        let (what, command) = match random.u32(0..40) {
            0 | 1 => ("operator: cancel", Command::Cancel { task }),
            2 => ("operator: stop", Command::Stop { task }),
            3 => ("operator: pause", Command::Pause { task: Some(task) }),
            4 => ("operator: steer", Command::Steer { task, text: "Go on.".into() }),
            5 => ("operator: undo", Command::Undo { task }),
            6 if random.u32(0..4) == 0 => ("operator: reload", Command::Reload),
            7 if random.u32(0..4) == 0 => {
                ("operator: restart a server", Command::RestartServer { server: "test".into() })
            }
            8..=11 => {
                let at = random.bool().then(|| random.u32(0..3));
                let agent = random.choice(AGENTS).filter(|_| random.u32(0..3) == 0).map(Into::into);
                let spec = ForkSpec { task, at, agent, ..ForkSpec::default() };
                let confirmed = self.state.calls.keys().copied().collect();
                ("operator: fork", Command::Fork { spec, confirmed, undo: random.bool() })
            }
            _ => return,
        };
        self.submit(what, command).await;
    }

    /// Pauses the schedule, so that the work can end. It must have fired, and retention must have dropped the first run.
    pub async fn end_schedule(&self) -> Result<(), String> {
        self.client.submit(Command::PauseSchedule { name: "timer".into(), paused: true }).await.unwrap();
        if self.state.schedules["timer"].last_run.is_none() {
            Err("the schedule never fired".into())
        } else if self.client.run_of(TaskId(1)).await.is_ok() {
            Err("retention has not dropped the first run; a longer soak gives it more to drop".into())
        } else {
            Ok(())
        }
    }

    /// Whatever is at rest must be waiting on the inbox. Denying all of that must then end every run.
    pub async fn see_it_through(&mut self) -> Result<(), String> {
        let began = Instant::now();
        let mut strikes = 0;
        // A caller's run may begin just after a moment of rest, so one look proves nothing.
        while began.elapsed() < PATIENCE && strikes < 20 {
            self.submit("operator: continue", Command::Continue { task: None }).await;
            // A task that waits for a remote agent is not at rest, though that agent may be waiting on the inbox.
            let rested = tokio::time::timeout(TICK * 10, self.client.wait_idle(None)).await.is_ok();
            self.catch_up().await;
            if self.state.runs.is_empty() {
                return Ok(());
            }
            strikes = if rested && self.state.inbox.is_empty() { strikes + 1 } else { 0 };
            for item in self.state.inbox.values() {
                self.settle(item, InboxDecision::Deny { reason: None }).await;
            }
            tokio::time::sleep(TICK).await;
        }
        let live = self.state.tasks.values().filter(|task| task.is_live());
        let stuck: Vec<String> =
            live.map(|task| format!("{} {} on {:?}", task.id, task.agent, task.waiting_on())).collect();
        Err(format!("these tasks neither end nor are in the inbox: {}", stuck.join(", ")))
    }
}

//! Random operator commands during random runs, against an engine in this process.
//!
//! `FLIGHTDECK_SEEDS=1000 cargo test --test it random_commands` tries more.

use std::{collections::HashMap, time::Duration};

use fastrand::Rng;
use flightdeck::{
    client::Client,
    client::Follower,
    config::Cluster,
    engine::{self, EngineHandle, EngineSetup},
    journal::{JournalReader, StateFolder},
    protocol::*,
    secrets::Secrets,
    state::{CallPhase, State},
};
use serde_json::{Value, json};

use crate::support::*;

const CLUSTER: &str = "
mcp_servers: { test: { command: $SERVER } }
agent_defaults: { mcp_servers: [test], subagents: [plain, held, undone, fixed], max_concurrency: 2, max_iterations: 8 }
agents: { plain: {}, held: { on_failure: hold }, undone: { on_failure: rollback }, fixed: { flow: flow.yaml } }
policy: [{ tool: test__append, agent: undone, action: allow }]
undo: { test__append: { tool: test__remove_line, arguments: { path: '{{ arguments.path }}', line: '{{ arguments.line }}' } } }
";
const FLOW: &str = "nodes:
  write: { tool: test__append, arguments: { path: log, line: flow, delay_ms: 3 } }
  child: { agent: held, description: '{{ input }}' }
  last: { needs: [child], tool: test__echo, arguments: { text: end } }";
const AGENTS: [&str; 4] = ["plain", "held", "undone", "fixed"];

fn random_script(random: &mut Rng, depth: u32) -> String {
    let any_call = |random: &mut Rng| match random.u32(0..if depth < 2 { 10 } else { 6 }) {
        0 => call("test__echo", json!({"text": "x"})),
        1 => call("test__fail", json!({"text": "x"})),
        2 => call("ask", json!({"question": "?", "to": random.choice(["parent", "operator"])})),
        3 => call(
            "subtask",
            json!({"id": format!("t{}", random.u32(2..6)), "action": random.choice(["wait", "message", "cancel"]), "text": "x"}),
        ),
        4 | 5 => call(
            "test__append",
            json!({"path": "log", "line": random.u32(..).to_string(), "delay_ms": random.u32(0..8)}),
        ),
        kind => call(
            "task",
            json!({"agent": random.choice(AGENTS), "description": random_script(random, depth + 1), "background": kind == 6}),
        ),
    };
    let step = |random: &mut Rng| match random.u32(0..9) {
        0 => http_error(400, "refused"),
        _ => (0..random.u32(1..4)).map(|_| any_call(random)).collect::<Value>(),
    };
    script((0..random.u32(1..4)).map(|_| step(random)).chain([json!("done")]).collect::<Vec<_>>())
}

struct Operator {
    client: Client,
    engine: EngineHandle,
    follower: Follower,
    /// Folded from the events as they came.
    live: State,
}

impl Operator {
    async fn start(project: &Project) -> Self {
        let (client, port) = Client::new("property");
        let secrets = Secrets::default();
        let cluster = Cluster::load(&project.dir.join("flightdeck.yaml"), &secrets).unwrap();
        let engine =
            engine::start(EngineSetup { folder: StateFolder::open(&project.state).unwrap(), cluster, secrets }, port)
                .unwrap();
        client.submit(Command::Resume { run: None }).await.unwrap();
        let (mut follower, overview, mut events) = Follower::start_at(client.clone(), Seq::MAX).await.unwrap();
        if let Some(run) = overview.newest_run {
            events.extend(follower.load(run).await.unwrap());
        }
        let mut live = State::default();
        events.iter().for_each(|event| live.apply(event).unwrap());
        Self { client, engine, follower, live }
    }

    async fn catch_up(&mut self) {
        let seq = self.client.overview().await.unwrap().seq;
        while self.follower.seq() < seq {
            self.follower.next().await.unwrap().events.iter().for_each(|event| self.live.apply(event).unwrap());
        }
    }

    /// Commands may be refused, but the engine must live.
    async fn submit(&self, command: Command) {
        assert_ne!(self.client.submit(command).await, Err(EngineError::Stopped));
    }

    async fn act(&self, random: &mut Rng) {
        let task = TaskId(random.u32(1..=self.live.last_ids.task.0));
        let item = random.choice(self.live.inbox.values().collect::<Vec<_>>());
        self.submit(match (random.u32(0..24), item) {
            (0, _) => Command::Pause { task: random.bool().then_some(task) },
            (1 | 2, _) => Command::Continue { task: random.bool().then_some(task) },
            (3, _) => Command::Step { task },
            (4, _) => Command::Steer { task, text: "steer".into() },
            (5, _) if task.0 > 1 => Command::Cancel { task },
            (6, _) if task.0 > 1 => Command::Stop { task },
            (7, _) => Command::Undo { task },
            (8, _) => Command::SetBreakpoint(
                random
                    .choice([Breakpoint::Failure, Breakpoint::Tool("task".into()), Breakpoint::Agent("held".into())])
                    .unwrap(),
            ),
            (9, _) => Command::Reload,
            (10..=13, _) | (_, None) => {
                let corrected = self.live.tasks[&task].calls().next_back().filter(|_| random.u32(0..5) == 0);
                let spec = ForkSpec {
                    task,
                    at: random.bool().then(|| random.u32(0..3)),
                    agent: (random.u32(0..3) == 0).then(|| random.choice(AGENTS).unwrap().into()),
                    results: corrected.map(|call| (call, "corrected".into())).into_iter().collect(),
                    ..ForkSpec::default()
                };
                Command::Fork { spec, confirmed: self.live.calls.keys().copied().collect(), undo: random.bool() }
            }
            (_, Some(item)) => {
                let decisions = [
                    InboxDecision::Approve { arguments: None },
                    InboxDecision::Deny { reason: None },
                    InboxDecision::Answer { text: "x".into() },
                ];
                Command::Resolve {
                    item: item.id,
                    raised: item.raised,
                    decision: decisions[random.usize(0..5).saturating_sub(2)].clone(),
                    by_person: true,
                }
            }
        })
        .await;
    }

    /// Lets everything go on, denying what asks. Whatever is at rest must be waiting for the operator.
    async fn see_it_through(&mut self) {
        for breakpoint in self.live.breakpoints.clone() {
            self.submit(Command::ClearBreakpoint(breakpoint)).await;
        }
        loop {
            self.submit(Command::Continue { task: None }).await;
            self.client.wait_idle(None).await.unwrap();
            self.catch_up().await;
            if self.live.runs.values().all(|run| !run.is_open()) {
                return;
            }
            let stuck: Vec<_> = self
                .live
                .tasks
                .values()
                .filter(|task| task.is_live())
                .map(|task| (task.id, task.waiting_on(), &task.open))
                .collect();
            assert!(!self.live.inbox.is_empty(), "nothing runs and nothing asks: {stuck:?}");
            for item in self.live.inbox.values() {
                self.submit(Command::Resolve {
                    item: item.id,
                    raised: item.raised,
                    decision: InboxDecision::Deny { reason: None },
                    by_person: true,
                })
                .await;
            }
        }
    }

    /// Stops the engine, and compares its own state with one rebuilt from the journal.
    fn stop(self, project: &Project) -> (State, State) {
        let held = self.engine.stop().unwrap();
        let mut rebuilt = State::default();
        JournalReader::open(&project.state.join("journal.db")).unwrap().fold(EventScope::All, &mut rebuilt).unwrap();
        if !held.runs.is_empty() {
            assert!(held == rebuilt, "the engine's state differs from the journal's");
        }
        (self.live, rebuilt)
    }
}

async fn try_seed(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let project = Project::new(CLUSTER);
    project.write("flow.yaml", FLOW);
    let mut operator = Operator::start(&project).await;
    operator
        .submit(Command::Run { prompt: random_script(&mut random, 0), agent: random.choice(AGENTS).map(Into::into) })
        .await;
    for _ in 0..40 {
        tokio::time::sleep(Duration::from_millis(random.u64(0..8))).await;
        operator.catch_up().await;
        operator.act(&mut random).await;
        if random.u32(0..20) == 0 {
            operator.stop(&project);
            operator = Operator::start(&project).await;
        }
    }
    operator.catch_up().await;
    operator.see_it_through().await;
    let events = operator.client.events(EventScope::All, Seq::MAX).await.unwrap();
    let (live, rebuilt) = operator.stop(&project);
    assert!(live == rebuilt, "a client's state differs from the journal's");

    crate::journal::outlines::assert_parts_fold_to_the_whole(&rebuilt, &events);

    let mut results = HashMap::new();
    for event in &events {
        if let EventKind::CallEnded { call, .. } = event.kind {
            *results.entry(call).or_insert(0) += 1;
        }
    }
    assert!(live.calls.values().all(|call| results[&call.id] == 1 && matches!(call.phase, CallPhase::Ended(_))));
    let errors = live.tasks.values().filter_map(|task| task.end.as_ref()?.error.as_ref());
    assert_eq!(errors.filter(|error| error.contains("a call has no result")).count(), 0);
}

#[tokio::test]
async fn nothing_hangs_every_call_gets_one_result_and_the_journal_rebuilds_the_state() {
    for seed in 0..std::env::var("FLIGHTDECK_SEEDS").map_or(16, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        tokio::time::timeout(Duration::from_secs(120), try_seed(seed)).await.expect("something hangs");
    }
}

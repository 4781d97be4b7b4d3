//! The console's app on a test screen, with scripted events, a fixed clock and a stand-in for the engine's port.

use std::{collections::HashMap, sync::Arc};

use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};
use flightdeck::{
    client::{Client, ClientRequest, ServerEnd},
    console::{App, FeedUpdate},
    protocol::*,
};
use futures_util::FutureExt;
use jiff::tz::TimeZone;
use ratatui::{
    Terminal,
    backend::TestBackend,
    buffer::{Buffer, CellWidth},
};

/// 2027-01-05 12:00:00 UTC.
pub const START: i64 = 1_799_150_400_000_000;

pub struct Stage {
    pub app: App,
    pub terminal: Terminal<TestBackend>,
    /// Every command that the console has sent.
    pub commands: Vec<Command>,
    /// The answer to commands from here on, if they are to be refused.
    pub refusal: Option<String>,
    /// The run of the events from here on.
    pub run: Option<RunId>,
    pub blobs: HashMap<Hash, Vec<u8>>,
    pub frame: Buffer,
    pub servers: Vec<ServerView>,
    pub fleet: FleetView,
    /// The patch of any task, or of one of its steps.
    pub changes: HashMap<Option<u32>, String>,
    /// How often the console has asked after them.
    pub server_looks: usize,
    port: ServerEnd,
    now: Time,
    seq: Seq,
}

fn agent(name: &str, description: &str, driver: DriverKind) -> AgentInfo {
    AgentInfo {
        name: name.into(),
        description: description.into(),
        driver,
        budget: Budget { tokens: Some(10_000), cost: None },
        inbox_deadline: None,
    }
}

impl Stage {
    pub fn new(width: u16, height: u16) -> Self {
        let (client, port) = Client::new("tester");
        let mut app = App::new(client, || TimeZone::UTC);
        let agents = vec![
            agent("lead", "Plans and checks the work.", DriverKind::Model),
            agent("collector", "Reads the sales tables.", DriverKind::Flow),
        ];
        let models = vec!["default".into(), "large".into()];
        let cluster = ClusterInfo {
            name: "sales-report".into(),
            entry: "lead".into(),
            agents,
            models,
            currency: "$".into(),
            budget: Budget { tokens: None, cost: Some(0.5) },
            ..ClusterInfo::default()
        };
        app.update(FeedUpdate::Snapshot(Overview { cluster, ..Overview::default() }, Vec::new()));
        let terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let (commands, blobs, frame) = Default::default();
        Self {
            app,
            terminal,
            commands,
            refusal: None,
            run: Some(TaskId(1)),
            blobs,
            frame,
            servers: super::scene::servers(),
            fleet: FleetView::default(),
            changes: HashMap::new(),
            server_looks: 0,
            port,
            now: Time(START),
            seq: 0,
        }
    }

    pub fn wait(&mut self, milliseconds: i64) -> &mut Self {
        self.now.0 += milliseconds * 1000;
        self
    }

    /// Folds an event in without drawing. Returns its sequence number.
    pub fn emit(&mut self, kind: EventKind) -> Seq {
        self.seq += 1;
        let trace = self.run.map(|_| TraceId([7; 16]));
        let event = Event { seq: self.seq, at: self.now, run: self.run, trace, actor: None, kind };
        self.app.update(FeedUpdate::Events(EventBatch { events: vec![Arc::new(event)], journal_error: None }));
        self.seq
    }

    /// A payload that the console has to fetch.
    pub fn blob(&mut self, text: &str) -> Payload {
        let hash = Hash::of(text.as_bytes());
        self.blobs.insert(hash, text.into());
        Payload::Blob(Arc::new(Blob { hash, bytes: text.len() as u64, preview: truncate(text, 40).into() }))
    }

    /// Keys that arrive together, with no frame between them.
    pub fn burst(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '⏎' => KeyCode::Enter,
                '⎋' => KeyCode::Esc,
                '⇥' => KeyCode::Tab,
                '←' => KeyCode::Left,
                '→' => KeyCode::Right,
                '⇟' => KeyCode::PageDown,
                _ => KeyCode::Char(key),
            };
            self.input(Input::Key(code.into()));
        }
        self
    }

    /// Keys as a person types them: a frame after each.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            self.burst(&key.to_string()).settle();
        }
        self
    }

    pub fn chord(&mut self, modifiers: KeyModifiers, code: KeyCode) -> &mut Self {
        self.input(Input::Key(KeyEvent::new(code, modifiers))).settle()
    }

    pub fn input(&mut self, input: Input) -> &mut Self {
        self.app.input(input, self.now);
        self
    }

    /// One frame, with whatever has been answered so far.
    pub fn draw(&mut self) -> &mut Self {
        self.frame = self.terminal.draw(|frame| self.app.draw(frame, self.now)).unwrap().buffer.clone();
        self
    }

    /// Draws and answers until the console asks for nothing more.
    pub fn settle(&mut self) -> &mut Self {
        loop {
            self.draw();
            let mut moved = self.app.next_response().now_or_never().is_some();
            while let Ok((request, responder)) = self.port.requests.try_recv() {
                let _ = responder.send(self.answer(request));
                moved = true;
            }
            if !moved {
                return self;
            }
        }
    }

    pub fn screen(&mut self) -> String {
        let buffer = &self.settle().frame;
        let row = |y| {
            let (mut x, mut row) = (0, String::new());
            while x < buffer.area.width {
                row += buffer[(x, y)].symbol();
                x += buffer[(x, y)].cell_width().max(1);
            }
            row.trim_end().to_owned() + "\n"
        };
        (0..buffer.area.height).map(row).collect()
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "no `{text}` in\n{screen}");
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(!screen.contains(text), "`{text}` in\n{screen}");
        self
    }

    /// The commands sent since the last call.
    pub fn sent(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.settle().commands)
    }

    fn answer(&mut self, request: ClientRequest) -> Result<Answer, EngineError> {
        let write = |call, tool: &str, obstacle: Option<&str>| WriteSummary {
            call: CallId(call),
            task: TaskId(4),
            tool: tool.into(),
            summary: "promos.csv".into(),
            blocker: obstacle.map(Into::into),
        };
        let writes = vec![
            write(31, "mail__send", Some("it has no compensating call")),
            write(30, "workspace__write_file", None),
        ];
        Ok(match request {
            ClientRequest::Submit(submission) => {
                self.commands.push(submission.command);
                self.refusal.clone().map_or(Ok(()), |why| Err(EngineError::Refused(why)))?;
                Answer::Done(CommandOutput { task: None, message: "Done.".into() })
            }
            ClientRequest::Query(Query::Blob { hash, offset, limit }) => Answer::Blob(Binary(
                self.blobs[&hash].iter().copied().skip(offset as usize).take(limit as usize).collect(),
            )),
            ClientRequest::Query(Query::ForkPlan { spec }) => Answer::ForkPlan(match spec.at {
                Some(keeps) => ForkPlan { keeps, ancestors: vec![TaskId(1)], writes },
                None => ForkPlan { keeps: 2, ancestors: Vec::new(), writes: Vec::new() },
            }),
            ClientRequest::Query(Query::UndoPlan { .. }) => Answer::UndoPlan(writes),
            ClientRequest::Query(Query::Candidates { .. }) => Answer::Candidates(
                [("analyst", 1, 0), ("writer", 5, 2)]
                    .map(|(name, working, queued)| ReassignCandidate {
                        agent: agent(name, "Finds patterns in tables.", DriverKind::Model),
                        working,
                        queued,
                        capacity: 5,
                        gained: vec!["db__query".into()],
                        lost: vec!["mail__send".into(), "web__fetch".into()],
                    })
                    .into(),
            ),
            ClientRequest::Query(Query::Runs { .. }) => Answer::Runs(
                [(20, TaskState::Failed), (1, TaskState::Working)]
                    .map(|(id, state)| RunSummary {
                        id: TaskId(id),
                        agent: "lead".into(),
                        title: "Check the returns".into(),
                        began: Time(START),
                        state,
                        open: false,
                        trigger: "operator".into(),
                        usage: Usage::default(),
                    })
                    .into(),
            ),
            ClientRequest::Query(Query::Servers) => {
                self.server_looks += 1;
                Answer::Servers(self.servers.clone())
            }
            ClientRequest::Query(Query::Changes { step, .. }) => {
                Answer::Changes(self.changes.get(&step).cloned().unwrap_or_default())
            }
            ClientRequest::Query(Query::Fleet) => Answer::Fleet(self.fleet.clone()),
            ClientRequest::Query(Query::Flow { .. }) => Answer::Flow(Vec::new()),
            ClientRequest::Query(Query::ClusterFile { .. }) => Answer::ClusterFile("flightdeck.yaml".into()),
            ClientRequest::Query(Query::WorkspaceFiles) => Answer::WorkspaceFiles(WorkspaceFiles {
                root: "/shop".into(),
                paths: vec!["data/promos.csv".into(), "my notes.md".into()],
            }),
            ClientRequest::Query(Query::Skills) => Answer::Skills(super::scene::skills()),
            ClientRequest::Query(Query::A2aMessage { task, .. }) => {
                Answer::A2aMessage(serde_json::json!({ "taskId": task }))
            }
            ClientRequest::Query(Query::ProcessStats) => {
                Answer::ProcessStats(Some(ProcessStats { cpu: Default::default(), resident: 21_000_000 }))
            }
            ClientRequest::Query(other) => panic!("the console asked for {other:?}"),
        })
    }
}

//! Writes a journal of finished runs, of any size. The events are scripted, in the shape of an engine's.

use std::{path::Path, sync::Arc};

use flightdeck::{
    journal::{EventStore, Journal},
    protocol::*,
    state::State,
};

/// Only the first run that is written holds these: as a call's error, and deep in a result.
pub const OLD_ERROR: &str = "Aardvark table is locked";
pub const OLD_RESULT: &str = "Zeppelin";
const EVENTS_AT_A_TIME: u64 = 20_000;

/// In each run a lead hands work to `children`, which take `steps` with one call and a result of 1 kB, and then answer.
#[derive(Clone, Copy)]
pub struct Shape {
    pub runs: u32,
    pub children: u32,
    pub steps: u32,
}

pub struct Past<'a> {
    path: &'a Path,
    journal: Option<Journal>,
    state: State,
    run: RunId,
    now: Time,
}

impl<'a> Past<'a> {
    pub fn open(path: &'a Path) -> Self {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let journal = Journal::open(path).unwrap();
        let last_ids = journal.read(|reader| reader.last_ids()).unwrap().unwrap_or_default();
        let state = State { last_ids, ..State::default() };
        let now = Time(Time::now().0 - 86_400_000_000 + journal.last() as i64 * 1000);
        Self { path, journal: Some(journal), state, run: RunId::default(), now }
    }

    pub fn add(&mut self, shape: Shape) -> &mut Self {
        (0..shape.runs).for_each(|_| self.add_run(shape, "report.md", b"# Report\n\nAll is well.\n"));
        self
    }

    /// Its lead publishes `artifact`.
    pub fn add_run(&mut self, Shape { children, steps, .. }: Shape, name: &str, artifact: &[u8]) {
        let lead = self.create(None, "lead");
        for call in self.step(lead, "task", children) {
            let child = self.create(Some(lead), "worker");
            self.emit(EventKind::Delegated { call, child });
            (0..steps).for_each(|_| self.read_file(child));
            self.answer(child);
            self.end_call(call, CallState::Ok, "The rows are in order.");
        }
        let content = match str::from_utf8(artifact) {
            Ok(text) => self.journal().store(text),
            Err(_) => self.journal().store_bytes(artifact),
        };
        let kind = mime_guess::from_path(name).first_or_octet_stream();
        let [name, media_type, summary] = [name, kind.essence_str(), "What was found"].map(Text::from);
        let (id, call) = (ArtifactId(self.state.last_ids.artifact.0 + 1), CallId(0));
        let artifact = Artifact { id, task: lead, call, name, media_type, summary, content, auxiliary: false };
        self.emit(EventKind::ArtifactPublished(Box::new(artifact)));
        self.answer(lead);
        let (head, last_ids) = (self.state.run_summary(&self.state.runs[&lead]), self.state.last_ids);
        self.journal().index_run(head, last_ids);
        if self.state.runs[&lead].is_long() {
            let entry = self.state.outline_entry(&self.state.runs[&lead]);
            self.journal().index_outline(entry);
        }
        self.state.unload(lead);
    }

    /// Returns how many events the journal has.
    pub fn close(&mut self) -> Seq {
        let journal = self.journal.take().unwrap();
        let last = journal.last();
        journal.close().unwrap();
        last
    }

    fn journal(&mut self) -> &mut Journal {
        self.journal.as_mut().unwrap()
    }

    fn emit(&mut self, kind: EventKind) {
        self.now.0 += 1000;
        let (seq, run, trace) = (self.journal().last() + 1, Some(self.run), Some(TraceId([7; 16])));
        let event = Event { seq, at: self.now, run, trace, actor: None, kind };
        self.state.apply(&event).unwrap();
        if let Some(entry) = self.state.usage_entry(&event) {
            self.journal().index_usage(entry);
        }
        self.journal().append(event.into());
        if seq.is_multiple_of(EVENTS_AT_A_TIME) {
            let (head, last_ids) = (self.state.run_summary(&self.state.runs[&self.run]), self.state.last_ids);
            self.journal().index_run(head, last_ids);
            self.close();
            self.journal = Some(Journal::open(self.path).unwrap());
        }
    }

    fn create(&mut self, parent: Option<TaskId>, agent: &str) -> TaskId {
        let task = TaskId(self.state.last_ids.task.0 + 1);
        self.run = parent.unwrap_or(task);
        let about = format!("Check the orders of region {} against the ledger, and list each that differs.", task.0);
        let new = NewTask::new(task, parent, agent.into(), DriverKind::Model, Payload::Inline(about.into()));
        self.emit(EventKind::TaskCreated(Box::new(new)));
        let [prompt, tools] = ["Work with your tools. ".repeat(16), "[]".into()].map(|it| self.journal().store(&it));
        self.emit(EventKind::PromptRecorded {
            task,
            brief: Arc::new(PromptSnapshot { model: "default".into(), prompt, tools }),
        });
        task
    }

    fn step(&mut self, task: TaskId, tool: &str, calls: u32) -> Vec<CallId> {
        let ids = Vec::from_iter((1..=calls).map(|number| CallId(self.state.last_ids.call.0 + number)));
        let call = |id: &CallId| {
            let arguments = Payload::Inline(format!(r#"{{"path":"orders/{}.csv"}}"#, id.0).into());
            NewCall { id: *id, wire_id: "call_0".into(), tool: tool.into(), arguments, undoes: None }
        };
        self.emit(EventKind::StepBegun { task, context_tokens: 900, window: 128_000 });
        let (usage, calls) = (Usage { input: 900, output: 40, ..Usage::default() }, ids.iter().map(call).collect());
        self.emit(EventKind::Replied {
            task,
            text: Payload::default(),
            reasoning: None,
            extra: None,
            usage,
            calls,
            model: None,
            cut_off: false,
        });
        ids
    }

    fn read_file(&mut self, task: TaskId) {
        let call = self.step(task, "workspace__read_file", 1)[0];
        self.emit(EventKind::CallStarted { call, writes: false });
        let rows = format!("order {},north,12.50,shipped\n", call.0).repeat(30);
        match (task.0, self.state.tasks[&task].steps.len()) {
            (2, 1) => self.end_call(call, CallState::Error, OLD_ERROR),
            (2, 2) => self.end_call(call, CallState::Ok, &(rows + OLD_RESULT)),
            _ if call.0.is_multiple_of(50) => self.end_call(call, CallState::Error, "There is no such file."),
            _ => self.end_call(call, CallState::Ok, &rows),
        }
    }

    fn end_call(&mut self, call: CallId, state: CallState, text: &str) {
        let output = CallOutput { text: self.journal().store(text), ..CallOutput::default() };
        self.emit(EventKind::CallEnded { call, state, output });
    }

    fn answer(&mut self, task: TaskId) {
        self.step(task, "", 0);
        let result = Some(Payload::Inline("The rows are in order.".into()));
        self.emit(EventKind::TaskEnded {
            cause: None,
            task,
            state: TaskState::Completed,
            result,
            error: None,
            code: None,
        });
    }
}

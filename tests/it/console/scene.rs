//! Scripted events for the stage, and one run that has something in every state.

use std::sync::Arc;

use flightdeck::protocol::*;
use serde_json::{Value, json};

use super::stage::Stage;

pub fn text(text: &str) -> Payload {
    Payload::Inline(text.into())
}

pub fn new_task(task: u32, parent: Option<u32>, agent: &str, description: &str) -> NewTask {
    NewTask {
        called_from: None,
        caller_sampled: None,
        trigger: None,
        is_isolated: false,
        task: TaskId(task),
        parent: parent.map(TaskId),
        agent: agent.into(),
        driver: DriverKind::Model,
        description: text(description),
        fork: None,
        undo: None,
        after: None,
        skill: None,
        trigger_depth: 0,
    }
}

pub fn new_call(id: u32, tool: &str, arguments: Value) -> NewCall {
    let arguments = text(&arguments.to_string());
    NewCall { id: CallId(id), wire_id: format!("call_{id}").into(), tool: tool.into(), arguments, undoes: None }
}

pub fn servers() -> Vec<ServerView> {
    let parameters = json!({ "type": "object", "required": ["sql", "format"], "properties": {
        "sql": { "type": "string", "description": "One statement" },
        "format": { "enum": ["rows", "csv"] },
        "limit": { "type": "integer" },
    }});
    let spec = ToolSpec { name: "db__query".into(), description: "Runs a query.".into(), parameters };
    let status = ServerStatus {
        name: "db".into(),
        state: ServerState::Ready,
        transport: Some("stdio".into()),
        protocol: Some("2025-11-25".into()),
        calls: 41,
        failures: 1,
        p50_ms: Some(12.0),
        p95_ms: Some(840.0),
        connections: 1,
        pool_size: Some(2),
        log: vec!["stderr: connected to sales".into()],
        warnings: vec!["a password is written in the cluster file".into()],
        ..ServerStatus::default()
    };
    let tools = vec![ToolView { spec, read_only: true, agents: vec!["collector".into()] }];
    let idle = ServerStatus { name: "mail".into(), ..ServerStatus::default() };
    vec![
        ServerView { status, agents: vec!["collector".into()], tools },
        ServerView { status: idle, agents: Vec::new(), tools: Vec::new() },
    ]
}

pub fn skills() -> Vec<SkillInfo> {
    let skill = |name: &str, version: Option<&str>, skipped: Option<&str>| SkillInfo {
        name: name.into(),
        description: "Draws charts from tables.".into(),
        path: format!("skills/{name}/SKILL.md").into(),
        layer: SkillLayer::Project,
        version: version.map(Into::into),
        agents: vec!["lead".into()],
        skipped: skipped.map(Into::into),
        warnings: Vec::from_iter(skipped.map(Into::into)),
    };
    vec![skill("charts", Some("2"), None), skill("draft", None, Some("it has no description"))]
}

impl Stage {
    pub fn create(&mut self, new: NewTask) -> &mut Self {
        let task = new.task;
        let brief = PromptSnapshot {
            model: "scripted".into(),
            prompt: text(&format!("You are {}.", new.agent)),
            tools: text("[]"),
        };
        let briefed = new.driver == DriverKind::Model;
        self.emit(EventKind::TaskCreated(Box::new(new)));
        if briefed {
            self.emit(EventKind::PromptRecorded { task, brief: Arc::new(brief) });
        }
        self
    }

    pub fn step(&mut self, task: u32, said: &str, calls: Vec<NewCall>) -> &mut Self {
        let (task, usage) = (TaskId(task), Usage { input: 1200, output: 80, cached: 0, cost: 0.01 });
        self.emit(EventKind::StepBegun { task, context_tokens: 12_000, window: 128_000 });
        self.wait(1500).emit(EventKind::Replied {
            task,
            text: text(said),
            reasoning: None,
            extra: None,
            usage,
            calls,
            model: None,
            cut_off: false,
        });
        self
    }

    pub fn run_call(&mut self, call: u32, milliseconds: i64, state: CallState, result: &str) -> &mut Self {
        self.emit(EventKind::CallStarted { call: CallId(call), writes: false });
        self.wait(milliseconds).end_call(call, state, result)
    }

    pub fn end_call(&mut self, call: u32, state: CallState, result: &str) -> &mut Self {
        let output = CallOutput { text: text(result), ..CallOutput::default() };
        self.emit(EventKind::CallEnded { call: CallId(call), state, output });
        self
    }

    pub fn end(&mut self, task: u32, state: TaskState, words: &str) -> &mut Self {
        let completed = state == TaskState::Completed;
        let (result, error) = (completed.then(|| text(words)), (!completed).then(|| words.into()));
        self.emit(EventKind::TaskEnded { cause: None, task: TaskId(task), state, result, error, code: None });
        self
    }

    pub fn raise(&mut self, call: u32, task: u32, kind: ItemKind, reason: &str, change: Option<FileChange>) -> Seq {
        let ask = Box::new(InboxRequest { needs_person: false, change, ..InboxRequest::human_only(kind, reason) });
        self.emit(EventKind::InboxItemRaised { id: CallId(call), task: TaskId(task), ask })
    }

    pub fn ask(&mut self, call: u32, task: u32) -> Seq {
        self.raise(call, task, ItemKind::Approval, "No rule matches, and the tool may write.", None)
    }

    /// A lead at work, whose step has these calls; none has been put in the inbox yet.
    pub fn with_calls(calls: Vec<NewCall>) -> Self {
        let mut stage = Self::new(80, 24);
        stage.create(new_task(1, None, "lead", "Send the mail")).step(1, "Sending now.", calls).draw();
        stage
    }

    /// Under lead t1: the flow t2 is done, t3 is writing, t4 has failed, t5 waits for approval of c9, t6 is queued.
    pub fn sales_report(width: u16, height: u16) -> Self {
        let mut stage = Self::new(width, height);
        let workers = [
            ("collector", "Collect the sales of each region"),
            ("analyst", "Find outliers in 华东 and 华南 📈"),
            ("promos", "Match promotions to sales"),
            ("writer", "Write the report"),
            ("charts", "Draw the trend"),
        ];
        let delegation = |((agent, work), id)| new_call(id, "task", json!({ "agent": agent, "description": work }));
        stage.create(new_task(1, None, "lead", "Write the quarterly sales report"));
        stage.step(1, "I will split this five ways.", workers.into_iter().zip(1..).map(delegation).collect());
        for ((agent, work), id) in workers.into_iter().zip(2..) {
            let driver = if id == 2 { DriverKind::Flow } else { DriverKind::Model };
            stage.create(NewTask { driver, ..new_task(id, Some(1), agent, work) });
            stage.emit(EventKind::Delegated { call: CallId(id - 1), child: TaskId(id) });
        }
        stage.emit(EventKind::Queued { task: TaskId(6) });

        let call = new_call(6, "db__query", json!({ "sql": "select region, sum(total) from sales" }));
        stage.emit(EventKind::NodeBegun { task: TaskId(2), node: "query".into(), needs: Vec::new(), call });
        stage.run_call(6, 840, CallState::Ok, "3 rows");
        let content = stage.blob(r#"{"north": 1200, "华东": 4800, "华南": 90}"#);
        stage.emit(EventKind::ArtifactPublished(Box::new(Artifact {
            auxiliary: false,
            id: ArtifactId(1),
            task: TaskId(2),
            call: CallId(6),
            name: "stats.json".into(),
            media_type: "application/json".into(),
            summary: "Sales by region".into(),
            content,
        })));
        stage.end(2, TaskState::Completed, "Three regions.").end_call(1, CallState::Ok, "Three regions.");

        stage.step(4, "Reading the list.", vec![new_call(7, "workspace__read_file", json!({ "path": "promos.csv" }))]);
        stage.run_call(7, 2, CallState::Ok, "spring,10%\nsummer,15%");
        stage.step(4, "Now the calendar.", vec![new_call(8, "web__fetch", json!({ "page": "calendar" }))]);
        stage.run_call(8, 300, CallState::Error, "connection refused");
        stage.emit(EventKind::StepBegun { task: TaskId(4), context_tokens: 12_000, window: 128_000 });
        stage.emit(EventKind::Retried { task: TaskId(4), call: None, error: "HTTP 503".into(), wait_ms: 1000 });
        stage.wait(1000).end(4, TaskState::Failed, "the model answered HTTP 503 four times");
        stage.end_call(3, CallState::Error, "promos failed");

        let arguments = json!({ "path": "out/report.md", "content": "# Sales\n华东 leads.\n" });
        stage.step(5, "The draft is ready to save.", vec![new_call(9, "workspace__write_file", arguments)]);
        let diff =
            stage.blob("--- a/out/report.md\n+++ b/out/report.md\n@@ -1,2 +1,2 @@\n # Sales\n-To do.\n+华东 leads.\n");
        let change = FileChange { path: "out/report.md".into(), diff, added: 1, removed: 1, base: BaseHashes::new() };
        stage.raise(9, 5, ItemKind::Approval, "No rule matches, and the tool may write.", Some(change));

        stage.emit(EventKind::StepBegun { task: TaskId(3), context_tokens: 12_000, window: 128_000 });
        stage.app.signal(LiveUpdate::Delta { task: TaskId(3), step: 1, text: "华南 is far below ".into() });
        stage.app.signal(LiveUpdate::Delta { task: TaskId(3), step: 1, text: "the other regions, which".into() });
        stage.wait(7000).settle();
        stage
    }
}

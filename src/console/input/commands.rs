//! The `:` commands: one table gives their parsing, completion, help and manual.

use super::actions::perform;
use crate::console::{
    dialogs::{confirm, direct_call, fork::ForkDialog, prompt, reassign},
    panes::calls::CallOrder,
    prelude::*,
    views::{
        artifact::ArtifactView, batches, conversation::ConversationView, detail, inbox::InboxView,
        schedules::SchedulesView, search::SearchView, servers, usage,
    },
};

type CommandResult = Result<(), String>;

pub struct ConsoleCommand {
    pub name: &'static str,
    pub usage: &'static str,
    pub help: &'static str,
    run: fn(&mut CommandArgs, &mut Context) -> CommandResult,
}

const fn entry(
    name: &'static str,
    usage: &'static str,
    help: &'static str,
    run: fn(&mut CommandArgs, &mut Context) -> CommandResult,
) -> ConsoleCommand {
    ConsoleCommand { name, usage, help, run }
}

pub static COMMANDS: &[ConsoleCommand] = &[
    entry("run", "[PROMPT]", "Start a task with the entry agent", run),
    entry("runs", "", "List the runs", |args, cx| args.perform(Action::Runs, cx)),
    entry("usage", "[PERIOD]", "Show tokens and cost over all runs", |args, cx| usage::open(args.rest(), cx)),
    entry("batch", "[FILE DIR]", "Start a batch, or watch those started here", |args, cx| {
        batches::open(args.rest(), cx);
        Ok(())
    }),
    entry("open", "ID", "Open a task, a call or an artifact", open),
    entry("chat", "[TASK]", "Open a task as a conversation", |args, cx| args.on_task(Action::Chat, cx)),
    entry("inbox", "", "Open the inbox", |args, cx| args.perform(Action::Inbox, cx)),
    entry("approve", "CALL", "Show an inbox item, to approve it", |args, cx| {
        let (item, _) = args.item(cx)?;
        args.expect_end().map(|()| cx.open(InboxView::new(Some(item))))
    }),
    entry("deny", "CALL [REASON]", "Deny an inbox item", |args, cx| {
        args.item(cx).map(|item| cx.resolve(item, InboxDecision::Deny { reason: args.rest() }))
    }),
    entry("answer", "CALL TEXT", "Answer a question, or supply a result", |args, cx| {
        let item = args.item(cx)?;
        cx.resolve(item, InboxDecision::Answer { text: args.rest().ok_or("The answer is missing.")? });
        Ok(())
    }),
    entry("pause", "[TASK or all]", "Pause a task and all below it, or the cluster", |args, cx| {
        args.task_or_all(cx).map(|task| cx.submit(Command::Pause { task }))
    }),
    entry("continue", "[TASK or all]", "Continue a task, or the cluster", |args, cx| {
        args.task_or_all(cx).map(|task| cx.submit(Command::Continue { task }))
    }),
    entry("task", "[TASK]", "Show a task's plan, context and spending", |args, cx| args.on_task(Action::Task, cx)),
    entry("step", "[TASK]", "Let a task take one step", |args, cx| args.on_task(Action::Step, cx)),
    entry("steer", "[TASK] [TEXT]", "Send a task a message", steer),
    entry("stop", "[TASK]", "Stop a task and keep its partial result", |args, cx| args.on_task(Action::Stop, cx)),
    entry("cancel", "[TASK]", "Cancel a task and all below it", |args, cx| args.on_task(Action::Cancel, cx)),
    entry("retry", "[TASK]", "Retry a task from its last successful step", |args, cx| args.on_task(Action::Retry, cx)),
    entry("rewind", "[TASK] N", "Run a task again from after step N", |args, cx| fork(args, true, cx)),
    entry("fork", "[TASK] [N]", "Retry a task, or rewind it to step N", |args, cx| fork(args, false, cx)),
    entry("reassign", "[TASK] [AGENT]", "Give a task to another agent", reassign),
    entry("undo", "[TASK]", "Undo a task's writes", |args, cx| args.on_task(Action::Undo, cx)),
    entry("changes", "[TASK]", "Show the files that a task has changed", |args, cx| {
        args.on_task(Action::ShowChanges, cx)
    }),
    entry("graph", "[TASK]", "Draw a flow's graph, with each node's state", |args, cx| args.on_task(Action::Graph, cx)),
    entry("priority", "[TASK or CALL] N", "Move work up or down its queue; higher goes first", priority),
    entry("break", "KIND [GLOB]", "Set a breakpoint: agent GLOB, tool GLOB or failure", |args, cx| {
        args.breakpoint().map(|breakpoint| cx.submit(Command::SetBreakpoint(breakpoint)))
    }),
    entry("unbreak", "KIND [GLOB]", "Clear a breakpoint", |args, cx| {
        args.breakpoint().map(|breakpoint| cx.submit(Command::ClearBreakpoint(breakpoint)))
    }),
    entry("rule", "ACTION TOOL [saved]", "Allow, ask or deny a tool, in this run or saved", rule),
    entry("rules", "", "List standing rules and breakpoints", |args, cx| args.perform(Action::Rules, cx)),
    entry("resume", "", "Carry on every unfinished run", |args, cx| {
        args.expect_end().map(|()| cx.submit(Command::Resume { run: None }))
    }),
    entry("reload", "", "Reload the cluster file", |args, cx| args.perform(Action::Reload, cx)),
    entry("overview", "", "Show the run's charts and hints", |args, cx| args.perform(Action::Overview, cx)),
    entry("timeline", "", "Show the run's timeline", |args, cx| args.perform(Action::Timeline, cx)),
    entry("sequence", "", "Show the messages as a sequence diagram", |args, cx| args.on_view(Action::Sequence, cx)),
    entry("tools", "", "Show each tool's statistics", |args, cx| args.perform(Action::Tools, cx)),
    entry("sort", "KEY", "Sort the calls by time, latency, wait, tool or agent", |args, cx| {
        let key = args.rest().unwrap_or_default().to_lowercase();
        cx.selection.sort = key.parse().map_err(|_| format!("Sort by one of: {}.", CallOrder::NAMES.join(", ")))?;
        args.on_view(Action::Pane(2), cx)
    }),
    entry("search", "[TEXT]", "Search all runs", |args, cx| {
        cx.open(SearchView::new(&args.rest().unwrap_or_default()));
        Ok(())
    }),
    entry("faults", "", "List only failures, or everything again", |args, cx| args.perform(Action::FailuresOnly, cx)),
    entry("follow", "", "Keep the working task selected, or stop doing so", |args, cx| {
        args.perform(Action::Follow, cx)
    }),
    entry("copy", "", "Copy the selected or open text", |args, cx| args.on_view(Action::Copy, cx)),
    entry("fleet", "", "Show the workers", |args, cx| args.perform(Action::Fleet, cx)),
    entry("servers", "", "Show the MCP servers", |args, cx| args.perform(Action::Servers, cx)),
    entry("restart", "SERVER", "Restart a server", |args, cx| {
        args.rest().map(|server| servers::restart(&server, cx)).ok_or_else(|| "Name a server.".into())
    }),
    entry("call", "SERVER [TOOL [JSON]]", "Call a tool yourself; the usual rules apply", call),
    entry("schedules", "", "Show the schedules", |args, cx| {
        args.expect_end().map(|()| cx.open(SchedulesView::default()))
    }),
    entry("skills", "", "Show the skills", |args, cx| args.perform(Action::Skills, cx)),
    entry("notes", "", "Show the run's notes", |args, cx| args.perform(Action::Notes, cx)),
    entry("notices", "", "List notices", |args, cx| args.perform(Action::Notices, cx)),
    entry("help", "", "Show keys and commands", |args, cx| args.perform(Action::Help, cx)),
    entry("quit", "", "Quit", |args, cx| args.perform(Action::Quit, cx)),
];

/// The command with the line's first word as its name, or else all that start with it.
pub fn matching(line: &str) -> Vec<&'static ConsoleCommand> {
    let name = line.split_whitespace().next().unwrap_or_default().to_lowercase();
    match COMMANDS.iter().find(|entry| entry.name == name) {
        Some(entry) => vec![entry],
        None => COMMANDS.iter().filter(|entry| entry.name.starts_with(&name)).collect(),
    }
}

/// `selected` is the task that a command acts on unless it names one.
pub fn execute(line: &str, selected: Option<TaskId>, cx: &mut Context) -> CommandResult {
    let mut args = CommandArgs { rest: line.trim(), selected };
    let Some(name) = args.next() else { return Ok(()) };
    match matching(name).as_slice() {
        [] => Err(format!("There is no command `{name}`. `help` lists them.")),
        [entry] => (entry.run)(&mut args, cx),
        several => {
            let names: Vec<_> = several.iter().map(|entry| entry.name).collect();
            Err(format!("`{name}` could be {}.", names.join(", ")))
        }
    }
}

impl ConsoleCommand {
    pub fn synopsis(&self) -> String {
        format!("{} {}", self.name, self.usage).trim_end().to_owned()
    }
}

/// Every command, as the Markdown table of the manual.
pub fn command_table() -> String {
    let mut table = String::from("| Command | Does |\n|---|---|\n");
    for entry in COMMANDS {
        table += &format!("| `:{}` | {} |\n", entry.synopsis(), entry.help);
    }
    table
}

struct CommandArgs<'a> {
    rest: &'a str,
    selected: Option<TaskId>,
}

impl<'a> CommandArgs<'a> {
    fn next(&mut self) -> Option<&'a str> {
        let word = self.rest.split_whitespace().next()?;
        self.rest = self.rest[word.len()..].trim_start();
        Some(word)
    }

    fn rest(&mut self) -> Option<String> {
        Some(std::mem::take(&mut self.rest).to_owned()).filter(|rest| !rest.is_empty())
    }

    fn expect_end(&mut self) -> CommandResult {
        self.rest().map_or(Ok(()), |rest| Err(format!("This command has no use for `{rest}`.")))
    }

    /// Takes the next word only if it parses.
    fn next_as<T: std::str::FromStr>(&mut self) -> Option<T> {
        let value = self.rest.split_whitespace().next()?.parse().ok()?;
        self.next();
        Some(value)
    }

    fn task(&mut self, cx: &Context) -> Result<TaskId, String> {
        match self.next_as() {
            None => self.selected.ok_or_else(|| "No task is selected.".into()),
            Some(task) if cx.store.tasks.contains_key(&task) => Ok(task),
            Some(task) => Err(format!("{task} is not in an open run or the selected one. Try `open {task}` first.")),
        }
    }

    fn task_or_all(&mut self, cx: &Context) -> Result<Option<TaskId>, String> {
        if self.rest.eq_ignore_ascii_case("all") {
            return Ok(None);
        }
        let task = self.task(cx)?;
        self.expect_end().map(|()| Some(task))
    }

    fn item(&mut self, cx: &Context) -> Result<(CallId, Seq), String> {
        let id: CallId = self.next().ok_or("Name the item, such as c12.")?.parse()?;
        cx.store.inbox.get(&id).map(|item| (id, item.raised)).ok_or_else(|| format!("{id} is not in the inbox."))
    }

    fn breakpoint(&mut self) -> Result<Breakpoint, String> {
        match (self.next(), self.rest()) {
            (Some("agent"), Some(glob)) => Ok(Breakpoint::Agent(glob)),
            (Some("tool"), Some(glob)) => Ok(Breakpoint::Tool(glob)),
            (Some("failure"), None) => Ok(Breakpoint::Failure),
            _ => Err("A breakpoint is `agent GLOB`, `tool GLOB` or `failure`.".into()),
        }
    }

    fn perform(&mut self, action: Action, cx: &mut Context) -> CommandResult {
        self.expect_end().map(|()| perform(action, self.selected, cx))
    }

    /// Passes the action to the view beneath the command bar.
    fn on_view(&mut self, action: Action, cx: &mut Context) -> CommandResult {
        self.expect_end().map(|()| cx.navigate(Navigation::Act(action)))
    }

    fn on_task(&mut self, action: Action, cx: &mut Context) -> CommandResult {
        self.selected = Some(self.task(cx)?);
        self.perform(action, cx)
    }
}

fn run(args: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    match args.rest() {
        Some(prompt) => {
            cx.go_home();
            cx.submit(Command::Run { prompt, agent: None });
        }
        None => perform(Action::NewTask, None, cx),
    }
    Ok(())
}

fn open(args: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let id = args.rest().unwrap_or_default();
    if let Ok(task) = id.parse() {
        match cx.store.tasks.get(&task) {
            Some(known) => {
                cx.show_run(known.run, Some(task));
                cx.open(ConversationView::new(task, cx));
            }
            None => {
                cx.go_home();
                cx.query_or_report(
                    async move |client| client.run_of(task).await,
                    move |cx, run| cx.show_run(run, Some(task)),
                );
            }
        }
    } else if let Some(call) = id.parse().ok().filter(|call| cx.store.calls.contains_key(call)) {
        cx.open(detail::call(call, cx));
    } else if let Some(artifact) = id.parse().ok().filter(|artifact| cx.store.artifacts.contains_key(artifact)) {
        cx.open(ArtifactView::new(artifact));
    } else if let (Ok(call), Some(run)) = (id.parse(), cx.run_id().filter(|run| cx.store.has_unread_tasks(*run))) {
        cx.with_steps(StepScope::Run(run), move |cx| {
            if cx.store.calls.contains_key(&call) {
                cx.open(detail::call(call, cx));
            } else {
                cx.show_error(format!("{call} is not a call of the selected run."));
            }
        });
    } else {
        return Err("Name a task (t12), or a call (c87) or an artifact (a3) of the selected run.".into());
    }
    Ok(())
}

fn call(args: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let server = args.next().ok_or("Name a server.")?.to_owned();
    match args.next() {
        None => cx.open(direct_call::picker(server, cx)),
        Some(tool) => {
            let arguments = prompt::parse_arguments(args.rest().as_deref().unwrap_or("{}"))?;
            cx.submit(Command::CallTool { server, tool: tool.into(), arguments });
        }
    }
    Ok(())
}

fn priority(args: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let what = match args.next_as() {
        Some(call) => QueueEntry::Call(call),
        None => QueueEntry::Task(args.task(cx)?),
    };
    let priority = args.rest().and_then(|number| number.parse().ok()).ok_or("Give the priority, a whole number.")?;
    cx.submit(Command::Prioritise { what, priority });
    Ok(())
}

fn steer(args: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let task = args.task(cx)?;
    match args.rest() {
        Some(text) => cx.submit(Command::Steer { task, text }),
        None => perform(Action::Steer, Some(task), cx),
    }
    Ok(())
}

fn fork(args: &mut CommandArgs, needs_step: bool, cx: &mut Context) -> CommandResult {
    let task = args.task(cx)?;
    let at = args.rest().map(|at| at.parse().map_err(|_| format!("`{at}` is not a step number."))).transpose()?;
    let taken = cx.store.tasks.get(&task).map_or(0, |task| cx.store.steps_taken(task));
    match at {
        None if needs_step => return Err("Say how many steps to keep.".into()),
        Some(at) if at > taken => return Err(format!("{task} has taken {}.", count(taken as usize, "step"))),
        _ => cx.with_steps(StepScope::Task(task), move |cx| {
            cx.open(ForkDialog::new(ForkSpec { task, at, ..ForkSpec::default() }, cx));
        }),
    }
    Ok(())
}

fn reassign(args: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let spec = ForkSpec { task: args.task(cx)?, agent: args.rest(), ..ForkSpec::default() };
    cx.with_steps(StepScope::Task(spec.task), move |cx| match spec.agent {
        Some(_) => cx.open(ForkDialog::new(spec, cx)),
        None => cx.open(reassign::picker(spec, cx)),
    });
    Ok(())
}

fn rule(args: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let action =
        serde_json::from_value(args.next().into()).map_err(|_| "A rule starts with `allow`, `ask` or `deny`.")?;
    let tool = args.next().ok_or("Name a tool, or a glob such as git__*.")?.to_owned();
    let run = match args.rest().as_deref() {
        Some("saved") => None,
        Some(other) => return Err(format!("Only `saved` can follow the tool, not `{other}`.")),
        None => Some(cx.run_id().ok_or("No run is selected. Add `saved` to make the rule for every run.")?),
    };
    cx.open(confirm::rule(Rule { tool, agent: None, under: None, args: Default::default(), action }, run));
    Ok(())
}

//! The `:` commands: one table gives their parsing, completion, help and manual.

use std::fmt::Write;

use super::{
    actions::perform,
    context::Navigation,
    dialogs::{confirm, direct_call, fork::ForkDialog, prompt, reassign},
    panes::order::SORTS,
    prelude::*,
    views::{artifact::ArtifactView, detail, inbox::InboxView, inspector::Inspector, search::SearchView, servers},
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
    entry("runs", "", "List the runs", |words, cx| words.perform(Action::Runs, cx)),
    entry("batch", "[FILE DIR]", "Start a batch, or watch those started here", |words, cx| {
        super::views::batches::open(words.rest(), cx);
        Ok(())
    }),
    entry("open", "ID", "Open a task, a call or an artifact", open),
    entry("inbox", "", "Open the inbox", |words, cx| words.perform(Action::Inbox, cx)),
    entry("approve", "CALL", "Show an inbox item, to approve it", |words, cx| {
        let (item, _) = words.item(cx)?;
        words.expect_end().map(|()| cx.open(InboxView::new(Some(item))))
    }),
    entry("deny", "CALL [REASON]", "Deny an inbox item", |words, cx| {
        let item = words.item(cx)?;
        settle(item, InboxDecision::Deny { reason: words.rest() }, cx)
    }),
    entry("answer", "CALL TEXT", "Answer a question, or supply a result", |words, cx| {
        let item = words.item(cx)?;
        settle(item, InboxDecision::Answer { text: words.rest().ok_or("The answer is missing.")? }, cx)
    }),
    entry("pause", "[TASK or all]", "Pause a task and all below it, or the cluster", |words, cx| {
        words.task_or_all(cx).map(|task| cx.submit(Command::Pause { task }))
    }),
    entry("continue", "[TASK or all]", "Continue a task, or the cluster", |words, cx| {
        words.task_or_all(cx).map(|task| cx.submit(Command::Continue { task }))
    }),
    entry("task", "[TASK]", "Show a task's plan, context and spending", |words, cx| {
        words.perform_on_task(Action::Task, cx)
    }),
    entry("step", "[TASK]", "Let a task take one step", |words, cx| words.perform_on_task(Action::Step, cx)),
    entry("steer", "[TASK] [TEXT]", "Send a task a message", steer),
    entry("stop", "[TASK]", "Stop a task and keep its partial result", |words, cx| {
        words.perform_on_task(Action::Stop, cx)
    }),
    entry("cancel", "[TASK]", "Cancel a task and all below it", |words, cx| words.perform_on_task(Action::Cancel, cx)),
    entry("retry", "[TASK]", "Fork a task at its last good step", |words, cx| words.perform_on_task(Action::Retry, cx)),
    entry("rewind", "[TASK] N", "Fork a task, keeping steps 1 to N", |words, cx| fork(words, true, cx)),
    entry("fork", "[TASK] [N]", "Retry, or with N rewind", |words, cx| fork(words, false, cx)),
    entry("reassign", "[TASK] [AGENT]", "Fork a task to another agent", reassign),
    entry("undo", "[TASK]", "Take back a task's writes", |words, cx| words.perform_on_task(Action::Undo, cx)),
    entry("graph", "[TASK]", "Draw a flow's graph, with each node's state", |words, cx| {
        words.perform_on_task(Action::Graph, cx)
    }),
    entry("priority", "[TASK or CALL] N", "Move work up or down its queue; higher goes first", |words, cx| {
        let call =
            words.rest.split_whitespace().next().and_then(|word| word.parse().ok()).inspect(|_| _ = words.next());
        let what = call.map_or_else(|| words.task(cx).map(QueueEntry::Task), |call| Ok(QueueEntry::Call(call)))?;
        let priority =
            words.rest().and_then(|number| number.parse().ok()).ok_or("Give the priority, a whole number.")?;
        cx.submit(Command::Prioritise { what, priority });
        Ok(())
    }),
    entry("break", "KIND [GLOB]", "Set a breakpoint: agent GLOB, tool GLOB or failure", |words, cx| {
        words.breakpoint().map(|breakpoint| cx.submit(Command::SetBreakpoint(breakpoint)))
    }),
    entry("unbreak", "KIND [GLOB]", "Clear a breakpoint", |words, cx| {
        words.breakpoint().map(|breakpoint| cx.submit(Command::ClearBreakpoint(breakpoint)))
    }),
    entry("rule", "ACTION TOOL [saved]", "Allow, ask or deny a tool, in this run or saved", rule),
    entry("rules", "", "List standing rules and breakpoints", |words, cx| words.perform(Action::Rules, cx)),
    entry("resume", "", "Carry on every unfinished run", |words, cx| {
        words.expect_end().map(|()| cx.submit(Command::Resume { run: None }))
    }),
    entry("reload", "", "Reload the cluster file", |words, cx| words.perform(Action::Reload, cx)),
    entry("overview", "", "Show the run's charts and hints", |words, cx| words.perform(Action::Overview, cx)),
    entry("timeline", "", "Show the run's timeline", |words, cx| words.perform(Action::Timeline, cx)),
    entry("sequence", "", "Show the messages as a sequence diagram", |words, cx| {
        words.forward_to_view(Action::Sequence, cx)
    }),
    entry("tools", "", "Show each tool's statistics", |words, cx| words.perform(Action::Tools, cx)),
    entry("sort", "KEY", "Sort the calls by time, latency, wait, tool or agent", |words, cx| {
        let key = words.rest().unwrap_or_default().to_lowercase();
        let found = SORTS.into_iter().find(|(name, _)| *name == key);
        cx.sort = found.ok_or_else(|| format!("Sort by one of: {}.", SORTS.map(|(name, _)| name).join(", ")))?.1;
        words.forward_to_view(Action::Pane(2), cx)
    }),
    entry("search", "[TEXT]", "Search all runs", |words, cx| {
        cx.open(SearchView::new(&words.rest().unwrap_or_default()));
        Ok(())
    }),
    entry("faults", "", "List only what went wrong, or all", |words, cx| words.perform(Action::FailuresOnly, cx)),
    entry("follow", "", "Follow the work, or stop following", |words, cx| words.perform(Action::Follow, cx)),
    entry("copy", "", "Copy the selected or open text", |words, cx| words.forward_to_view(Action::Copy, cx)),
    entry("fleet", "", "Show the workers", |words, cx| words.perform(Action::Fleet, cx)),
    entry("servers", "", "Show the MCP servers", |words, cx| words.perform(Action::Servers, cx)),
    entry("restart", "SERVER", "Restart a server", |words, cx| {
        words.rest().map(|server| servers::restart(&server, cx)).ok_or_else(|| "Name a server.".into())
    }),
    entry("call", "SERVER [TOOL [JSON]]", "Call a tool by hand, through the gate", call),
    entry("skills", "", "Show the skills", |words, cx| words.perform(Action::Skills, cx)),
    entry("notes", "", "Show the run's notes", |words, cx| words.perform(Action::Notes, cx)),
    entry("notices", "", "List notices", |words, cx| words.perform(Action::Notices, cx)),
    entry("help", "", "Show keys and commands", |words, cx| words.perform(Action::Help, cx)),
    entry("quit", "", "Quit", |words, cx| words.perform(Action::Quit, cx)),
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
    let mut words = CommandArgs { rest: line.trim(), selected };
    let Some(name) = words.next() else { return Ok(()) };
    match matching(name).as_slice() {
        [] => Err(format!("There is no command `{name}`. `help` lists them.")),
        [entry] => (entry.run)(&mut words, cx),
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
    COMMANDS.iter().for_each(|entry| _ = writeln!(table, "| `:{}` | {} |", entry.synopsis(), entry.help));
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

    fn task(&mut self, cx: &Context) -> Result<TaskId, String> {
        let named = self.rest.split_whitespace().next().and_then(|word| word.parse().ok());
        let Some(task) = named else { return self.selected.ok_or_else(|| "No task is selected.".into()) };
        self.next();
        match cx.state.tasks.contains_key(&task) {
            true => Ok(task),
            false => Err(format!("{task} is not in an open run or the one on view. Try `open {task}` first.")),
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
        cx.state.inbox.get(&id).map(|item| (id, item.raised)).ok_or_else(|| format!("{id} is not in the inbox."))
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

    /// For an action that the view beneath carries out.
    fn forward_to_view(&mut self, action: Action, cx: &mut Context) -> CommandResult {
        self.expect_end().map(|()| cx.navigation.push(Navigation::Act(action)))
    }

    fn perform_on_task(&mut self, action: Action, cx: &mut Context) -> CommandResult {
        self.selected = Some(self.task(cx)?);
        self.perform(action, cx)
    }
}

fn run(words: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    match words.rest() {
        Some(prompt) => {
            cx.go_home();
            cx.submit(Command::Run { prompt, agent: None });
        }
        None => perform(Action::NewTask, None, cx),
    }
    Ok(())
}

fn open(words: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let id = words.rest().unwrap_or_default();
    if let Ok(task) = id.parse() {
        match cx.state.tasks.get(&task) {
            Some(known) => {
                cx.show_run(known.run, Some(task));
                cx.open(Inspector::new(task, None));
            }
            None => {
                cx.go_home();
                cx.query(
                    async move |client| client.run_of(task).await,
                    move |cx, run| match run {
                        Ok(run) => cx.show_run(run, Some(task)),
                        Err(refusal) => cx.show_error(refusal.to_string()),
                    },
                );
            }
        }
    } else if let Some(call) = id.parse().ok().filter(|call| cx.state.calls.contains_key(call)) {
        cx.open(detail::call(call, cx));
    } else if let Some(artifact) = id.parse().ok().filter(|artifact| cx.state.artifacts.contains_key(artifact)) {
        cx.open(ArtifactView::new(artifact));
    } else {
        return Err("Name a task (t12), or a call (c87) or an artifact (a3) of the run on view.".into());
    }
    Ok(())
}

fn call(words: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let server = words.next().ok_or("Name a server.")?.to_owned();
    match words.next() {
        None => cx.open(direct_call::picker(server, cx)),
        Some(tool) => {
            let arguments = prompt::parse_arguments(words.rest().as_deref().unwrap_or("{}"))?;
            cx.submit(Command::CallTool { server, tool: tool.into(), arguments });
        }
    }
    Ok(())
}

fn settle((item, raised): (CallId, Seq), decision: InboxDecision, cx: &Context) -> CommandResult {
    cx.submit(Command::Resolve { item, raised, decision, by_person: true });
    Ok(())
}

fn steer(words: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let task = words.task(cx)?;
    match words.rest() {
        Some(text) => cx.submit(Command::Steer { task, text }),
        None => perform(Action::Steer, Some(task), cx),
    }
    Ok(())
}

fn fork(words: &mut CommandArgs, needs_step: bool, cx: &mut Context) -> CommandResult {
    let task = words.task(cx)?;
    let at = words.rest().map(|at| at.parse().map_err(|_| format!("`{at}` is not a step number."))).transpose()?;
    let taken = cx.state.tasks.get(&task).map_or(0, Task::steps_taken);
    match at {
        None if needs_step => return Err("Say how many steps to keep.".into()),
        Some(at) if at > taken => return Err(format!("{task} has taken {}.", count(taken as usize, "step"))),
        _ => cx.open(ForkDialog::new(ForkSpec { task, at, ..ForkSpec::default() }, cx)),
    }
    Ok(())
}

fn reassign(words: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let spec = ForkSpec { task: words.task(cx)?, agent: words.rest(), ..ForkSpec::default() };
    match spec.agent {
        Some(_) => cx.open(ForkDialog::new(spec, cx)),
        None => cx.open(reassign::picker(spec, cx)),
    }
    Ok(())
}

fn rule(words: &mut CommandArgs, cx: &mut Context) -> CommandResult {
    let action = match words.next() {
        Some("allow") => RuleAction::Allow,
        Some("ask") => RuleAction::Ask,
        Some("deny") => RuleAction::Deny,
        _ => return Err("A rule starts with `allow`, `ask` or `deny`.".into()),
    };
    let tool = words.next().ok_or("Name a tool, or a glob such as git__*.")?.to_owned();
    let run = match words.rest().as_deref() {
        Some("saved") => None,
        Some(other) => return Err(format!("Only `saved` can follow the tool, not `{other}`.")),
        None => Some(cx.run.ok_or("No run is on view. Add `saved` to make the rule for every run.")?),
    };
    cx.open(confirm::rule(Rule { tool, agent: None, under: None, args: Default::default(), action }, run));
    Ok(())
}

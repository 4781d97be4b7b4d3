//! Carries out an action that the view on top did not handle.

use crate::console::{
    dialogs::{command_bar::CommandBar, confirm, fork::ForkDialog, new_task::NewTaskDialog, prompt, quit, reassign},
    prelude::*,
    views::{
        changes::ChangesView, conversation::ConversationView, fleet::WorkersView, graph, help, inbox::InboxView,
        inspector::Inspector, notes::NotesView, notices, overview::OverviewView, rules::RulesView, runs::RunsView,
        search::SearchView, servers::ServersView, skills::SkillsView, task, timeline::TimelineView, tools::ToolsView,
    },
};

/// The match names every action, so a new one does not compile until it is given a meaning here.
#[deny(clippy::wildcard_enum_match_arm)]
pub fn perform(action: Action, task: Option<TaskId>, cx: &mut Context) {
    match action {
        Action::Inbox => cx.open(InboxView::new(None)),
        Action::NewTask => cx.open(NewTaskDialog::new(cx)),
        Action::Runs => cx.open(RunsView::new(cx)),
        Action::Rules => cx.open(RulesView::default()),
        Action::Notices => cx.open(notices::reader()),
        Action::Overview => cx.open(OverviewView::default()),
        Action::Timeline => cx.open(TimelineView::default()),
        Action::Tools => cx.open(ToolsView::default()),
        Action::Search => cx.open(SearchView::new("")),
        Action::FailuresOnly => cx.selection.failures_only = !cx.selection.failures_only,
        Action::Follow => cx.selection.following = cx.selection.following.xor(Some(Time(0))),
        Action::EventBack | Action::EventForward => cx.scrub_event(action == Action::EventForward),
        Action::SeekBack | Action::SeekForward => cx.scrub_time(action == Action::SeekForward),
        Action::Fleet => cx.open(WorkersView::default()),
        Action::Servers => cx.open(ServersView::default()),
        Action::Skills => cx.open(SkillsView::new(cx)),
        Action::Notes => cx.open(NotesView::default()),
        Action::Help => cx.open(help::reader()),
        Action::Command => cx.open(CommandBar::new(task)),
        Action::Back => cx.close(),
        Action::PauseCluster if cx.store.paused => cx.submit(Command::Continue { task: None }),
        Action::PauseCluster => cx.submit(Command::Pause { task: None }),
        Action::Reload => {
            cx.submit(Command::Reload);
            cx.open(notices::reader());
        }
        Action::Quit => quit::quit(cx),
        Action::NextFailure => Inspector::open_next_failure(None, cx),

        Action::Task => with_task(task, cx, |id, cx| cx.open(task::reader(id, cx))),
        Action::ShowChanges => with_task(task, cx, |id, cx| cx.open(ChangesView::of_task(id, None, cx))),
        Action::Graph => with_task(task, cx, |id, cx| cx.open(graph::reader(id, cx))),
        Action::SaveTest => with_task(task, cx, |id, cx| cx.open(prompt::save_test(cx.store.tasks[&id].run, ""))),
        Action::Retry => with_steps(task, cx, |id, cx| cx.open(ForkDialog::new(fork_of(id), cx))),
        Action::Reassign => with_steps(task, cx, |id, cx| cx.open(reassign::picker(fork_of(id), cx))),
        Action::Undo => with_task(task, cx, |id, cx| cx.open(confirm::undo(id, cx))),
        Action::PreviousStep | Action::NextStep => with_task(task, cx, |id, cx| cx.open(Inspector::new(id, None))),
        Action::Chat => with_task(task, cx, |id, cx| cx.open(ConversationView::new(id, cx))),
        Action::Steer => with_task(task, cx, ConversationView::open_to_write),
        Action::Pause => with_live_task(task, cx, |id, cx| {
            let paused = cx.store.tasks[&id].pause.is_some();
            cx.submit(if paused { Command::Continue { task } } else { Command::Pause { task } });
        }),
        Action::RaisePriority | Action::LowerPriority => with_live_task(task, cx, |id, cx| {
            let change = if action == Action::RaisePriority { 1 } else { -1 };
            let priority = cx.store.tasks[&id].priority.saturating_add(change);
            cx.submit(Command::Prioritise { what: QueueEntry::Task(id), priority });
        }),
        Action::Step => with_live_task(task, cx, |id, cx| cx.submit(Command::Step { task: id })),
        Action::Cancel => with_live_task(task, cx, |id, cx| cx.open(confirm::cancel(id, cx))),
        Action::Stop => with_live_task(task, cx, |id, cx| cx.open(confirm::stop(id, cx))),

        // The rest mean something only to the app or to a view, which has already declined them.
        Action::Copy | Action::Sequence | Action::Pane(_) | Action::Zoom | Action::Filter | Action::Sort => {}
        Action::Down | Action::Up | Action::PageDown | Action::PageUp | Action::Top | Action::Bottom => {}
        Action::Left | Action::Right | Action::ScrollDown | Action::ScrollUp | Action::Next | Action::Previous => {}
        Action::Open | Action::WholeRequest | Action::Rewind | Action::Correct | Action::Restart | Action::CallTool => {
        }
        Action::Older | Action::Newer | Action::Changes | Action::Source | Action::Save | Action::OpenInEditor => {}
        Action::Approve | Action::Deny | Action::Edit | Action::Rule | Action::Mark | Action::Remove => {}
        Action::Inspect | Action::Fold => {}
        Action::NextHunk | Action::PreviousHunk | Action::CheckOutput => {}
        Action::MarkFile | Action::Branch | Action::Comment => {}
        Action::RunNow => {}
        Action::Submit | Action::Newline | Action::Clear | Action::Revert | Action::Background => {}
    }
}

fn fork_of(task: TaskId) -> ForkSpec {
    ForkSpec { task, ..ForkSpec::default() }
}

/// Calls `act` if the task is loaded, and otherwise says why there is no task.
fn with_task(task: Option<TaskId>, cx: &mut Context, act: impl FnOnce(TaskId, &mut Context)) {
    if let Some(id) = task.filter(|id| cx.store.tasks.contains_key(id)) {
        return act(id, cx);
    }
    cx.show_error(match cx.run_id() {
        Some(run) => format!("{run} is still loading."),
        None => format!("There is no task yet. Press {} to start one.", key_for(Action::NewTask)),
    });
}

fn with_steps(task: Option<TaskId>, cx: &mut Context, act: fn(TaskId, &mut Context)) {
    with_task(task, cx, |id, cx| cx.with_steps(StepScope::Task(id), move |cx| act(id, cx)));
}

fn with_live_task(task: Option<TaskId>, cx: &mut Context, act: impl FnOnce(TaskId, &mut Context)) {
    with_task(task, cx, |id, cx| {
        if cx.store.tasks[&id].is_live() {
            act(id, cx);
        } else {
            cx.show_error(format!("{id} has ended. Press {} to retry it.", key_for(Action::Retry)));
        }
    });
}

fn takes_follow_up(task: &Task) -> bool {
    task.driver.capabilities().takes_messages && task.state() == TaskState::Completed && task.parent.is_none()
}

/// Adapts an action's hint to the task's state. An empty hint is hidden.
pub fn hint(action: Action, task: Option<&Task>, cx: &Context) -> Option<&'static str> {
    let live = task.is_some_and(Task::is_live);
    let paused = task.is_some_and(|task| task.pause.is_some());
    let useful = match action {
        _ if cx.scrubber.is_some() => match action {
            Action::EventBack => return Some("back"),
            Action::EventForward => return Some("forward"),
            Action::SeekBack => return Some("jump back"),
            Action::SeekForward => return Some("jump forward"),
            Action::Pause | Action::Step | Action::Retry | Action::Reassign | Action::Cancel => false,
            Action::Graph | Action::RaisePriority | Action::ShowChanges => false,
            _ => !matches!(action, Action::NewTask | Action::Runs | Action::Inbox),
        },
        Action::Pause if paused => return Some("continue"),
        Action::PauseCluster if cx.store.paused => return Some("continue all"),
        Action::Steer if task.is_some_and(takes_follow_up) => return Some("follow up"),
        Action::Pause | Action::Cancel => live,
        Action::Step => paused,
        Action::ShowChanges => task.is_some_and(|task| cx.store.copy_owner(task.id).is_some()),
        Action::Retry => task.is_some() && !live,
        Action::Reassign | Action::Task => task.is_some(),
        Action::Graph => task.is_some_and(|task| task.driver == DriverKind::Flow),
        Action::RaisePriority => task.is_some_and(|task| task.queued),
        Action::NextFailure => cx.open_failures() > 0,
        _ => true,
    };
    (!useful).then_some("")
}

//! What a key does when the view on top leaves it alone: the operator's verbs on the cluster and on a task.

use super::{
    dialogs::{command_bar::CommandBar, confirm, fork::ForkDialog, new_task::NewTaskDialog, prompt, reassign},
    prelude::*,
    views::{
        fleet::WorkersView, graph, help, inbox::InboxView, inspector::Inspector, notes::NotesView, notices,
        overview::OverviewView, rules::RulesView, runs::RunsView, search::SearchView, servers::ServersView,
        skills::SkillsView, task, timeline::TimelineView, tools::ToolsView,
    },
};

pub fn perform(action: Action, task: Option<TaskId>, cx: &mut Context) {
    if matches!(action, Action::Open | Action::Overview | Action::Timeline | Action::Tools | Action::Notes) {
        cx.load_unread_run();
    }
    match action {
        Action::Inbox => cx.open(InboxView::new(None)),
        Action::NewTask => {
            let draft = std::mem::take(&mut cx.draft);
            cx.open(NewTaskDialog::new(&draft, &cx.cluster));
        }
        Action::Runs => cx.open(RunsView::new(cx)),
        Action::Rules => cx.open(RulesView::default()),
        Action::Notices => cx.open(notices::reader()),
        Action::Overview => cx.open(OverviewView::default()),
        Action::Timeline => cx.open(TimelineView::default()),
        Action::Tools => cx.open(ToolsView::default()),
        Action::Search => cx.open(SearchView::new("")),
        Action::FailuresOnly => cx.failures_only = !cx.failures_only,
        Action::Follow => cx.following = cx.following.xor(Some(Time(0))),
        Action::EventBack | Action::EventForward | Action::SeekBack | Action::SeekForward => cx.scrub(action),
        Action::Fleet => cx.open(WorkersView::default()),
        Action::Servers => cx.open(ServersView::default()),
        Action::Skills => cx.open(SkillsView::new(cx)),
        Action::Notes => cx.open(NotesView::default()),
        Action::Help => cx.open(help::reader()),
        Action::Command => cx.open(CommandBar::new(task)),
        Action::Back => cx.close(),
        Action::PauseCluster if cx.state.paused => cx.submit(Command::Continue { task: None }),
        Action::PauseCluster => cx.submit(Command::Pause { task: None }),
        Action::Reload => {
            cx.submit(Command::Reload);
            cx.open(notices::reader());
        }
        Action::Quit if cx.scrubber.is_some() => {
            cx.navigation.push(super::context::Navigation::Quit(super::ConsoleExit::Quit))
        }
        Action::Quit => super::dialogs::quit::quit(cx),
        Action::NextFailure => Inspector::open_next_failure(None, cx),
        Action::Pause | Action::Step | Action::Steer | Action::Cancel | Action::Stop => on_task(action, task, cx),
        Action::Task | Action::Retry | Action::Reassign | Action::Undo => on_task(action, task, cx),
        Action::PreviousStep | Action::NextStep | Action::Graph => on_task(action, task, cx),
        Action::RaisePriority | Action::LowerPriority => on_task(action, task, cx),
        _ => {}
    }
}

fn on_task(action: Action, task: Option<TaskId>, cx: &mut Context) {
    let Some(task) = task.and_then(|task| cx.state.tasks.get(&task)) else {
        return cx.show_error(match cx.run {
            Some(run) if cx.unread_run().is_some() => format!("Press {} to read {run} first.", key_for(Action::Open)),
            Some(run) => format!("{run} has not been read yet."),
            None => format!("There is no task yet. Press {} to start one.", key_for(Action::NewTask)),
        });
    };
    let (id, spec) = (task.id, ForkSpec { task: task.id, ..ForkSpec::default() });
    match action {
        Action::Task => cx.open(task::reader(id, cx)),
        Action::Graph => cx.open(graph::reader(id, cx)),
        Action::Retry => cx.open(ForkDialog::new(spec, cx)),
        Action::Reassign => cx.open(reassign::picker(spec, cx)),
        Action::Undo => cx.open(confirm::undo(id, cx)),
        Action::PreviousStep | Action::NextStep => cx.open(Inspector::new(id, None)),
        Action::Steer if takes_follow_up(task) => cx.open(prompt::follow_up(task)),
        _ if !task.is_live() => {
            cx.show_error(format!("{id} has ended. Press {} to retry it.", key_for(Action::Retry)));
        }
        Action::Pause if task.pause.is_some() => cx.submit(Command::Continue { task: Some(id) }),
        Action::Pause => cx.submit(Command::Pause { task: Some(id) }),
        Action::RaisePriority | Action::LowerPriority => {
            let priority = task.priority.saturating_add(if action == Action::RaisePriority { 1 } else { -1 });
            cx.submit(Command::Prioritise { what: QueueEntry::Task(id), priority });
        }
        Action::Step => cx.submit(Command::Step { task: id }),
        Action::Steer => cx.open(prompt::steer(id, cx)),
        Action::Cancel => cx.open(confirm::cancel(id, cx)),
        Action::Stop => cx.open(confirm::stop(id, cx)),
        _ => {}
    }
}

fn takes_follow_up(task: &Task) -> bool {
    let answered = task.state() == TaskState::Completed && task.driver == DriverKind::Model;
    answered && task.parent.is_none() && task.replaced_by.is_none()
}

/// Fits the hint of a verb to the task's state; an empty one is hidden.
pub fn hint(action: Action, task: Option<&Task>, cx: &Context) -> Option<&'static str> {
    let live = task.is_some_and(Task::is_live);
    let paused = task.is_some_and(|task| task.pause.is_some());
    let useful = match action {
        _ if cx.scrubber.is_some() => match action {
            Action::EventBack => return Some("back"),
            Action::EventForward => return Some("on"),
            Action::SeekBack => return Some("leap back"),
            Action::SeekForward => return Some("leap on"),
            Action::Pause | Action::Step | Action::Retry | Action::Reassign | Action::Cancel => false,
            Action::Graph | Action::RaisePriority => false,
            _ => !matches!(action, Action::NewTask | Action::Runs | Action::Inbox),
        },
        Action::Pause if paused => return Some("continue"),
        Action::PauseCluster if cx.state.paused => return Some("continue all"),
        Action::Steer if task.is_some_and(takes_follow_up) => return Some("follow up"),
        Action::Pause | Action::Cancel => live,
        Action::Step => paused,
        Action::Retry => task.is_some() && !live,
        Action::Reassign | Action::Task => task.is_some(),
        Action::Graph => task.is_some_and(|task| task.driver == DriverKind::Flow),
        Action::RaisePriority => task.is_some_and(|task| task.queued),
        Action::NextFailure => cx.open_failures() > 0,
        _ => true,
    };
    (!useful).then_some("")
}

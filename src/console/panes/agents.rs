//! The Agents pane: the run's tree of tasks, and beneath it what the selected one is saying.

use std::{
    collections::{BTreeSet, HashSet},
    fmt::Write,
};

use super::{Pane, PaneOptions, PaneResponse, filtered_rows::WordFilter, position};
use crate::console::{
    prelude::*,
    views::{
        conversation::ConversationView,
        hints::hint_for,
        task::{plan_progress, todos},
    },
};

/// The rows that the tree leaves for the preview of the selected task.
const PREVIEW_ROWS: usize = 4;
/// Deeper tasks are indented no further.
const MAX_INDENT: usize = 12;

#[derive(Default)]
pub struct AgentsPane {
    rows: Vec<TreeRow>,
    /// What the rows were built from: the run, its task count, the filter, the revision if filtered, and
    /// `failures_only`.
    built_for: Option<(RunId, usize, String, Option<u64>, bool)>,
    collapsed: BTreeSet<TaskId>,
    /// Attempts that were retried have rows of their own.
    shows_replaced: bool,
    cursor: Cursor,
    preview: Pager,
}

#[derive(Clone, Copy)]
struct TreeRow {
    task: TaskId,
    depth: usize,
    /// Bit N is set if the task or its ancestor at depth N has later siblings, so a line is drawn in that column.
    rails: u16,
}

impl AgentsPane {
    fn build(&mut self, options: PaneOptions, state: &State) {
        let tasks = || state.get_tasks(&options.run.tasks);
        // A match is shown with the tasks above it.
        let shown = options.is_filtered().then(|| {
            let mut filter = WordFilter::new(options.filter);
            let write = |text: &mut String, task: &Task| {
                let (waits, about) = (task_mark(task, state).word, truncate(task.description.preview(), 200));
                write!(text, "{} {} {} {waits} {} {about}", task.id, task.agent, task.state(), labels(task, state))
            };
            let has_problem = |task: &Task| task.has_failed() || task.limit.is_some() || task.outage.is_some();
            let matches = tasks()
                .filter(|task| !options.failures_only || has_problem(task))
                .filter(|task| filter.matches(|text| write(text, task)));
            matches
                .flat_map(|task| state.ancestors(task.id))
                .map(|task| state.latest_turn(task.id))
                .collect::<HashSet<_>>()
        });
        let shows_replaced = self.shows_replaced || shown.is_some();
        let is_shown = |task: &TaskId| {
            let has_row = if shows_replaced { state.latest_turn(*task) } else { state.latest_fork(*task) } == *task;
            has_row && shown.as_ref().is_none_or(|shown| shown.contains(task))
        };
        let roots = tasks().filter(|task| task.parent.is_none()).map(|task| task.id).filter(is_shown);
        let mut stack: Vec<_> = roots.map(|task| TreeRow { task, depth: 0, rails: 0 }).collect();
        stack.reverse();
        self.rows.clear();
        while let Some(branch) = stack.pop() {
            self.rows.push(branch);
            let Some(task) = state.tasks.get(&branch.task) else { continue };
            if shown.is_none() && self.collapsed.contains(&task.id) {
                continue;
            }
            let depth = (branch.depth + 1).min(MAX_INDENT);
            let shown_children = children(task, shows_replaced, state).into_iter().filter(is_shown);
            for (from_last, child) in shown_children.rev().enumerate() {
                stack.push(TreeRow { task: child, depth, rails: branch.rails | u16::from(from_last > 0) << depth });
            }
        }
    }

    fn name(&self, branch: TreeRow, task: &Task, mark: &StatusMark, state: &State) -> Vec<Span<'static>> {
        let rail = |depth: usize| match (depth == branch.depth, branch.rails & 1 << depth != 0) {
            (true, true) => "├ ",
            (true, false) => "└ ",
            (false, true) => "│ ",
            (false, false) => "  ",
        };
        let tone = if task.replaced_by.is_some() { Tone::Dim } else { Tone::Plain };
        let mut spans = vec![
            Tone::Border.on((1..=branch.depth).map(rail).collect::<String>()),
            mark.tone.on(format!("{} ", mark.shape)),
            tone.on(&task.agent),
            Tone::Dim.on(labels(task, state)),
        ];
        spans.extend(plan_progress(task).map(|progress| Tone::Accent.on(format!(" {progress}"))));
        spans.extend(task.limit.as_ref().map(|_| Tone::Attention.on(" at limit")));
        if self.collapsed.contains(&task.id) {
            spans.push(Tone::Accent.on(format!(" +{}", children(task, self.shows_replaced, state).len())));
        }
        spans
    }

    fn draw_preview(&mut self, frame: &mut Frame, area: Rect, task: &Task, cx: &Context) {
        let scope = StepScope::Task(task.id);
        if !cx.has_steps(scope) {
            let rest = divider(frame, area, &format!("{} {}", task.agent, task.id));
            return empty_state(frame, rest, &cx.reading_message(scope));
        }
        let heading = |frame: &mut Frame, what: &str| {
            let title = format!("{} {} · {what}", task.agent, task.id);
            let rest = padded(divider(frame, area, &title));
            if let Some(share) = task.last_step().and_then(context_share) {
                let room = usize::from(area.width).saturating_sub(width_of(&one_line(&title)) + 6);
                let note = match room {
                    19.. => [Tone::Dim.on("context ")].into_iter().chain(gauge(share, 6)).collect(),
                    8.. => vec![Tone::Dim.on("ctx "), limit_tone(share).on(percent(share))],
                    _ => Vec::new(),
                };
                label_right(frame, split_top(area, 1).0, note);
            }
            rest
        };
        if let Some(stream) = cx.live.stream(task) {
            let area = heading(frame, "writing");
            let (width, height) = (usize::from(area.width), usize::from(area.height));
            let lines = wrapped(&(tail(stream, 4 * width * height).to_owned() + &shapes("▍")), Tone::Plain, width);
            let hidden = lines.len().saturating_sub(height);
            return put(frame, area, lines.into_iter().skip(hidden));
        }
        let mut document = Document::preview(cx);
        let (mut what, words) = latest_text(task);
        if let Some(reason) = task.pause.as_ref().and_then(|pause| pause.reason.as_deref()) {
            document.text(Tone::Paused, reason);
        }
        if let Some(limit) = &task.limit {
            document.text(Tone::Attention, &**limit);
        }
        let planned = task.is_live() && !task.todos.is_empty();
        let waiting = task.open.in_inbox.first().or(task.outage.as_ref()).and_then(|call| cx.store.inbox.get(call));
        match waiting {
            Some(item) => {
                what = "needs you";
                document.text(Tone::Attention, cx.store.headline(item, exact));
                if let Some(change) = &item.ask.change {
                    document.payload(&change.diff, TextFormat::ExactDiff);
                }
            }
            None if planned => {
                what = "to do";
                // Finished entries are hidden first when there is too little room.
                let next = task.todos.iter().position(|todo| todo.status != TodoStatus::Done).unwrap_or(0);
                let spare = (usize::from(area.height) - 1).saturating_sub(task.todos.len() - next).max(1);
                todos(&mut document, &task.todos[next.saturating_sub(spare)..]);
            }
            None if words != task.description && failure_cause(task).is_none() => document.answer(&words),
            None => document.prose_in(if task.has_failed() { Tone::Bad } else { Tone::Plain }, &words),
        }

        let area = heading(frame, what);
        self.preview.draw_start(frame, area, document);
    }
}

impl Pane for AgentsPane {
    /// Brings the rows up to date, and puts the cursor on the selected task.
    fn refresh(&mut self, options: PaneOptions, cx: &Context) {
        let selected = cx.selected_task().unwrap_or(options.run.root);
        for ancestor in cx.store.ancestors(selected).skip(1) {
            if self.collapsed.remove(&cx.store.latest_turn(ancestor.id)) {
                self.built_for = None;
            }
        }
        let revision = options.is_filtered().then_some(cx.store.revision());
        let wanted =
            Some((options.run.id, options.run.tasks.len(), options.filter.to_owned(), revision, options.failures_only));
        if self.built_for != wanted {
            self.built_for = wanted;
            self.build(options, &cx.store);
        }
        if self.rows.get(self.cursor.index).is_none_or(|branch| branch.task != selected) {
            let find = |rows: &[TreeRow]| rows.iter().position(|branch| branch.task == selected);
            if find(&self.rows).is_none() && !self.shows_replaced && !options.is_filtered() {
                self.shows_replaced = true;
                self.build(options, &cx.store);
            }
            self.cursor.index = find(&self.rows).unwrap_or(0);
        }
    }

    fn cursor(&mut self) -> &mut Cursor {
        &mut self.cursor
    }

    fn selection(&self) -> Option<TaskId> {
        self.rows.get(self.cursor.index).map(|branch| branch.task)
    }

    fn copyable(&self, _options: PaneOptions, cx: &Context) -> Option<Payload> {
        Some(latest_text(cx.store.tasks.get(&cx.selected_task()?)?).1)
    }

    fn title_note(&self, options: PaneOptions, _room: usize, _cx: &Context) -> Vec<Span<'static>> {
        let mut note = vec![Tone::Dim.on(format!("run {} · ", options.run.id))];
        note.extend(position(&self.cursor, self.rows.len(), options));
        if self.rows.is_empty() { Vec::new() } else { note }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, options: PaneOptions, cx: &Context) {
        if self.rows.is_empty() {
            return options.draw_empty(frame, area, "tasks", cx);
        }
        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let room = if height > 2 * PREVIEW_ROWS { height - PREVIEW_ROWS } else { height };
        let (tree, words) = split_top(area, self.rows.len().max(height / 3).min(room));

        let visible: Vec<_> = (self.rows[self.cursor.window(self.rows.len(), tree)].iter())
            .filter_map(|branch| {
                let task = cx.store.tasks.get(&branch.task)?;
                let mark = task_mark(task, &cx.store);
                let elapsed = clock(task.age(cx.now));
                Some((task, self.name(*branch, task, &mark, &cx.store), mark, elapsed))
            })
            .collect();
        let id_width = widest(visible.iter().map(|(task, ..)| task.id.to_string()), 8);
        let time_width = widest(visible.iter().map(|(.., elapsed)| elapsed), 8);
        let name_room = width.saturating_sub(id_width + time_width + 14);
        let name_width = visible.iter().map(|(_, name, ..)| spans_width(name) + 1).max().unwrap_or(0);
        let rows = visible.into_iter().map(|(task, name, mark, elapsed)| {
            let roomy = name_room >= name_width + 12;
            let row = if roomy { Row::new().left(name_width, name) } else { Row::new().fill(name) };
            let status = match task.state() {
                TaskState::Completed => Tone::Dim.on(count(cx.store.steps_taken(task) as usize, "step")),
                _ => mark.tone.on(mark.word),
            };
            let row = row.left(id_width, [Tone::Dim.on(task.id.to_string())]).left(9, [status]);
            // Where room is short, the names matter more than the clocks.
            let row = row.right(if name_room + 1 < name_width { 0 } else { time_width }, Tone::Dim.on(elapsed));
            if roomy { row.gap().fill([row_summary(task, name_room - name_width - 3, cx)]) } else { row }
        });
        self.cursor.draw(frame, tree, if options.focused { Highlight::Full } else { Highlight::Gutter }, rows);

        if words.height > 1
            && let Some(task) = cx.selected_task().and_then(|id| cx.store.tasks.get(&id))
        {
            self.draw_preview(frame, words, task, cx);
        }
    }

    fn act(&mut self, action: Action, _options: PaneOptions, cx: &Context) -> Option<PaneResponse> {
        let moved = self.cursor.act(action, self.rows.len());
        let task = cx.store.tasks.get(&self.rows.get(self.cursor.index)?.task)?;
        match action {
            _ if moved => return Some(PaneResponse::Select(task.id)),
            Action::Open => return Some(PaneResponse::Open(Box::new(ConversationView::new(task.id, cx)))),
            Action::Left if self.shows_replaced && task.fork.is_some() && task.replaced_by.is_none() => {
                self.shows_replaced = false;
            }
            Action::Left
                if children(task, self.shows_replaced, &cx.store).is_empty() || !self.collapsed.insert(task.id) =>
            {
                let parent = |id| if self.shows_replaced { id } else { cx.store.latest_fork(id) };
                return task.parent.map(parent).map(PaneResponse::Select);
            }
            Action::Left => {}
            Action::Right => {
                self.shows_replaced |= !self.collapsed.remove(&task.id) && task.fork.is_some();
            }
            _ => return None,
        }
        self.built_for = None;
        Some(PaneResponse::Moved)
    }
}

/// The tasks under a row: its own children, and those of the earlier turns and attempts that it stands for.
fn children(task: &Task, shows_replaced: bool, state: &State) -> Vec<TaskId> {
    if task.fork.is_none() {
        return task.children.clone();
    }
    let mut found = BTreeSet::new();
    for turn in state.attempts(task.id) {
        found.extend(&turn.children);
        if !state.is_follow_up(turn) {
            break;
        }
    }
    if !shows_replaced {
        let kept = task.calls().filter_map(|call| state.calls.get(&call)?.child);
        found.extend(kept.map(|child| state.latest_fork(child)));
        let earlier = state.attempts(task.id).flat_map(|attempt| state.get_tasks(&attempt.children));
        found.extend(earlier.filter(|child| child.is_live()).map(|child| child.id));
    }
    found.into_iter().collect()
}

/// Labels for a task that is not an ordinary model task, such as ` flow` or ` attempt 2`.
fn labels(task: &Task, state: &State) -> String {
    let driver = match task.driver {
        DriverKind::Flow => " flow",
        DriverKind::Remote => " remote",
        DriverKind::External => " external",
        DriverKind::Direct if task.is_gateway_call() => " gateway",
        DriverKind::Direct => " by hand",
        DriverKind::Model | DriverKind::Undo => "",
    };
    format!("{driver}{}", origin(task, state))
}

fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// The rest of a task's row: why it failed, the end of what it is writing, or what it was asked.
fn row_summary(task: &Task, width: usize, cx: &Context) -> Span<'static> {
    let doing = task.todos.iter().find(|todo| task.is_live() && todo.status == TodoStatus::Doing);
    match (failure_cause(task), cx.live.stream(task)) {
        (Some(error), _) if task.has_failed() => Tone::Bad.quote(error),
        (_, Some(stream)) if stream.len() > width => Tone::Working.quote(shapes("…") + tail(stream, width - 1)),
        (_, Some(stream)) => Tone::Working.quote(stream),
        _ if let Some((word, why)) = hint_for(task, cx) => Tone::Attention.on(format!("{word}: {why}")),
        _ if let Some(todo) = doing => Tone::Plain.quote(&todo.text),
        _ => Tone::Dim.quote(match task.driver {
            DriverKind::Direct => arguments_summary(&task.description),
            DriverKind::Model | DriverKind::Flow | DriverKind::Remote | DriverKind::External | DriverKind::Undo => {
                excerpt(task.description.preview(), 300)
            }
        }),
    }
}

fn latest_text(task: &Task) -> (&'static str, Payload) {
    let said = task.steps.iter().rev().take(2).find_map(|step| step.reply.as_ref()).map(|reply| &reply.text);
    match (&task.end, said) {
        _ if let Some(cause) = failure_cause(task) => ("cause", Payload::Inline(cause.into())),
        (Some(TaskEnd { result: Some(result), .. }), _) => ("result", result.clone()),
        (_, Some(said)) if said.bytes() > 0 => ("last said", said.clone()),
        _ => ("asked to", task.description.clone()),
    }
}

//! The lines around every view: the header, the error banner, the status line and the hint bar.

use std::collections::HashSet;

use itertools::Itertools;
use ratatui::layout::Constraint::{Fill, Length};

use super::item;
use crate::console::{
    input::{actions, keymap::bindings},
    prelude::*,
};

const MAX_STATUS_LINES: usize = 3;
/// A status message is left out if it has fewer cells than this.
const MIN_MESSAGE_WIDTH: usize = 14;

/// Draws all but the hints. Returns the room left for the view, and that for the hints.
pub fn draw(frame: &mut Frame, cx: &Context, in_inbox: bool, in_dialog: bool) -> (Rect, Rect) {
    let width = usize::from(frame.area().width);
    let lost = cx.connection.lost.as_ref().map(|why| format!("Reconnecting. The screen may be out of date: {why}"));
    let journal_error =
        cx.live.journal_error.as_ref().map(|why| format!("The journal cannot be written, so no call starts: {why}"));
    let banner = lost.or(journal_error).map_or(Vec::new(), |text| {
        let lines = wrapped(&text, Tone::Banner, width.saturating_sub(2)).into_iter().take(MAX_STATUS_LINES);
        lines.map(|line| Row::new().gap().fill(line.spans).line(width).style(Tone::Banner.style())).collect()
    });
    let mut status = status(cx, width, in_inbox, in_dialog);
    status.splice(0..0, cx.scrubber.as_ref().map(|scrubber| scrubber.line(width)));
    let heights = [Length(1), Length(banner.len() as u16), Fill(1), Length(status.len() as u16), Length(1)];
    let [top, banner_area, body, status_area, hints] = Layout::vertical(heights).areas(frame.area());
    put(frame, top, [header(cx, width)]);
    put(frame, banner_area, banner);
    put(frame, status_area, status);
    (body, hints)
}

fn header(cx: &Context, width: usize) -> Line<'static> {
    let mut facts = Vec::new();
    let mut fact = |tone: Tone, text: String| facts.push((tone, format!("  {text}")));
    if cx.connection.is_remote {
        fact(Tone::Dim, if cx.connection.read_only { "read-only" } else { "attached" }.into());
    }
    if cx.store.paused {
        fact(Tone::Paused, "‖ cluster paused".into());
    }
    let run = cx.viewed_run();
    match run.and_then(|run| Some((run.live_tasks, cx.store.tasks.get(&run.root)?))) {
        Some((0, root)) => {
            let (mark, tone) = state_mark(root.state());
            fact(tone, format!("{mark} {} {}", root.run, root.state()));
        }
        Some((_, root)) if root.pause.is_some() => {
            let busy = cx.store.get_tasks(cx.store.index.busy()).any(|task| task.run == root.run);
            fact(Tone::Paused, format!("‖ {} {}", root.run, if busy { "pausing" } else { "paused" }));
        }
        Some((live, root)) => {
            let queued = cx.store.index.queued_in(root.run);
            if let working @ 1.. = live.saturating_sub(queued + waiting_for_operator(root.run, &cx.store)) {
                fact(Tone::Working, format!("● {working} working"));
            }
            if queued > 0 {
                fact(Tone::Dim, format!("○ {queued} queued"));
            }
        }
        None => {}
    }
    match cx.store.inbox.len() {
        0 => {}
        1 => fact(Tone::Attention, "◆ 1 needs you".into()),
        items => fact(Tone::Attention, format!("◆ {items} need you")),
    }
    if let failed @ 1.. = cx.open_failures() {
        fact(Tone::Bad, format!("✕ {failed} failed"));
    }
    match cx.live.servers_down().collect::<Vec<_>>().as_slice() {
        [] => {}
        [server] => fact(Tone::Bad, format!("✕ {} is down", cut(&server.name, 16))),
        servers => fact(Tone::Bad, format!("✕ {} servers are down", servers.len())),
    }
    match cx.live.fleet().map(|fleet| (&fleet.error, fleet.unserved().next())) {
        Some((Some(_), _)) => fact(Tone::Bad, "✕ workers unreachable".into()),
        Some((None, Some(agent))) => fact(Tone::Attention, format!("○ no worker for {}", cut(&agent.name, 16))),
        _ => {}
    }
    if let Some(share @ NEAR_LIMIT..) = run.and_then(|run| budget_share(run.usage, cx.cluster.budget)) {
        fact(limit_tone(share), format!("{} of budget", percent(share)));
    }
    let others = cx.store.runs.values().filter(|other| other.is_open() && Some(other.id) != cx.run_id()).count();
    if others > 0 {
        fact(Tone::Dim, format!("+{}", count(others, "open run")));
    }
    if !cx.store.breakpoints.is_empty() {
        fact(Tone::Paused, count(cx.store.breakpoints.len(), "breakpoint"));
    }

    for (on, mode) in [(cx.selection.failures_only, "failures only"), (cx.selection.following.is_some(), "following")] {
        if on {
            fact(Tone::Heading, mode.into());
        }
    }

    let mut left = vec![Tone::Brand.on(" flightdeck ")];
    // Dim facts are dropped first to make room for problems. The first, the kind of connection, always stays.
    while spans_width(&left) + facts.iter().map(|(_, text)| width_of(&one_line(text))).sum::<usize>() >= width
        && let Some(place @ 1..) = facts.iter().rposition(|(tone, _)| *tone == Tone::Dim)
    {
        facts.remove(place);
    }
    let facts: Vec<_> = facts.into_iter().map(|(tone, text)| tone.on(text)).collect();
    let name = format!(" {} ", cut(&cx.cluster.name, width / 4));
    if spans_width(&left) + width_of(&name) + spans_width(&facts) < width {
        left.push(Tone::Strong.on(name));
    }
    left.extend(facts);
    let mut totals = run.map_or(Vec::new(), |run| {
        let tokens = (run.usage.tokens() > 0).then(|| format!("{} tokens", amount(run.usage.tokens())));
        let cost = (run.usage.cost > 0.0).then(|| cx.money(run.usage.cost));
        [tokens, cost, Some(clock(run.ended.unwrap_or(cx.now).since(run.began)))].into_iter().flatten().collect()
    });
    let room = width.saturating_sub(spans_width(&left) + 3);
    while width_of(&one_line(&totals.join("  "))) > room {
        totals.remove(0);
    }
    let totals = Tone::Dim.on(totals.join("  "));
    Row::new().fill(left).right(width_of(&totals.content), totals).line(width)
}

/// Counts the run's tasks that can do nothing until the operator answers, and those that wait only for such tasks.
fn waiting_for_operator(run: RunId, state: &State) -> usize {
    let held = state.outages.values().flat_map(|(_, tasks)| tasks);
    let mut to_check: Vec<_> = state.get_tasks(state.inbox.values().map(|item| &item.task).chain(held)).collect();
    let mut waiting = HashSet::new();
    while let Some(task) = to_check.pop() {
        if task.run != run || waiting.contains(&task.id) {
            continue;
        }
        let is_blocked = |call: &Call| {
            state.inbox.contains_key(&call.id) || call.child.is_some_and(|it| waiting.contains(&state.latest_fork(it)))
        };
        let waits = matches!(task.waiting_on(), Some(WaitingOn::Operator | WaitingOn::Children))
            && task.open.running.is_empty()
            && state.get_calls(&task.open.delegated).all(is_blocked);
        if waits {
            waiting.insert(task.id);
        }
        if waits || !task.is_live() {
            to_check.extend(state.get_tasks(&task.parent));
        }
    }
    waiting.len()
}

fn status(cx: &Context, width: usize, in_inbox: bool, in_dialog: bool) -> Vec<Line<'static>> {
    let indented = |spans| Row::new().gap().fill(spans).line(width);
    let waiting = if in_inbox { None } else { cx.store.inbox.values().min_by_key(|item| item.raised) };
    if let Some(item) = waiting {
        item::prefetch(item, cx);
    }
    let message = cx.status.message.as_ref().map(|(tone, text)| match text.trim().split_once('\n') {
        Some((first, _)) => (*tone, format!("{first}  ({} shows the rest)", key_for(Action::Notices))),
        None => (*tone, text.clone()),
    });
    match (waiting, message) {
        (None, Some((tone, text))) | (_, Some((tone @ Tone::Bad, text))) => {
            let lines = wrapped(&text, tone, width.saturating_sub(2));
            lines.into_iter().take(MAX_STATUS_LINES).map(|line| indented(line.spans)).collect()
        }
        (Some(item), message) => {
            let review =
                if in_dialog { String::new() } else { format!("  press {} to review", key_for(Action::Inbox)) };
            let headline = format!("{} {}", shapes("◆"), cx.store.headline(item, exact));
            let headline = cut(&one_line(&headline), width.saturating_sub(review.len() + 2));
            let mut spans = vec![Tone::Attention.quote(headline), Tone::Accent.on(review)];
            if let Some((tone, text)) = message
                && spans_width(&spans) + MIN_MESSAGE_WIDTH <= width
            {
                spans.push(tone.on(format!("   {text}")));
            }
            vec![indented(spans)]
        }
        (None, None) if in_dialog => vec![Line::default()],
        (None, None) => vec![Line::from(other_views(cx, width))],
    }
}

/// The keys of the other views, as many as fit.
fn other_views(cx: &Context, width: usize) -> Vec<Span<'static>> {
    let has_fleet = cx.live.fleet().is_some_and(|fleet| !fleet.agents.is_empty());
    let views = bindings(&[KeyScope::Views]).filter(|view| has_fleet || view.action != Action::Fleet);
    let mut spans = vec![Span::raw(" ")];
    for (key, name) in views.filter_map(|view| Some((view.keys.first()?, view.hint.as_ref()?))) {
        if spans_width(&spans) + width_of(key) + 1 + width_of(name) > width {
            break;
        }
        spans.extend([Tone::Accent.on(key), Tone::Dim.on(format!(" {name}  "))]);
    }
    spans
}

/// Draws as many of the view's keys as fit, and the help key.
pub fn draw_hints(frame: &mut Frame, area: Rect, view: &mut dyn View, cx: &Context) {
    let is_one_line = view.editor().is_some_and(|editor| editor.is_one_line());
    let hint = |key: &str, words: &str| [Tone::Heading.on(key), Tone::Dim.on(format!(" {words}  "))];
    let help =
        if view.scopes().contains(&KeyScope::Global) { hint(key_for(Action::Help), "help").into() } else { vec![] };
    let task = view.task(cx).and_then(|task| cx.store.tasks.get(&task));
    // The keys that answer a waiting item matter most.
    let mut scopes = view.scopes().to_vec();
    scopes.sort_by_key(|scope| *scope != KeyScope::Inbox);
    let mut offered: Vec<_> = bindings(&scopes)
        .unique_by(|binding| binding.action)
        .filter(|binding| binding.action != Action::Newline || !is_one_line)
        .filter_map(|binding| {
            let words = view.hint(binding.action, cx).or_else(|| actions::hint(binding.action, task, cx));
            let words = words.or(binding.hint.as_deref()).filter(|words| !words.is_empty())?;
            Some((binding.action, hint(binding.keys.first()?, words)))
        })
        .collect();
    // A narrow screen drops these last.
    let essential =
        |action| action == Action::Back || (action == Action::NewTask && view.scopes().contains(&KeyScope::Panes));
    let room = usize::from(area.width).saturating_sub(spans_width(&help));
    while offered.iter().map(|(_, spans)| spans_width(spans)).sum::<usize>() > room {
        offered.remove(offered.iter().rposition(|(action, _)| !essential(*action)).unwrap_or(0));
    }
    let spans = std::iter::once(Span::raw(" ")).chain(offered.into_iter().flat_map(|(_, spans)| spans)).chain(help);
    put(frame, area, [Line::from_iter(spans)]);
}

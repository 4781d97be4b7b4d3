//! The lines around every view: the header, the fault banner, the status line and the hint bar.

use std::collections::HashSet;

use super::{actions, keymap::bindings, prelude::*, views::item};

const MAX_STATUS_LINES: usize = 3;
/// In fewer cells a message would be only a scrap.
const MIN_MESSAGE_WIDTH: usize = 14;

/// Draws all but the hints. Returns the room left for the view, and that for the hints.
pub fn draw(frame: &mut Frame, cx: &Context, in_inbox: bool, in_dialog: bool) -> (Rect, Rect) {
    let width = usize::from(frame.area().width);
    let lost = cx.connection.lost.as_ref().map(|why| format!("Reconnecting, and nothing below is live: {why}"));
    let fault =
        || cx.journal_error.as_ref().map(|fault| format!("The journal cannot be written, so no call starts: {fault}"));
    let banner = lost.or_else(fault).map_or(Vec::new(), |text| {
        let lines = wrapped(&text, Tone::Banner, width.saturating_sub(2)).into_iter().take(MAX_STATUS_LINES);
        lines.map(|line| Row::new().gap().fill(line.spans).line(width).style(Tone::Banner.style())).collect()
    });
    let mut status = status(cx, width, in_inbox, in_dialog);
    status.splice(0..0, cx.scrubber.as_ref().map(|scrubber| scrubber.line(width)));
    let heights = [1, banner.len() as u16, 0, status.len() as u16, 1];
    let heights = std::array::from_fn::<_, 5, _>(|row| match row {
        2 => Constraint::Fill(1),
        _ => Constraint::Length(heights[row]),
    });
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
    if cx.state.paused {
        fact(Tone::Paused, "‖ cluster paused".into());
    }
    let run = cx.viewed_run();
    match run.and_then(|run| Some((run.live_tasks, cx.state.tasks.get(&run.root)?))) {
        Some((0, root)) => {
            let (mark, tone) = state_mark(root.state());
            fact(tone, format!("{mark} {} {}", root.run, root.state()));
        }
        Some((_, root)) if root.pause.is_some() => {
            let at_work = cx.busy.iter().filter_map(|id| cx.state.tasks.get(id)).any(|task| task.run == root.run);
            fact(Tone::Paused, format!("‖ {} {}", root.run, if at_work { "pausing" } else { "paused" }));
        }
        Some((live, root)) => {
            let queued = cx.queued_in(root.run);
            if let working @ 1.. = live.saturating_sub(queued) {
                fact(Tone::Working, format!("● {working} working"));
            }
            if queued > 0 {
                fact(Tone::Dim, format!("○ {queued} queued"));
            }
        }
        None => {}
    }
    match cx.state.inbox.len() {
        0 => {}
        1 => fact(Tone::Attention, "◆ 1 needs you".into()),
        items => fact(Tone::Attention, format!("◆ {items} need you")),
    }
    if let failed @ 1.. = cx.open_failures() {
        fact(Tone::Bad, format!("✕ {failed} failed"));
    }
    match Vec::from_iter(cx.watch.servers_down()).as_slice() {
        [] => {}
        [server] => fact(Tone::Bad, format!("✕ {} is down", cut(&server.name, 16))),
        servers => fact(Tone::Bad, format!("✕ {} servers are down", servers.len())),
    }
    match cx.watch.fleet().map(|fleet| (&fleet.error, fleet.unserved().next())) {
        Some((Some(_), _)) => fact(Tone::Bad, "✕ workers out of reach".into()),
        Some((None, Some(agent))) => fact(Tone::Attention, format!("○ no worker for {}", cut(&agent.name, 16))),
        _ => {}
    }
    if let Some(share @ NEAR_LIMIT..) = run.and_then(|run| budget_share(run.usage, cx.cluster.budget)) {
        fact(limit_tone(share), format!("{} of budget", percent(share)));
    }
    if let others @ 1.. = cx.state.runs.values().filter(|other| other.is_open() && Some(other.id) != cx.run).count() {
        fact(Tone::Dim, format!("+{}", count(others, "open run")));
    }
    if !cx.state.breakpoints.is_empty() {
        fact(Tone::Paused, count(cx.state.breakpoints.len(), "breakpoint"));
    }

    for (on, mode) in [(cx.failures_only, "faults only"), (cx.following.is_some(), "following")] {
        if on {
            fact(Tone::Heading, mode.into());
        }
    }

    let mut left = vec![Tone::Brand.on(" flightdeck ")];
    // What is dim gives way to what is wrong. How the console is connected comes first, and stays.
    while spans_width(&left) + facts.iter().map(|(_, text)| width_of(&one_line(text))).sum::<usize>() >= width
        && let Some(place @ 1..) = facts.iter().rposition(|(tone, _)| *tone == Tone::Dim)
    {
        facts.remove(place);
    }
    let facts = Vec::from_iter(facts.into_iter().map(|(tone, text)| tone.on(text)));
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

fn status(cx: &Context, width: usize, in_inbox: bool, in_dialog: bool) -> Vec<Line<'static>> {
    let indented = |spans| Row::new().gap().fill(spans).line(width);
    let waiting = cx.state.inbox.values().min_by_key(|item| item.raised).filter(|_| !in_inbox);
    waiting.into_iter().for_each(|item| item::prefetch(item, cx));
    let message = cx.status.as_ref().map(|(tone, text)| match text.trim().split_once('\n') {
        Some((first, _)) => (*tone, format!("{first}  ({} shows the rest)", key_for(Action::Notices))),
        None => (*tone, text.clone()),
    });
    match (waiting, message) {
        (None, Some((tone, text))) | (_, Some((tone @ Tone::Bad, text))) => {
            let lines = wrapped(&text, tone, width.saturating_sub(2));
            lines.into_iter().take(MAX_STATUS_LINES).map(|line| indented(line.spans)).collect()
        }
        (Some(item), message) => {
            let review = if in_dialog { String::new() } else { format!("  {} review", key_for(Action::Inbox)) };
            let headline = format!("{} {}", shapes("◆"), item::headline(item, &cx.state));
            let headline = cut(&one_line(&headline), width.saturating_sub(review.len() + 2));
            let mut spans = vec![Tone::Attention.quote(headline), Tone::Accent.on(review)];
            let has_room = spans_width(&spans) + MIN_MESSAGE_WIDTH <= width;
            spans.extend(message.filter(|_| has_room).map(|(tone, text)| tone.on(format!("   {text}"))));
            vec![indented(spans)]
        }
        (None, None) if in_dialog => vec![Line::default()],
        (None, None) => vec![Line::from(other_views(cx, width))],
    }
}

/// The keys of as many as fit whole.
fn other_views(cx: &Context, width: usize) -> Vec<Span<'static>> {
    let has_fleet = cx.watch.fleet().is_some_and(|fleet| !fleet.agents.is_empty());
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

/// As many of the view's keys as fit, and the way to the rest.
pub fn draw_hints(frame: &mut Frame, area: Rect, view: &dyn View, cx: &Context) {
    let hint = |key: &str, words: &str| [Tone::Heading.on(key), Tone::Dim.on(format!(" {words}  "))];
    let help =
        if view.scopes().contains(&KeyScope::Global) { hint(key_for(Action::Help), "help").into() } else { vec![] };
    let task = view.task(cx).and_then(|task| cx.state.tasks.get(&task));
    let mut met = HashSet::new();
    let mut offered: Vec<_> = bindings(view.scopes())
        .filter(|binding| met.insert(binding.action))
        .filter_map(|binding| {
            let words = view.hint(binding.action, cx).or_else(|| actions::hint(binding.action, task, cx));
            let words = words.or(binding.hint.as_deref()).filter(|words| !words.is_empty())?;
            Some((binding.action, hint(binding.keys.first()?, words)))
        })
        .collect();
    // These must not be what a narrow screen leaves out.
    let essential =
        |action| action == Action::Back || (action == Action::NewTask && view.scopes().contains(&KeyScope::Panes));
    let room = usize::from(area.width).saturating_sub(spans_width(&help));
    while offered.iter().map(|(_, spans)| spans_width(spans)).sum::<usize>() > room {
        offered.remove(offered.iter().rposition(|(action, _)| !essential(*action)).unwrap_or(0));
    }
    let spans = std::iter::once(Span::raw(" ")).chain(offered.into_iter().flat_map(|(_, spans)| spans)).chain(help);
    put(frame, area, [Line::from_iter(spans)]);
}

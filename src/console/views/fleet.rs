//! The workers: how each is doing, its load, and the tasks that it holds.

use crate::console::prelude::*;

/// The limit for each list beneath the table.
const MAX_TASKS_SHOWN: usize = 200;
const LOAD_CELLS: usize = 8;

#[derive(Default)]
pub struct WorkersView {
    browser: Browser,
}

fn mark(worker: &WorkerView, fleet: &FleetView) -> Span<'static> {
    match worker.state {
        _ if fleet.error.is_some() => Tone::Bad.on("✕ cut off"),
        WorkerState::Ready if worker.agents.iter().any(|load| load.error.is_some()) => Tone::Bad.on("✕ faulty"),
        WorkerState::Ready => Tone::Good.on("✓ ready"),
        WorkerState::Silent => Tone::Attention.on("◆ silent"),
        WorkerState::Draining => Tone::Paused.on("■ draining"),
    }
}

fn load_of(worker: &WorkerView) -> Vec<Span<'static>> {
    let sum = |part: fn(&WorkerLoad) -> usize| worker.agents.iter().map(part).fold(0, usize::saturating_add);
    let (working, capacity) = (sum(|load| load.working), sum(|load| load.capacity));
    let tone = if working > 0 { Tone::Working } else { Tone::Dim };
    let bar = meter(working as f64 / capacity.max(1) as f64, LOAD_CELLS, tone);
    bar.into_iter().chain([tone.on(format!(" {working}/{capacity}"))]).collect()
}

fn queues(fleet: &FleetView) -> Vec<Span<'static>> {
    let words = |agent: &FleetAgent| match agent.workers {
        0 => Tone::Attention.on(format!("{} queued for {}, which has no worker", agent.waiting, agent.name)),
        _ => Tone::Plain.on(format!("{} queued for {}", agent.waiting, agent.name)),
    };
    let queued = fleet.agents.iter().filter(|agent| agent.waiting > 0);
    queued.flat_map(|agent| [Tone::Dim.on(" · "), words(agent)]).skip(1).collect()
}

fn why_no_workers(fleet: &FleetView) -> String {
    if fleet.agents.is_empty() {
        return "Every agent runs in this process.\nAdd `fleet:` to the cluster file to move some to workers.".into();
    }
    let waiting = match fleet.agents.iter().map(|agent| agent.waiting).sum() {
        0 => String::new(),
        tasks => format!(", with {} queued", count(tasks, "task")),
    };
    match &fleet.error {
        Some(error) => format!("No worker can be reached{waiting}.\n{error}"),
        None => format!("No worker has joined at {}{waiting}.\nStart one with: flightdeck worker", fleet.url),
    }
}

fn describe(document: &mut Document, fleet: &FleetView, worker: &WorkerView) {
    document.fields("Fault", Tone::Bad, &fleet.error);
    let width = widest(worker.agents.iter().map(|load| &*load.agent), 24).max(8) + 2;
    for WorkerLoad { agent, working, capacity, error } in &worker.agents {
        match error {
            Some(error) => document.labelled(agent, width, Tone::Bad, error),
            None => document.labelled(agent, width, Tone::Plain, format!("{working} of {capacity} busy")),
        }
    }
    list_tasks(document, ("Its tasks", "waiting tasks do not count towards its load"), &[worker]);
    let others: Vec<_> = fleet.workers.iter().filter(|other| !std::ptr::eq(*other, worker)).collect();
    list_tasks(document, ("On other workers", ""), &others);
}

fn list_tasks(document: &mut Document, (title, note): (&str, &str), workers: &[&WorkerView]) {
    let cx = document.cx;
    let held = workers.iter().flat_map(|worker| worker.tasks.iter().map(move |id| (worker, id)));
    let known = held.filter_map(|(worker, id)| Some((worker, cx.store.tasks.get(id)?)));
    let tasks: Vec<_> = known.take(MAX_TASKS_SHOWN).collect();
    if tasks.is_empty() {
        return;
    }
    document.heading(title, note);
    let all = cx.live.fleet().into_iter().flat_map(|fleet| &fleet.workers);
    let name_width = widest(all.map(|worker| &*worker.name), 24);
    let agent_width = widest(cx.live.fleet().into_iter().flat_map(|fleet| &fleet.agents).map(|it| &*it.name), 20);
    for (worker, task) in &tasks {
        let mark = task_mark(task, &cx.store);
        let cells = [
            fit(vec![Tone::Dim.on(&*worker.name)], name_width + 2),
            fit(vec![mark.span()], 13),
            fit(vec![Tone::Plain.on(&*task.agent), Tone::Dim.on(format!(" {}", task.id))], agent_width + 8),
            vec![Tone::Plain.quote(excerpt(task.description.preview(), 200))],
        ];
        document.line(cells.into_iter().flatten());
    }
    if let more @ 1.. = workers.iter().map(|worker| worker.tasks.len()).sum::<usize>() - tasks.len() {
        document.text(Tone::Dim, format!("and {more} more"));
    }
}

impl View for WorkersView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Detail, KeyScope::Move, KeyScope::Global]
    }

    fn shows_servers(&self) -> bool {
        true
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.browser.cursor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(fleet) = cx.live.fleet().filter(|fleet| !fleet.workers.is_empty()) else {
            let why = why_empty(cx.live.fleet.as_ref(), &cx.live.fleet().map(why_no_workers).unwrap_or_default());
            return empty_view(frame, area, "Fleet", &why);
        };
        let name_width = widest(fleet.workers.iter().map(|worker| &*worker.name), 24).max(6);
        let columns = |name, state, load: Vec<Span<'static>>, figures: [Span<'static>; 3], agents| {
            Row::new()
                .left(name_width + 1, [name])
                .left(10, [state])
                .left(LOAD_CELLS + 8, load)
                .figures([5, 7, 7], figures)
                .gap()
                .fill([agents])
        };
        let [name, state, load, agents, figures @ ..] =
            ["worker", "state", "load", "agents", "tasks", "taken", "up"].map(header);
        let headers = columns(name, state, vec![load], figures, agents);
        let rest = self.browser.table(frame, area, ("Fleet", queues(fleet)), headers, fleet.workers.len(), |index| {
            let worker = &fleet.workers[index];
            let figures = [
                Tone::Plain.on(worker.tasks.len().to_string()),
                Tone::Plain.on(amount(worker.taken)),
                Tone::Dim.on(clock(cx.now.since(worker.joined))),
            ];
            let agents = worker.agents.iter().map(|load| &*load.agent).collect::<Vec<_>>().join(", ");
            let name = Tone::Strong.on(&*worker.name);
            columns(name, mark(worker, fleet), load_of(worker), figures, Tone::Plain.on(agents))
        });
        let (worker, mut document) = (&fleet.workers[self.browser.cursor.index], Document::new(cx));
        describe(&mut document, fleet, worker);
        self.browser.detail(frame, rest, &worker.name, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        self.browser.act(action, cx.live.fleet().map_or(0, |fleet| fleet.workers.len()))
    }
}

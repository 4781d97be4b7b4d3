//! The workers: how each is doing, its load, and the tasks that it holds.

use crate::console::prelude::*;

/// Of one worker, in the text beneath the table.
const MOST_TASKS_SHOWN: usize = 200;

#[derive(Default)]
pub struct Fleet {
    browser: Browser,
}

fn mark(worker: &WorkerView) -> Span<'static> {
    match worker.state {
        WorkerState::Ready if worker.agents.iter().any(|load| load.fault.is_some()) => Tone::Bad.on("✕ faulty"),
        WorkerState::Ready => Tone::Good.on("✓ ready"),
        WorkerState::Silent => Tone::Attention.on("◆ silent"),
        WorkerState::Draining => Tone::Paused.on("■ draining"),
    }
}

fn queues(fleet: &FleetView) -> Vec<Span<'static>> {
    let queued = fleet.agents.iter().filter(|agent| agent.waiting > 0);
    let words = |agent: &FleetAgent| match agent.workers {
        0 => Tone::Attention.on(format!(" {}: {} queued, no worker ", agent.name, agent.waiting)),
        _ => Tone::Dim.on(format!(" {}: {} queued ", agent.name, agent.waiting)),
    };
    queued.map(words).collect()
}

fn why_no_workers(fleet: &FleetView) -> String {
    if fleet.agents.is_empty() {
        return "Every agent runs in this process.\nAdd `fleet:` to the cluster file to move some to workers.".into();
    }
    let waiting = match fleet.agents.iter().map(|agent| agent.waiting).sum() {
        0 => String::new(),
        tasks => format!(", with {} queued", count(tasks, "task")),
    };
    match &fleet.fault {
        Some(fault) => format!("No worker can be reached{waiting}.\n{fault}"),
        None => format!("No worker has joined at {}{waiting}.\nStart one with: flightdeck worker", fleet.url),
    }
}

fn describe(document: &mut Document, fleet: &FleetView, worker: &WorkerView) {
    let cx = document.cx;
    fleet.fault.iter().for_each(|fault| document.field("Fault", Tone::Bad, fault));
    for WorkerLoad { agent, working, capacity, fault } in &worker.agents {
        match fault {
            Some(fault) => document.field(agent, Tone::Bad, fault),
            None => document.field(agent, Tone::Plain, format!("{working} of {capacity} at work")),
        }
    }
    let tasks = Vec::from_iter(worker.tasks.iter().filter_map(|id| cx.state.tasks.get(id)).take(MOST_TASKS_SHOWN));
    if !tasks.is_empty() {
        document.heading("Tasks", "one that waits for you or its children stays here, and takes no room");
    }
    let width = widest(tasks.iter().map(|task| &*task.agent), 20);
    for task in &tasks {
        let mark = task_mark(task, &cx.state);
        let cells = [
            fit(vec![mark.tone.on(format!("{} {}", mark.shape, mark.word))], 13),
            fit(vec![Tone::Dim.on(task.id.to_string())], 7),
            fit(vec![Tone::Strong.on(&*task.agent)], width + 2),
            vec![Tone::Plain.on(one_line(&gist(task.description.preview(), 200)))],
        ];
        document.line(cells.into_iter().flatten());
    }
    if let more @ 1.. = worker.tasks.len() - tasks.len() {
        document.text(Tone::Dim, format!("and {more} more"));
    }
}

impl View for Fleet {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Detail, Scope::Move, Scope::Global]
    }

    fn name(&self) -> Option<&'static str> {
        Some("fleet")
    }

    fn shows_servers(&self) -> bool {
        true
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.browser.cursor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(fleet) = cx.watch.fleet().filter(|fleet| !fleet.workers.is_empty()) else {
            let why = why_empty(cx.watch.fleet.as_ref(), &cx.watch.fleet().map(why_no_workers).unwrap_or_default());
            return empty_view(frame, area, "Fleet", &why);
        };
        let name_width = widest(fleet.workers.iter().map(|worker| &*worker.name), 24).max(6);
        let columns = |name, state, figures: [Span<'static>; 4], agents| {
            let row = Row::new().left(name_width, [name]).left(10, [state]);
            [9, 5, 6, 8]
                .into_iter()
                .zip(figures)
                .fold(row, |row, (width, it)| row.right(width, it))
                .gap()
                .fill([agents])
        };
        let heads = ["load", "holds", "taken", "up"].map(|head| Tone::Dim.on(head));
        let heads = columns(Tone::Dim.on("worker"), Tone::Dim.on("state"), heads, Tone::Dim.on("agents"));
        let rest = self.browser.table(frame, area, ("Fleet", queues(fleet)), heads, fleet.workers.len(), |index| {
            let worker = &fleet.workers[index];
            let sum = |part: fn(&WorkerLoad) -> usize| worker.agents.iter().map(part).fold(0, usize::saturating_add);
            let (working, capacity) = (sum(|load| load.working), sum(|load| load.capacity));
            let figures = [
                if working > 0 { Tone::Working } else { Tone::Dim }.on(format!("{working}/{capacity}")),
                Tone::Plain.on(worker.tasks.len().to_string()),
                Tone::Plain.on(amount(worker.taken)),
                Tone::Dim.on(clock(cx.now.since(worker.joined))),
            ];
            let agents = Vec::from_iter(worker.agents.iter().map(|load| &*load.agent)).join(", ");
            columns(Tone::Strong.on(&*worker.name), mark(worker), figures, Tone::Plain.on(agents))
        });
        let (worker, mut document) = (&fleet.workers[self.browser.cursor.index], Document::new(cx));
        describe(&mut document, fleet, worker);
        self.browser.detail(frame, rest, &worker.name, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        self.browser.act(action, cx.watch.fleet().map_or(0, |fleet| fleet.workers.len()))
    }
}

//! The history of runs, newest first, fetched a page at a time.

use crate::console::prelude::*;

const PAGE_SIZE: usize = 200;

#[derive(Default)]
pub struct RunsView {
    runs: Vec<RunSummary>,
    /// The page that is on its way, or was refused.
    page: Option<Loading<Vec<RunSummary>>>,
    has_more: bool,
    /// The indexes in `runs` of the runs that are listed.
    listed: Vec<usize>,
    cursor: Cursor,
}

impl RunsView {
    pub fn new(cx: &Context) -> Self {
        let mut runs = Self { has_more: true, ..Self::default() };
        runs.fetch(cx);
        runs
    }

    fn fetch(&mut self, cx: &Context) {
        if let Some(page) = self.page.as_ref().and_then(Loading::value) {
            self.has_more = page.len() == PAGE_SIZE;
            self.runs.extend_from_slice(page);
            self.page = None;
        }
        let has_failed = |head: &RunSummary| matches!(head.state, TaskState::Failed | TaskState::Rejected);
        self.listed =
            (0..self.runs.len()).filter(|at| !cx.selection.failures_only || has_failed(&self.runs[*at])).collect();
        if self.page.is_none() && self.has_more && self.cursor.index + PAGE_SIZE / 2 >= self.listed.len() {
            let before = self.runs.last().map(|head| head.id);
            self.page = Some(cx.load(async move |client| client.runs(before, PAGE_SIZE as u32).await));
        }
    }
}

impl View for RunsView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Pick, KeyScope::Move, KeyScope::Global]
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.cursor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        self.fetch(cx);
        let error = self.page.as_ref().and_then(|page| page.get()?.as_ref().err());
        let note =
            error.map_or(Tone::Dim.on(":usage adds up tokens and cost"), |error| Tone::Bad.on(error.to_string()));
        let inside = border(frame, area, "Runs", vec![note], true);
        if self.listed.is_empty() {
            let none = if self.runs.is_empty() { nothing_has_run() } else { "No run has failed.".into() };
            let text = error.map_or(if self.has_more { "Loading…".into() } else { none }, EngineError::to_string);
            return empty_state(frame, inside, &text);
        }
        let window = self.cursor.window(self.listed.len(), inside);
        let mut visible: Vec<_> = self.listed[window].iter().map(|at| self.runs[*at].clone()).collect();
        let id_width = widest(visible.iter().map(|head| head.id.to_string()), 10);
        let agent_width = widest(visible.iter().map(|head| &head.agent), 16);
        let rows = visible.iter_mut().map(|head| {
            if let Some(run) = cx.store.runs.get(&head.id) {
                *head = cx.store.run_summary(run);
            }
            let (shape, tone) = state_mark(head.state);
            let state = if cx.store.inbox.values().any(|item| item.run == head.id) {
                Tone::Attention.on("◆ needs you")
            } else {
                tone.on(format!("{shape} {}", head.state))
            };
            let id_tone = if cx.run_id() == Some(head.id) { Tone::Heading } else { Tone::Dim };
            Row::new()
                .left(id_width, [id_tone.on(head.id.to_string())])
                .left(11, [state])
                .text(Tone::Dim.on(cx.date_and_time(head.began)))
                .left(agent_width, [Tone::Accent.on(&head.agent)])
                .fill([Tone::Plain.quote(&head.title)])
                .text(Tone::Dim.on(match head.usage {
                    usage if usage.cost > 0.0 => cx.money(usage.cost),
                    usage if usage.tokens() > 0 => format!("{} tokens", amount(usage.tokens())),
                    _ => String::new(),
                }))
        });
        self.cursor.draw(frame, inside, Highlight::Full, rows);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match (action, self.listed.get(self.cursor.index).map(|at| &self.runs[*at])) {
            (Action::Open, Some(head)) => {
                cx.show_run(head.id, None);
                cx.go_home();
                true
            }
            _ => self.cursor.act(action, self.listed.len()),
        }
    }
}

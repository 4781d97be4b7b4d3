//! The batches that this console has started, newest first, with their progress and closing figures.

use crate::console::prelude::*;

const BAR_CELLS: u64 = 30;
/// Lines can end far faster than frames are worth drawing.
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

pub struct BatchesView {
    handle: BatchHandle,
    /// Resolves when the progress changes, which causes the next frame.
    change: Option<Loading<()>>,
    pager: Pager,
}

/// `:batch`. With `words`, it first starts one.
pub fn open(words: Option<String>, cx: &mut Context) {
    cx.query(
        async |client| client.batches(),
        |cx, handle| match handle {
            Some(handle) => {
                if let Some(words) = words {
                    let _ = handle.commands.send(BatchCommand::Start(words));
                }
                cx.open(BatchesView { handle, change: None, pager: Pager::default() });
            }
            None => cx.show_error("A batch can be started only in a console on the cluster's own machine."),
        },
    );
}

impl BatchesView {
    fn newest_running(&self) -> Option<usize> {
        self.handle.progress.borrow().iter().rposition(|batch| batch.summary.is_none())
    }
}

fn describe(batch: &BatchProgress, document: &mut Document) {
    document.heading(&one_line(&batch.title), "");
    if let Some(total) = batch.total {
        let seen = batch.counts.sum() - batch.counts.left - batch.counts.parked;
        let filled = (BAR_CELLS * seen).checked_div(total).unwrap_or(BAR_CELLS).min(BAR_CELLS);
        document.line([
            Tone::Good.on("█".repeat(filled as usize)),
            Tone::Dim.on("░".repeat((BAR_CELLS - filled) as usize)),
            Tone::Plain.on(format!(" {seen}/{total}")),
        ]);
    }
    match &batch.summary {
        Some(ending) => document.text(Tone::Plain, ending),
        None => document.text(Tone::Working, format!("{}, {} working", batch.counts, batch.working)),
    }
    for trouble in batch.errors.iter().rev() {
        document.text(Tone::Attention, one_line(trouble));
    }
    document.blank();
}

impl View for BatchesView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Task, KeyScope::Move, KeyScope::Global]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let batches = self.handle.progress.borrow_and_update().clone();
        if self.change.as_ref().is_none_or(|change| change.value().is_some()) {
            let mut progress = self.handle.progress.clone();
            self.change = Some(cx.load(async move |_| {
                tokio::time::sleep(REFRESH_INTERVAL).await;
                progress.changed().await.map_err(|_| EngineError::Stopped)
            }));
        }
        let inside = padded(border(frame, area, "Batches", Vec::new(), true));
        if batches.is_empty() {
            return empty_state(frame, inside, "No batch has been started here.\nStart one with :batch FILE DIR");
        }
        let mut document = Document::new(cx);
        for batch in batches.iter().rev() {
            describe(batch, &mut document);
        }
        self.pager.draw(frame, inside, document);
    }

    fn task(&self, _cx: &Context) -> Option<TaskId> {
        None
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match (action, self.newest_running()) {
            (Action::Cancel, Some(index)) => {
                let _ = self.handle.commands.send(BatchCommand::Stop(index));
                cx.show_status("The batch is stopping. Lines that have started will finish.");
                true
            }
            _ => self.pager.act(action),
        }
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Cancel).then(|| if self.newest_running().is_some() { "stop the batch" } else { "" })
    }
}

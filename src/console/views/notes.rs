//! The notes that the agents of the run on view share.

use crate::console::prelude::*;

#[derive(Default)]
pub struct NotesView {
    browser: Browser,
}

impl View for NotesView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Detail, KeyScope::Move, KeyScope::Global]
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.browser.cursor)
    }

    fn copyable(&self, cx: &Context) -> Option<Payload> {
        Some(cx.viewed_run()?.notes.values().nth(self.browser.cursor.index)?.text.clone())
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let notes: Vec<_> = cx.viewed_run().into_iter().flat_map(|run| &run.notes).collect();
        if notes.is_empty() {
            let why = "This run has no notes.\nAgents can write them when the cluster file has `notes`.";
            return empty_view(frame, area, "Notes", why);
        }
        let columns = |[key, writer, at, text]: [Span<'static>; 4]| {
            Row::new().left(20, [key]).left(16, [writer]).left(8, [at]).fill([text])
        };
        let headers = columns(["key", "written by", "at", ""].map(header));
        let note = vec![Tone::Dim.on(notes.len().to_string())];
        let rest = self.browser.table(frame, area, ("Notes", note), headers, notes.len(), |index| {
            let (key, Note { at, task, text }) = notes[index];
            let writer = Tone::Plain.on(format!("{} {task}", cx.agent_of(*task)));
            columns([Tone::Strong.on(key), writer, Tone::Dim.on(cx.time_of_day(*at)), Tone::Dim.on(text.preview())])
        });
        let ((key, note), mut document) = (notes[self.browser.cursor.index], Document::new(cx));
        document.payload(&note.text, TextFormat::Json);
        self.browser.detail(frame, rest, key, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        self.browser.act(action, cx.viewed_run().map_or(0, |run| run.notes.len()))
    }
}

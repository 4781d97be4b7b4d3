//! Searches every run in the journal. Hits are inserted as they arrive, newest first.

use super::{artifact::ArtifactView, detail};
use crate::console::prelude::*;

/// The search pauses while this many hits are loaded beyond the cursor.
const PREFETCH_HITS: usize = 200;

pub struct SearchView {
    editor: Editor,
    editing: bool,
    query: String,
    /// Newest first.
    hits: Vec<SearchHit>,
    /// The first pass searches the index of the whole journal, which is fast. The second searches the payloads.
    passes: [SearchPass; 2],
    cursor: Cursor,
}

struct SearchPass {
    scope: SearchScope,
    /// The event before which there is still more to search.
    next_before: Option<Seq>,
    page: Option<Loading<SearchPage>>,
}

impl SearchView {
    pub fn new(text: &str) -> Self {
        let editor = Editor::line(text, "a name, an id, an error, or any text");
        let next_before = (!text.is_empty()).then_some(Seq::MAX);
        let passes =
            [SearchScope::Headings, SearchScope::Payloads].map(|scope| SearchPass { scope, next_before, page: None });
        Self { editor, editing: text.is_empty(), query: text.into(), hits: vec![], passes, cursor: Cursor::default() }
    }

    fn fetch_more(&mut self, cx: &Context) {
        for pass in &mut self.passes {
            if let Some(found) = pass.page.as_ref().and_then(Loading::value) {
                for hit in &found.hits {
                    if let Err(place) = self.hits.binary_search_by(|it| (hit.seq, hit.at).cmp(&(it.seq, it.at))) {
                        self.hits.insert(place, hit.clone());
                        // A hit that the operator has moved to stays under the cursor.
                        self.cursor.index += usize::from(self.cursor.index >= place.max(1));
                    }
                }
                pass.next_before = found.next;
                pass.page = None;
            }
            let wanted =
                |before: &Seq| self.hits.partition_point(|hit| hit.seq >= *before) < self.cursor.index + PREFETCH_HITS;
            if let Some(before) = pass.next_before.filter(|before| pass.page.is_none() && wanted(before)) {
                let (text, scope) = (self.query.clone(), pass.scope);
                pass.page = Some(cx.load(async move |client| client.search(text, scope, before).await));
            }
            if pass.next_before == Some(Seq::MAX) {
                break;
            }
        }
    }
}

fn columns([when, run, subject, event]: [Span<'static>; 4], id_width: usize, wide: bool) -> Row {
    let row = Row::new().left(if wide { 19 } else { 0 }, [when]).left(id_width, [run]).left(id_width, [subject]);
    row.left(if wide { 18 } else { 12 }, [event])
}

fn subject_of(hit: &SearchHit) -> String {
    let subject = hit.artifact.map(|id| id.to_string()).or(hit.call.map(|id| id.to_string()));
    subject.or(hit.task.map(|id| id.to_string())).unwrap_or_default()
}

fn row(hit: &SearchHit, id_width: usize, wide: bool, cx: &Context) -> Row {
    let [before, found, after] = &hit.excerpt;
    let (cut, before) = before.strip_prefix('…').map_or(("", &**before), |rest| ("…", rest));
    let cells = [
        Tone::Dim.on(cx.date_and_time(hit.at)),
        Tone::Accent.on(hit.run.to_string()),
        Tone::Dim.on(subject_of(hit)),
        Tone::Dim.on(hit.kind.replace('-', " ")),
    ];
    columns(cells, id_width, wide).fill([
        Tone::Dim.on(cut),
        Tone::Plain.quote(before),
        Tone::Attention.quote(found),
        Tone::Plain.quote(after),
    ])
}

impl View for SearchView {
    fn scopes(&self) -> &'static [KeyScope] {
        if self.editing {
            &[KeyScope::Dialog, KeyScope::Editor]
        } else {
            &[KeyScope::Pick, KeyScope::Move, KeyScope::Global]
        }
    }

    fn is_dialog(&self) -> bool {
        false
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        self.editing.then_some(&mut self.editor)
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.cursor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        self.fetch_more(cx);
        let [headings, payloads] = self.passes.each_ref().map(|pass| pass.next_before.is_some());
        let more = if payloads { " so far" } else { "" };
        let note = match self.passes.iter().find_map(|pass| pass.page.as_ref()?.get()?.as_ref().err()) {
            Some(error) => Tone::Bad.on(cut(&error.to_string(), usize::from(area.width).saturating_sub(26))),
            None => Tone::Dim.on(format!("{}{more}", count(self.hits.len(), "hit"))),
        };
        let (line, list) = split_top(border(frame, area, "Search all runs", vec![note], true), 1);
        self.editor.draw(frame, padded(line), self.editing);
        if self.hits.is_empty() {
            let why = if self.query.is_empty() {
                format!("Type, then press {}.", key_for(Action::Submit))
            } else if headings {
                "Searching…".into()
            } else if payloads {
                "No name, id, error or summary contains this text.\nSearching the rest…".into()
            } else {
                format!("No run contains this text.\nPress {} for a new search.", key_for(Action::Search))
            };
            return empty_state(frame, list, &why);
        }
        let (wide, visible) =
            (list.width >= 110, &self.hits[self.cursor.window(self.hits.len(), split_top(list, 1).1)]);
        let id_width = widest(visible.iter().flat_map(|hit| [hit.run.to_string(), subject_of(hit)]), 11).max(3);
        let headers = ["when", "run", "of", "event"].map(header);
        let list = column_headers(frame, list, columns(headers, id_width, wide));
        let rows = visible.iter().map(|hit| row(hit, id_width, wide, cx));
        self.cursor.draw(frame, list, Highlight::Full, rows);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        match (action, self.hits.get(self.cursor.index)) {
            (Action::Submit, _) => *self = Self::new(self.editor.text().trim()),
            (Action::Search, _) => self.editing = true,
            (Action::Open, Some(hit)) => {
                cx.show_run(hit.run, hit.task);
                match (hit.artifact, hit.call) {
                    (Some(artifact), _) => cx.open(ArtifactView::new(artifact)),
                    (_, Some(call)) => cx.open(detail::call(call, cx)),
                    _ => cx.go_home(),
                }
            }
            _ => return self.cursor.act(action, self.hits.len()),
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        match action {
            Action::Submit => Some("search"),
            Action::Open => Some("open"),
            Action::Search => Some("search again"),
            Action::Next => Some(""),
            _ => None,
        }
    }
}

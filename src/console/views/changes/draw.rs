//! Draws the Changes view: the files beside or above the diff of the selected one.

use super::{ChangesView, patch::FileDiff, rows};
use crate::console::prelude::*;

/// From this width on, the files are listed beside the diff.
const SIDE_BY_SIDE_WIDTH: u16 = 120;
/// The cursor's gutter, a hunk's mark, and the gaps that a row adds.
const ROW_MARGIN: usize = 5;

pub fn counts(added: usize, removed: usize) -> Vec<Span<'static>> {
    vec![Tone::Good.on(format!("+{added}")), Tone::Bad.on(format!(" −{removed}"))]
}

/// The name of a file matters more than its folders, so a long path loses its start.
fn path_within(path: &str, width: usize) -> String {
    let path = exact(path).replace('\n', "␊");
    let mut endings = path.match_indices('/').map(|(at, _)| &path[at..]);
    match endings.find(|ending| width_of(ending) < width) {
        Some(ending) if width_of(&path) > width => format!("{}{ending}", shapes("…")),
        _ => path.clone(),
    }
}

impl ChangesView {
    pub(super) fn draw_patch(&mut self, frame: &mut Frame, area: Rect) {
        let check = self.check_line();
        let extra_rows = usize::from(check.is_some());
        let (list, diff) = if area.width >= SIDE_BY_SIDE_WIDTH {
            let width = Constraint::Length((area.width / 10 * 3).min(60));
            let [list, diff] = Layout::horizontal([width, Constraint::Fill(1)]).areas(area);
            (list, diff)
        } else {
            split_top(area, self.files.len().min((usize::from(area.height) / 5).max(1)) + 2 + extra_rows)
        };
        let (added, removed) = self.files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
        let mut note = vec![Tone::Dim.on(format!("{} ", count(self.files.len(), "file")))];
        note.extend(counts(added, removed));
        let (top, list) = split_top(border(frame, list, &self.title, note, false), extra_rows);
        put(frame, padded(top), check);
        self.draw_files(frame, list);
        if self.review.is_some() {
            let (next, mark) = (key_for(Action::Next), key_for(Action::MarkFile));
            let keys = Tone::Dim.on(format!("{next} next file  {mark} mark file"));
            label_right(frame, line_below(list).intersection(area), vec![keys]);
        }
        self.draw_diff(frame, diff);
    }

    fn check_line(&self) -> Option<Line<'static>> {
        let check = self.check()?;
        let outcome = if check.passed { Tone::Good.on("✓ Check passed") } else { Tone::Bad.on("✕ Check failed") };
        let key = Tone::Dim.on(format!(" ({} shows it)  ", key_for(Action::CheckOutput)));
        Some(Line::from(vec![outcome, key, Tone::Plain.quote(&check.command)]))
    }

    fn draw_files(&mut self, frame: &mut Frame, area: Rect) {
        let window = self.file_cursor.window(self.files.len(), area);
        let file_counts = |file: &FileDiff| counts(file.added, file.removed);
        let counts_width = self.files[window.clone()].iter().map(|file| spans_width(&file_counts(file))).max();
        let counts_width = counts_width.unwrap_or(0);
        let marks_width = if self.review.is_some() { 4 } else { 0 };
        let room = usize::from(area.width).saturating_sub(counts_width + marks_width + 5);
        let rows = window.map(|place| {
            let (file, mut row) = (&self.files[place], Row::new());
            if let Some(review) = &self.review {
                row = row.text(match review.marked_in(place).count() {
                    0 => Tone::Dim.on("[ ]"),
                    marked if marked == file.parts() => Tone::Good.on("[x]"),
                    _ => Tone::Attention.on("[~]"),
                });
            }
            let tone = match file.status {
                'A' => Tone::Good,
                'D' => Tone::Bad,
                _ => Tone::Attention,
            };
            let path = Tone::Plain.quote(path_within(&file.path, room));
            row.text(tone.on(file.status.to_string())).fill([path]).left(counts_width, file_counts(file))
        });
        self.file_cursor.draw(frame, area, Highlight::Full, rows);
    }

    fn draw_diff(&mut self, frame: &mut Frame, area: Rect) {
        let (place, width) = (self.file_cursor.index, usize::from(area.width).saturating_sub(2 + ROW_MARGIN));
        if self.laid_out != Some((place, width)) {
            // A new width wraps the lines anew, and the cursor stays on its line.
            let kept = self.row().filter(|_| self.laid_out.is_some_and(|(file, _)| file == place));
            let kept = kept.map(|row| (row.hunk, row.line));
            self.rows = rows::lay_out(&self.files[place], width);
            if let Some(index) = self.rows.iter().position(|row| Some((row.hunk, row.line)) == kept) {
                self.row_cursor.index = index;
            }
            self.laid_out = Some((place, width));
        }
        self.row_cursor.index = self.row_cursor.index.min(self.rows.len() - 1);
        let (file, hunk) = (&self.files[place], self.rows[self.row_cursor.index].hunk);
        let mut note = Vec::new();
        if !file.hunks.is_empty() {
            note.push(Tone::Dim.on(format!("hunk {}/{}", hunk + 1, file.hunks.len())));
        }
        let inside = border(frame, area, &path_within(&file.path, width.saturating_sub(14)), note, true);
        if std::mem::take(&mut self.reveals_hunk) {
            // Scrolling to the hunk's end and back shows as much of it as fits.
            let start = self.row_cursor.index;
            self.row_cursor.index = self.rows.partition_point(|row| row.hunk <= hunk) - 1;
            self.row_cursor.window(self.rows.len(), inside);
            self.row_cursor.index = start;
        }
        let window = self.row_cursor.window(self.rows.len(), inside);
        let below = self.rows.len().saturating_sub(window.end);
        let rows = self.rows[window].iter().map(|row| {
            let is_marked = self.review.as_ref().is_some_and(|review| review.marked.contains(&(place, row.hunk)));
            let bar = match row.hunk == hunk {
                _ if is_marked => Tone::Good.on("✓"),
                true => Tone::Accent.on("│"),
                false => Span::raw(" "),
            };
            Row::new().text(bar).fill(row.spans(file))
        });
        self.row_cursor.draw(frame, inside, Highlight::Full, rows);
        if below > 0 {
            let note = Tone::Accent.on(format!("↓ {}", count(below, "more line")));
            label_right(frame, line_below(inside).intersection(area), vec![note]);
        }
    }
}

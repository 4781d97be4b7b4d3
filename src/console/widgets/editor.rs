//! A text area with the terminal's own cursor, which is where an input method draws.

use crossterm::event::KeyEvent;
use ratatui::style::Style;
use tui_textarea::{CursorMove, TextArea, WrapMode};

use crate::console::{prelude::*, theme::quoted};

#[derive(Clone)]
pub struct Editor {
    area: TextArea<'static>,
    one_line: bool,
}

impl Editor {
    /// The cursor starts at the end of `text`.
    pub fn new(text: &str, placeholder: &str) -> Self {
        let mut area = TextArea::from(text.split('\n'));
        area.set_style(quoted(Style::new()));
        area.set_cursor_line_style(Style::new());
        area.set_cursor_style(Style::new());
        area.set_styled_placeholder(Tone::Dim.on(placeholder));
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.move_cursor(CursorMove::Bottom);
        area.move_cursor(CursorMove::End);
        Self { area, one_line: false }
    }

    pub fn line(text: &str, placeholder: &str) -> Self {
        let mut editor = Self { one_line: true, ..Self::new(text, placeholder) };
        editor.area.set_wrap_mode(WrapMode::None);
        editor
    }

    pub fn move_to(&mut self, row: u16, column: usize) {
        self.area.move_cursor(CursorMove::Jump(row, column.try_into().unwrap_or(u16::MAX)));
    }

    /// Moves the cursor one row up or down. Returns false if it can go no further.
    pub fn move_row(&mut self, up: bool) -> bool {
        let before = self.area.cursor();
        self.area.move_cursor(if up { CursorMove::Up } else { CursorMove::Down });
        self.area.cursor() != before
    }

    /// The text from the last space to the cursor.
    pub fn word_before_cursor(&self) -> String {
        let cursor = self.area.cursor();
        let before: String = self.area.lines()[cursor.0].chars().take(cursor.1).collect();
        before.rsplit(char::is_whitespace).next().unwrap_or_default().to_owned()
    }

    pub fn replace_word_before_cursor(&mut self, text: &str) {
        for _ in self.word_before_cursor().chars() {
            self.area.delete_char();
        }
        self.paste(text);
    }

    pub fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    pub fn is_one_line(&self) -> bool {
        self.one_line
    }

    /// About how many rows the text takes at this width.
    pub fn rows(&self, width: usize) -> usize {
        self.area.lines().iter().take(200).map(|line| line.len() / width.max(1) + 1).sum()
    }

    pub fn act(&mut self, action: Action) -> bool {
        match action {
            Action::Newline if !self.one_line => self.area.insert_newline(),
            Action::Clear => {
                self.area.clear();
            }
            Action::Revert => {
                self.area.undo();
            }
            _ => return false,
        }
        true
    }

    pub fn key(&mut self, key: KeyEvent) {
        self.area.input(key);
        if self.one_line && self.area.lines().len() > 1 {
            self.area.undo();
        }
    }

    /// Terminals send a pasted line end as a carriage return.
    pub fn paste(&mut self, text: &str) {
        let line_end = if self.one_line { " " } else { "\n" };
        self.area.insert_str(text.replace("\r\n", "\n").replace(['\r', '\n'], line_end));
    }

    pub fn draw(&self, frame: &mut Frame, area: Rect, focused: bool) {
        // The last column is left for the cursor after a full row.
        let area = Rect { width: area.width.saturating_sub(1), ..area };
        if area.is_empty() {
            return;
        }
        frame.render_widget(&self.area, area);
        // The text itself stays as it was pasted; only the screen is spared its hidden characters.
        for position in area.positions() {
            let cell = &mut frame.buffer_mut()[position];
            if escape_control(cell.symbol()) != cell.symbol() {
                cell.set_symbol("�");
            }
        }
        if focused {
            let (cursor, (top, left)) = (self.area.screen_cursor(), self.area.scroll_offset());
            let column = cursor.col.saturating_sub(left.into()).min(area.width.into()) as u16;
            let row = cursor.row.saturating_sub(top.into()).min(usize::from(area.height) - 1) as u16;
            frame.set_cursor_position((area.x + column, area.y + row));
        }
    }
}

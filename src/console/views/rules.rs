//! The standing rules and breakpoints in force, to remove them.

use crate::console::{dialogs::confirm, prelude::*};

#[derive(Default)]
pub struct RulesView {
    cursor: Cursor,
}

struct RuleRow {
    kind: String,
    text: String,
    note: String,
    removal: Command,
}

fn entries(state: &State) -> Vec<RuleRow> {
    let rules = state.rules.iter().map(|(id, standing)| {
        let lasts = standing.run.map_or("saved".into(), |run| format!("run {run}"));
        RuleRow {
            kind: format!("rule {id}"),
            text: standing.rule.to_string(),
            note: standing.actor.as_ref().map_or(lasts.clone(), |actor| format!("{lasts}, by {actor}")),
            removal: Command::RemoveRule { id: *id },
        }
    });
    let breakpoints = state.breakpoints.iter().map(|breakpoint| RuleRow {
        kind: "breakpoint".into(),
        text: breakpoint.to_string(),
        note: String::new(),
        removal: Command::ClearBreakpoint(breakpoint.clone()),
    });
    rules.chain(breakpoints).collect()
}

impl View for RulesView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Rules, KeyScope::Move, KeyScope::Global]
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.cursor)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let inside = border(frame, area, "Standing rules and breakpoints", Vec::new(), true);
        let entries = entries(&cx.store);
        if entries.is_empty() {
            let how = format!("{} in the inbox makes a rule from a call.", key_for(Action::Rule));
            return empty_state(frame, inside, &format!("There are none.\n\n{how}\n:break sets a breakpoint."));
        }
        let (list, whole) = split_top(inside, usize::from(inside.height).saturating_sub(5).max(1));
        let visible = &entries[self.cursor.window(entries.len(), list)];
        let note_width = widest(visible.iter().map(|entry| &entry.note), usize::from(list.width) / 4);
        let rows = visible.iter().map(|entry| {
            let row = Row::new().left(10, [Tone::Accent.on(&entry.kind)]).fill([Tone::Plain.on(&entry.text)]);
            row.left(note_width, [Tone::Dim.on(&entry.note)])
        });
        self.cursor.draw(frame, list, Highlight::Full, rows);
        let entry = &entries[self.cursor.index];
        let whole = padded(divider(frame, whole, format!("{} {}", entry.kind, entry.note).trim_end()));
        put(frame, whole, wrapped(&exact(&entry.text), Tone::Plain, whole.width.into()));
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let entries = entries(&cx.store);
        match (action, entries.get(self.cursor.index)) {
            (Action::Remove, Some(entry)) => {
                let title = format!("Remove {}?", entry.kind);
                cx.open(confirm::command(title, exact(&entry.text), entry.removal.clone()));
                true
            }
            _ => self.cursor.act(action, entries.len()),
        }
    }
}

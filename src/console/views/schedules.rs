//! The schedules: when each fires next and how its last run went; pausing one, and running one now.

use crate::console::{dialogs::confirm, prelude::*};

#[derive(Default)]
pub struct SchedulesView {
    browser: Browser,
}

impl SchedulesView {
    fn selected<'a>(&self, cx: &'a Context) -> Option<(&'a Text, &'a ScheduleState)> {
        cx.store.schedules.iter().nth(self.browser.cursor.index)
    }
}

impl View for SchedulesView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Schedules, KeyScope::Move, KeyScope::Global]
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.browser.cursor)
    }

    fn hint(&self, action: Action, cx: &Context) -> Option<&'static str> {
        let is_paused = self.selected(cx).is_some_and(|(_, schedule)| schedule.paused);
        (action == Action::Pause && is_paused).then_some("continue")
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let schedules: Vec<_> = cx.store.schedules.iter().collect();
        if schedules.is_empty() {
            return empty_view(frame, area, "Schedules", "No agent has `cron` or `every_seconds` under its `on`.");
        }
        let name_width = widest(schedules.iter().map(|(name, _)| name), 20).max(8) + 1;
        let columns = |[name, next, last, outcome]: [Span<'static>; 4]| {
            Row::new().left(name_width, [name]).left(20, [next]).left(20, [last]).fill([outcome])
        };
        let headers = columns(["schedule", "next", "last", "outcome"].map(header));
        let rest = self.browser.table(frame, area, ("Schedules", Vec::new()), headers, schedules.len(), |index| {
            let (name, schedule) = schedules[index];
            let next = match schedule.next {
                Some(next) => Tone::Plain.on(cx.date_and_time(next)),
                None if schedule.paused => Tone::Paused.on("paused"),
                None => Tone::Dim.on("never"),
            };
            let tone = cx.store.schedule_outcome(schedule).map_or(Tone::Dim, |outcome| state_mark(outcome).1);
            let outcome = tone.on(cx.store.describe_last_firing(schedule));
            let last = schedule.last_firing.map(|firing| cx.date_and_time(firing.at)).unwrap_or_default();
            columns([Tone::Strong.on(name), next, Tone::Dim.on(last), outcome])
        });
        let ((name, schedule), mut document) = (schedules[self.browser.cursor.index], Document::new(cx));
        document.field("Agent", Tone::Plain, &*schedule.agent);
        document.field("Timing", Tone::Plain, &*schedule.timing);
        document.field("Prompt", Tone::Plain, &*schedule.prompt);
        self.browser.detail(frame, rest, name, document);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let selected = self.selected(cx).map(|(name, schedule)| (name.to_string(), schedule.clone()));
        match (action, selected) {
            (Action::Pause, Some((name, schedule))) => {
                cx.submit(Command::PauseSchedule { name, paused: !schedule.paused })
            }
            (Action::RunNow, Some((name, schedule))) => {
                let text = format!("{} gets this task: {}", schedule.agent, schedule.prompt);
                cx.open(confirm::command(format!("Run {name} now?"), text, Command::RunSchedule { name }));
            }
            (Action::Pause | Action::RunNow, None) => {}
            _ => return self.browser.act(action, cx.store.schedules.len()),
        }
        true
    }
}

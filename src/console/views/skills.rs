//! Every skill that was found: who is offered it, who loaded it, and why any was skipped.

use crate::console::prelude::*;

/// Only the newest loads of a skill are listed.
const MAX_LOADS_SHOWN: usize = 100;

pub struct SkillsView {
    skills: Loading<Vec<SkillInfo>>,
    browser: Browser,
}

impl SkillsView {
    pub fn new(cx: &Context) -> Self {
        let skills = cx.load(async |client| {
            let mut skills = client.skills().await?;
            skills.sort_by_key(|skill| (skill.skipped.is_none(), skill.agents.is_empty()));
            Ok(skills)
        });
        Self { skills, browser: Browser::default() }
    }
}

fn label(skill: &SkillInfo) -> String {
    skill.version.as_ref().map_or(skill.name.clone(), |version| format!("{}@{version}", skill.name))
}

/// The calls of the run on view that loaded it, newest first.
fn loads<'a>(skill: &SkillInfo, cx: &'a Context) -> Vec<&'a Call> {
    let (label, used) = (label(skill), skill.skipped.is_none());
    let calls = cx.store.skill_loads();
    let on_view = |call: &Call| cx.store.tasks.get(&call.task).map(|task| task.run) == cx.run_id();
    calls.filter(|call| used && call.skill.as_deref() == Some(&label) && on_view(call)).collect()
}

impl View for SkillsView {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Detail, KeyScope::Move, KeyScope::Global]
    }

    fn cursor(&mut self) -> Option<&mut Cursor> {
        Some(&mut self.browser.cursor)
    }

    fn steps_shown(&self, cx: &Context) -> Option<StepScope> {
        cx.run_id().map(StepScope::Run)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let Some(skills) = self.skills.value().filter(|skills| !skills.is_empty()) else {
            let why = why_empty(self.skills.get(), "No skill was found.\n`flightdeck skills add` installs one.");
            return empty_view(frame, area, "Skills", &why);
        };
        let columns = |[name, layer, state, about]: [Span<'static>; 4]| {
            Row::new().left(24, [name]).left(8, [layer]).left(12, [state]).fill([about])
        };
        let headers = columns(["skill", "layer", "use", ""].map(header));
        let note = vec![Tone::Dim.on(skills.len().to_string())];
        let rest = self.browser.table(frame, area, ("Skills", note), headers, skills.len(), |index| {
            let skill = &skills[index];
            let state = match loads(skill, cx).len() {
                _ if skill.skipped.is_some() => Tone::Bad.on("✕ skipped"),
                0 if skill.agents.is_empty() => Tone::Dim.on("■ unused"),
                0 => Tone::Plain.on("○ offered"),
                loads => Tone::Good.on(format!("✓ {}", count(loads, "load"))),
            };
            let about = skill.skipped.as_ref().map_or(Tone::Dim.on(&skill.description), |why| Tone::Bad.on(why));
            columns([Tone::Strong.on(label(skill)), Tone::Dim.on(skill.layer.to_string()), state, about])
        });

        let (skill, mut document) = (&skills[self.browser.cursor.index], Document::new(cx));
        document.fields("Skipped", Tone::Bad, &skill.skipped);
        for warning in skill.warnings.iter().filter(|warning| Some(*warning) != skill.skipped.as_ref()) {
            document.field("Warning", Tone::Attention, warning);
        }
        document.field("About", Tone::Plain, &skill.description);
        document.field("Offered", Tone::Plain, format!("to {}", names(&skill.agents, "no agent")));
        document.field("File", Tone::Dim, skill.path.to_string_lossy());
        for (position, call) in loads(skill, cx).into_iter().take(MAX_LOADS_SHOWN).enumerate() {
            let who = format!("by {}, in step {} ({})", task_path(call.task, &cx.store), call.step, call.id);
            document.field(if position == 0 { "Loaded" } else { "" }, Tone::Plain, who);
        }
        self.browser.detail(frame, rest, &label(skill), document);
    }

    fn act(&mut self, action: Action, _cx: &mut Context) -> bool {
        self.browser.act(action, self.skills.value().map_or(0, Vec::len))
    }
}

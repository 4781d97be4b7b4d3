//! Retry, rewind and reassign: shows what a fork would keep and drop, and makes it.

use super::{draw_form, list_writes, value_or_placeholder};
use crate::console::prelude::*;

#[derive(Clone, Copy, PartialEq)]
enum ForkField {
    Note,
    Keep,
    Model,
    Undo,
}

pub struct ForkDialog {
    spec: ForkSpec,
    note: Editor,
    keep: Choice<Option<u32>>,
    model: Choice<Option<String>>,
    undo: Choice<bool>,
    focus: ForkField,
    plan: Loading<ForkPlan>,
    /// An error if the cluster file has been edited since the engine loaded it.
    cluster_file: Loading<String>,
    /// The writes of the plan that was last drawn. Enter confirms only these.
    shown: Option<Vec<CallId>>,
    pager: Pager,
}

fn plan(spec: ForkSpec, cx: &Context) -> Loading<ForkPlan> {
    cx.load(async move |client| client.fork_plan(spec).await)
}

fn is_answer(task: TaskId, step: u32, cx: &Context) -> bool {
    cx.store.tasks.get(&task).and_then(|task| task.step(step)).is_some_and(Step::is_answer)
}

impl ForkDialog {
    pub fn new(spec: ForkSpec, cx: &Context) -> Self {
        let taken = cx.store.tasks.get(&spec.task).map_or(0, Task::steps_taken);
        // Another agent may not be able to keep any steps.
        let latest = if spec.agent.is_some() {
            "as late as the new agent can"
        } else if is_answer(spec.task, taken, cx) {
            "just before its answer"
        } else {
            "after the last step that succeeded"
        };
        let rewinds = (0..=taken).map(|number| match number {
            0 => ("from the beginning".into(), Some(0)),
            _ => (format!("after step {number}"), Some(number)),
        });
        let models = cx.cluster.models.iter().map(|model| (model.clone(), Some(model.clone())));
        Self {
            note: Editor::line(spec.note.as_deref().unwrap_or_default(), "Something the agent should know (optional)"),
            keep: Choice::new("Resume", (latest.into(), None), rewinds).starting_at(&spec.at),
            model: Choice::new("Model", ("the agent's own".into(), None), models).starting_at(&spec.model),
            undo: Choice::new("Writes", ("leave them as they are".into(), false), [("undo them first".into(), true)]),
            focus: ForkField::Note,
            plan: plan(spec.clone(), cx),
            cluster_file: cx.load(async |client| client.cluster_file(true).await),
            shown: None,
            pager: Pager::default(),
            spec,
        }
    }

    fn chosen(&self) -> ForkSpec {
        let note = Some(self.note.text()).filter(|note| !note.trim().is_empty());
        ForkSpec { at: self.keep.value(), model: self.model.value(), note, ..self.spec.clone() }
    }

    fn can_undo(&self) -> bool {
        self.plan.value().is_some_and(|plan| plan.writes.iter().any(|write| write.blocker.is_none()))
    }

    fn fields(&self, cx: &Context) -> Vec<ForkField> {
        let mut fields = vec![ForkField::Note, ForkField::Keep];
        fields.extend((!cx.cluster.models.is_empty()).then_some(ForkField::Model));
        fields.extend(self.can_undo().then_some(ForkField::Undo));
        fields
    }

    fn verb(&self) -> &'static str {
        match (&self.spec.agent, self.keep.value()) {
            (Some(_), _) => "reassign",
            (None, Some(_)) => "rewind",
            (None, None) => "retry",
        }
    }

    /// A child that failed in a step that is kept. The new attempt gets the same error from it.
    fn kept_failure<'a>(&self, plan: &ForkPlan, cx: &'a Context) -> Option<&'a Task> {
        let steps = cx.store.tasks.get(&self.spec.task)?.steps.iter().take(plan.keeps as usize);
        let calls = steps.flat_map(|step| cx.store.get_calls(&step.calls));
        let children = calls.filter(|call| !self.spec.results.contains_key(&call.id)).filter_map(|call| call.child);
        children.filter_map(|child| cx.store.tasks.get(&cx.store.latest_fork(child))).find(|child| child.has_failed())
    }

    fn describe(&self, document: &mut Document, plan: &ForkPlan) {
        let (cx, task) = (document.cx, self.spec.task);
        let live = cx.store.tasks.get(&task).is_some_and(Task::is_live);
        let answer_step = self.keep.value().filter(|step| self.spec.agent.is_none() && is_answer(task, *step, cx));
        let kept = match plan.keeps {
            _ if let Some(step) = answer_step => {
                format!("Step {step} is its answer. Add a note to go on after it, or the agent answers again.")
            }
            0 if self.spec.agent.is_some() && self.keep.value().is_none() => {
                "There is no step that the new agent can use, so it starts from the beginning.".into()
            }
            0 => "It starts from the beginning.".into(),
            keeps => format!("It keeps {} and goes on from there.", count(keeps as usize, "step")),
        };
        let stops = if live { ", which is stopped first" } else { "" };
        document.text(Tone::Plain, format!("A new attempt replaces {task}{stops}. {kept}"));
        if let Some(failed) = self.kept_failure(plan, cx) {
            let (agent, key) = (&failed.agent, key_for(Action::NextFailure));
            let advice = format!("To try {agent} again, close this and press {key}.");
            document.text(Tone::Attention, format!("It keeps the failure of {agent} {}. {advice}", failed.id));
        }
        for call in self.spec.results.keys() {
            document.text(Tone::Plain, format!("It gets your result for {call}."));
        }
        if !plan.ancestors.is_empty() {
            let names: Vec<_> = plan.ancestors.iter().map(|id| format!("{} {id}", cx.agent_of(*id))).collect();
            document.text(Tone::Plain, format!("These will run again with the new result: {}.", names.join(", ")));
        }
        if !plan.writes.is_empty() {
            document.blank();
            let writes = count(plan.writes.len(), "write");
            document.text(Tone::Attention, format!("The work that will be redone has already made {writes}:"));
            list_writes(document, &plan.writes);
        }
    }

    /// If the cluster file must be reloaded first: whether it has errors, and those errors or its changes.
    fn stale_file(&self, cx: &Context) -> Option<(bool, &str)> {
        match self.cluster_file.get()? {
            Err(EngineError::StaleClusterFile { details, has_errors, .. }) if cx.scrubber.is_none() => {
                Some((*has_errors, details))
            }
            _ => None,
        }
    }

    /// The dialog comes back afterwards, since the new file may change the plan.
    fn reload(&self, cx: &mut Context) {
        let (spec, undo) = (self.chosen(), self.undo.clone());
        cx.close();
        cx.query(
            async |client| client.submit(Command::Reload).await,
            move |cx, reloaded| {
                match reloaded {
                    Ok(_) => cx.show_status("Reloaded the cluster file."),
                    Err(error) => cx.show_error(error.to_string()),
                }
                cx.open(Self { undo, ..Self::new(spec, cx) });
            },
        );
    }

    fn submit(&self, confirmed: Vec<CallId>, cx: &mut Context) {
        let (spec, undo) = (self.chosen(), self.undo.clone());
        let command = Command::Fork { spec: spec.clone(), confirmed, undo: undo.value() && self.can_undo() };
        cx.go_home();
        // A live task may have written since the plan was made. The dialog comes back with the new plan.
        cx.submit_or(command, move |cx, _| cx.open(Self { undo, ..Self::new(spec, cx) }));
    }
}

impl View for ForkDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        if self.focus == ForkField::Note {
            &[KeyScope::Dialog, KeyScope::Editor]
        } else {
            &[KeyScope::Dialog, KeyScope::Choice]
        }
    }

    fn editor(&mut self) -> Option<&mut Editor> {
        (self.focus == ForkField::Note).then_some(&mut self.note)
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let mut document = Document::new(cx);
        document.line([]);
        if let Some((has_errors, details)) = self.stale_file(cx) {
            let advice =
                if has_errors { "has changed, and has errors. Fix them, then press" } else { "has changed. Press" };
            document.text(Tone::Attention, format!("The cluster file {advice} Enter to reload it."));
            document.fields("", Tone::Dim, details.lines());
            document.blank();
        }
        let plan = value_or_placeholder(&mut document, &self.plan);
        if let Some(plan) = plan {
            self.describe(&mut document, plan);
        }
        self.shown = plan.map(|plan| plan.writes.iter().map(|write| write.call).collect());

        let (task, verb, fields) = (self.spec.task, self.verb(), self.fields(cx));
        let to = self.spec.agent.as_ref().map(|agent| format!(" to {agent}")).unwrap_or_default();
        let title = format!("{}{} {} {task}{to}", verb[..1].to_uppercase(), &verb[1..], cx.agent_of(task));
        let top = draw_form(frame, area, &title, fields.len(), &mut self.pager, document);
        let lines = fields.iter().map(|field| {
            let (focused, width) = (*field == self.focus, usize::from(top.width));
            match field {
                ForkField::Note => field_label("Note", focused).line(width),
                ForkField::Keep => self.keep.line(focused, width),
                ForkField::Model => self.model.line(focused, width),
                ForkField::Undo => self.undo.line(focused, width),
            }
        });
        put(frame, top, lines);
        let [_, note] = Layout::horizontal([Constraint::Length(FIELD_LABEL_WIDTH as u16), Constraint::Fill(1)])
            .areas(split_top(top, 1).0);
        self.note.draw(frame, note, self.focus == ForkField::Note);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let forward = matches!(action, Action::Next | Action::Right);
        match (action, self.focus) {
            (Action::Next | Action::Previous, _) => {
                let fields = self.fields(cx);
                let at = fields.iter().position(|field| *field == self.focus).unwrap_or(0);
                self.focus = fields[cycle(at, fields.len(), forward)];
            }
            (Action::Left | Action::Right, ForkField::Undo) => self.undo.cycle(forward),
            (Action::Left | Action::Right, field) => {
                match field {
                    ForkField::Keep => self.keep.cycle(forward),
                    _ => self.model.cycle(forward),
                }
                self.plan = plan(self.chosen(), cx);
                self.shown = None;
            }
            (Action::Submit, _) if self.stale_file(cx).is_some() => self.reload(cx),
            (Action::Submit, _) if let Some(confirmed) = self.shown.clone() => self.submit(confirmed, cx),
            _ => return self.pager.act(action),
        }
        true
    }

    fn hint(&self, action: Action, cx: &Context) -> Option<&'static str> {
        match action {
            Action::Submit if self.stale_file(cx).is_some() => Some("reload"),
            Action::Submit => Some(if self.shown.is_some() { self.verb() } else { "" }),
            _ => None,
        }
    }
}

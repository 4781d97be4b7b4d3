//! Makes a standing rule from a waiting call, and shows it before it is made.

use super::draw_form;
use crate::console::prelude::*;

const FIELDS: usize = 4;

pub struct RuleDialog {
    action: Choice<RuleAction>,
    calls: Choice<RuleProposal>,
    agent: Choice<Option<String>>,
    run: Choice<Option<RunId>>,
    focus: usize,
    /// The commands for the rules that were last drawn. Enter sends only these.
    shown: Vec<Command>,
    pager: Pager,
}

impl RuleDialog {
    pub fn new(item: &InboxItem, cx: &Context) -> Result<Self, &'static str> {
        let (ItemKind::Approval, Some(call)) = (item.ask.kind, cx.store.calls.get(&item.id)) else {
            return Err("Only an approval can become a rule.");
        };
        if item.ask.needs_person {
            return Err("This call always needs a person's approval, so it cannot have a rule.");
        }
        let arguments = cx.whole_json(&call.arguments).ok_or("Its arguments are still being read. Try again.")?;
        let proposals = RuleProposal::for_call(&call.tool, &arguments);
        let mut proposals = proposals.into_iter().map(|proposal| (exact(&proposal.label), proposal));
        let agent = cx.agent_of(item.task);
        Ok(Self {
            action: Choice::new("Action", ("allow".into(), RuleAction::Allow), [("deny".into(), RuleAction::Deny)]),
            calls: Choice::new("Calls", proposals.next().ok_or("No rule fits this call.")?, proposals),
            agent: Choice::new("Agent", (agent.into(), Some(agent.into())), [("any agent".into(), None)]),
            run: Choice::new("Lasts", ("this run".into(), Some(item.run)), [("saved, for every run".into(), None)]),
            focus: 0,
            shown: Vec::new(),
            pager: Pager::default(),
        })
    }
}

pub fn describe(document: &mut Document, rules: &[Rule], run: Option<RunId>) {
    for rule in rules {
        document.text(Tone::Attention, exact(&rule.to_string()));
    }
    let lasts = run.map_or("It is saved for every run".into(), |run| format!("It applies to run {run}"));
    let removal = format!("{} lists rules, to remove them.", key_for(Action::Rules));
    document.text(Tone::Dim, format!("{lasts}, and also decides the waiting approvals that it matches. {removal}"));
}

impl View for RuleDialog {
    fn scopes(&self) -> &'static [KeyScope] {
        &[KeyScope::Dialog, KeyScope::Choice]
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let rules = self.calls.value().rules(self.action.value(), self.agent.value().as_deref());
        let run = self.run.value();
        let mut document = Document::new(cx);
        document.line([]);
        describe(&mut document, &rules, run);
        self.shown = rules.into_iter().map(|rule| Command::AddRule { rule, run }).collect();
        let top = draw_form(frame, area, "Standing rule", FIELDS, &mut self.pager, document);
        let (focus, width) = (self.focus, usize::from(top.width));
        let lines = [
            self.action.line(focus == 0, width),
            self.calls.line(focus == 1, width),
            self.agent.line(focus == 2, width),
            self.run.line(focus == 3, width),
        ];
        put(frame, top, lines);
    }

    fn act(&mut self, action: Action, cx: &mut Context) -> bool {
        let forward = matches!(action, Action::Next | Action::Right);
        match action {
            Action::Next | Action::Previous => self.focus = cycle(self.focus, FIELDS, forward),
            Action::Left | Action::Right => {
                self.shown.clear();
                match self.focus {
                    0 => self.action.cycle(forward),
                    1 => self.calls.cycle(forward),
                    2 => self.agent.cycle(forward),
                    _ => self.run.cycle(forward),
                }
            }
            Action::Submit if self.shown.is_empty() => {}
            Action::Submit => {
                for command in self.shown.drain(..) {
                    cx.submit(command);
                }
                cx.close();
            }
            _ => return self.pager.act(action),
        }
        true
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Submit).then_some("make the rule")
    }
}

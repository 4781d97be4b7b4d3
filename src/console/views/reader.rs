//! A view that is one document to scroll.

use crate::console::prelude::*;

pub struct ReaderView {
    pub name: Option<&'static str>,
    /// The task that the document is about.
    pub task: Option<TaskId>,
    /// The call that the document is about.
    pub call: Option<CallId>,
    pub copyable: Option<Payload>,
    pub title: String,
    pub write: Box<dyn Fn(&mut Document)>,
    pub pager: Pager,
}

impl ReaderView {
    /// `write` is called for each frame, so the document stays current.
    pub fn new(title: impl Into<String>, write: impl Fn(&mut Document) + 'static) -> Self {
        let (title, write) = (title.into(), Box::new(write));
        Self { name: None, task: None, call: None, copyable: None, title, write, pager: Pager::default() }
    }
}

impl View for ReaderView {
    fn scopes(&self) -> &'static [KeyScope] {
        match self.task {
            Some(_) => &[KeyScope::Move, KeyScope::Task, KeyScope::Global],
            None => &[KeyScope::Move, KeyScope::Global],
        }
    }

    fn name(&self) -> Option<&'static str> {
        self.name
    }

    fn task(&self, cx: &Context) -> Option<TaskId> {
        self.task.or(cx.selected_task())
    }

    fn copyable(&self, _cx: &Context) -> Option<Payload> {
        self.copyable.clone()
    }

    fn steps_shown(&self, cx: &Context) -> Option<StepScope> {
        if self.call.is_none_or(|call| cx.store.calls.contains_key(&call)) {
            return self.task.map(StepScope::Task);
        }
        // The call's task is not known until its steps have been read. It is most likely the selected one.
        let selected = cx.selected_task().filter(|task| cx.store.is_unread(*task));
        selected.map(StepScope::Task).or(cx.run_id().map(StepScope::Run))
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, cx: &Context) {
        let mut document = Document::new(cx);
        (self.write)(&mut document);
        let inside = padded(border(frame, area, &self.title, Vec::new(), true));
        self.pager.draw(frame, inside, document);
    }

    fn act(&mut self, action: Action, _cx: &mut Context) -> bool {
        self.pager.act(action)
    }

    fn hint(&self, action: Action, _cx: &Context) -> Option<&'static str> {
        (action == Action::Down && self.pager.overflows()).then_some("scroll")
    }
}

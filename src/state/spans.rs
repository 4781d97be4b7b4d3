//! The span ids of tasks and calls, on which the engine's `traceparent` and the exported spans agree.

use super::{Call, State, Task};
use crate::protocol::{SpanId, TraceParent};

impl State {
    /// For work that the task has another process do.
    pub fn trace_parent(&self, task: &Task) -> TraceParent {
        let run = &self.runs[&task.run];
        TraceParent { trace: run.trace, span: task.span(), sampled: run.caller_sampled != Some(false) }
    }
}

impl Task {
    pub fn span(&self) -> SpanId {
        SpanId::new(self.id, self.created)
    }
}

impl Call {
    pub fn span(&self) -> SpanId {
        SpanId::new(self.id, self.opened)
    }
}

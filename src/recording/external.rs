//! Turns a recorded step back into what its driver reported, which for an external agent is one report for each call.

use super::{CallKey, Playback};
use crate::{
    protocol::{driver::*, *},
    state::Task,
};

impl Playback {
    /// `reply` is what [`Self::reply`] gave for this step.
    pub fn reports_of(&self, task: TaskId, recorded: &Task, step: u32, mut reply: Reply) -> Vec<DriverReport> {
        if !recorded.driver.capabilities().has_own_model || reply.calls.is_empty() {
            return vec![DriverReport::Replied(reply)];
        }
        let originals = recorded.step(step).into_iter().flat_map(|step| self.recording.state().get_calls(&step.calls));
        let mut reports = Vec::new();
        for (call, original) in std::mem::take(&mut reply.calls).into_iter().zip(originals) {
            let origin = match original.external {
                None => CallOrigin::Gateway,
                Some(ExternalCall::Gated) => CallOrigin::Permission,
                Some(ExternalCall::Observed) => {
                    let key = CallKey::new(&original.tool, serde_json::from_str(&call.arguments).unwrap_or_default());
                    let output = self.recorded_result(task, &key).unwrap_or_default();
                    CallOrigin::Observed { text: output.text, failed: output.failed, took: Default::default() }
                }
            };
            reports.push(DriverReport::Called(Box::new(AgentCall { reply: std::mem::take(&mut reply), call, origin })));
        }
        reports
    }
}

//! Stands in for the model loop in an offline test, and for an external agent in any test: each reply comes from the recording.

use super::{Driver, DriverChannel, DriverFuture, DriverStart};
use crate::{
    protocol::{Usage, driver::*},
    recording::{Playback, Playbacks},
    state::Task,
};

pub struct RecordedModelDriver(pub Playbacks);

impl Driver for RecordedModelDriver {
    fn start(&mut self, DriverStart { mut channel, view, .. }: DriverStart) -> Result<DriverFuture, String> {
        let snapshot = view.task.prompt.as_ref().ok_or("its prompt was not prepared")?;
        let (agent, description) = (view.task.agent.clone(), view.text(&view.task.description)?);
        let (prompt, tools) = (view.text(&snapshot.prompt)?, view.json(&snapshot.tools)?);
        let playback = self.0.get(view.task.run).ok_or("its run has no recording")?;
        Ok(Box::pin(async move {
            let played = async {
                let recorded = playback.find_task(channel.task, &agent, &description);
                let recorded = recorded.ok_or((1, "the recording has no such task".into()))?;
                playback.check_prompt(recorded, &description, &prompt, &tools).map_err(|what| (1, what))?;
                play(&mut channel, &playback, recorded).await
            };
            if let Err((step, what)) = played.await {
                let error = format!("it has left the recording: {what}");
                playback.fail(channel.task, step, what);
                channel.finish(Err(error)).await;
            }
        }))
    }
}

/// The error has the step at which the task left the recording, and how.
async fn play(channel: &mut DriverChannel, playback: &Playback, recorded: &Task) -> Result<(), (u32, String)> {
    let (mut report, mut last_step) = (DriverReport::Ready, 0);
    loop {
        report = match channel.report(report).await {
            // The recording has a summary that the size of the request does not call for, so the model had refused it.
            DriverInstruction::Step { step, reset: false, .. } if playback.summary_before(recorded, step).is_some() => {
                DriverReport::Overflowed { error: "the model refused it in the recording".into() }
            }
            DriverInstruction::Step { step, turns, reset } => {
                last_step = step;
                // The model failed at this step in the recording, so it fails again.
                if recorded.step(step).is_some_and(|step| step.reply.is_none())
                    && let Some(error) = recorded.end.as_ref().and_then(|end| end.error.as_ref())
                {
                    channel.report(DriverReport::Failed { error: error.to_string(), class: None }).await;
                    return Ok(());
                }
                let reply = playback.reply(recorded, step, &turns, reset).map_err(|what| (step, what))?;
                let mut reports = playback.reports_of(channel.task, recorded, step, reply);
                let Some(last) = reports.pop() else { return Ok(()) };
                for report in reports {
                    drop(channel.report(report));
                }
                last
            }
            DriverInstruction::Summarise { .. } => {
                let missing =
                    (last_step + 1, "it needs a summary of its history, which the recording does not have".into());
                let summary = playback.summary_before(recorded, last_step + 1).ok_or(missing)?;
                DriverReport::Summarised { summary: Ok(summary), usage: Usage::default() }
            }
            DriverInstruction::Results(_) | DriverInstruction::Acknowledged | DriverInstruction::Stop => return Ok(()),
        };
    }
}

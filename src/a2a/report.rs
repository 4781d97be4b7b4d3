//! What a parent is told of an A2A task that has ended.

use std::fmt::Write;

use ::a2a as sdk;

use super::text_of;
use crate::protocol::truncate;

const LISTED_ARTIFACTS: usize = 30;
/// A failure travels up as a code and a summary; the rest stays with the task.
const FAILURE_BYTES: usize = 2000;

/// The result, or why there is none.
pub fn outcome(task: &sdk::Task) -> String {
    let said = task.status.message.as_ref().map(|message| text_of(&message.parts)).unwrap_or_default();
    match task.status.state {
        sdk::TaskState::Completed => said,
        sdk::TaskState::Canceled => format!("Task {} was canceled: {said}", task.id),
        _ => {
            let code = task.metadata.as_ref().and_then(|metadata| metadata.get("code")?.as_str()).unwrap_or("error");
            format!("Task {} failed ({code}): {}", task.id, truncate(&said, FAILURE_BYTES))
        }
    }
}

/// The outcome, and each artifact's reference and summary.
pub fn report(task: &sdk::Task) -> String {
    let mut text = outcome(task);
    let artifacts = task.artifacts.as_deref().unwrap_or_default();
    if !artifacts.is_empty() {
        text += "\n\nArtifacts (read one with read_artifact):";
    }
    for artifact in artifacts.iter().take(LISTED_ARTIFACTS) {
        let [name, summary] = [&artifact.name, &artifact.description].map(|field| field.as_deref().unwrap_or_default());
        let _ = write!(text, "\n- {} {name}: {summary}", artifact.artifact_id);
    }
    if artifacts.len() > LISTED_ARTIFACTS {
        let _ = write!(text, "\n- and {} more", artifacts.len() - LISTED_ARTIFACTS);
    }
    text
}

//! Takes this worker's secrets out of what its drivers report. The engine does not know them.

use crate::{
    gate::sanitize_text,
    protocol::{Reply, driver::DriverReport},
    secrets::Secrets,
};

pub fn report(report: &mut DriverReport, secrets: &Secrets) {
    let redact = |text: &mut String| *text = secrets.redact_owned(std::mem::take(text));
    match report {
        DriverReport::Replied(Reply { text, reasoning, extra, calls, .. }) => {
            extra.iter_mut().chain(reasoning).chain([text]).for_each(redact);
            for call in calls {
                // JSON has many ways to spell a secret, so arguments are judged by their value.
                let admitted = sanitize_text(&call.arguments, false, None, secrets);
                if admitted.arguments.contains(crate::secrets::REDACTION_MARKER) {
                    call.arguments = admitted.arguments;
                }
                [&mut call.wire_id, &mut call.tool, &mut call.arguments].into_iter().for_each(redact);
            }
        }
        DriverReport::Summarised { summary: Ok(text) | Err(text), .. }
        | DriverReport::Overflowed { error: text }
        | DriverReport::ProviderDown { error: text, .. }
        | DriverReport::Retrying { error: text, .. }
        | DriverReport::Finished { result: text }
        | DriverReport::Failed { error: text, .. } => redact(text),
        // Flows and external agents are driven by the engine.
        DriverReport::Ready | DriverReport::Nodes(_) | DriverReport::Called(_) | DriverReport::Lost { .. } => {}
    }
}

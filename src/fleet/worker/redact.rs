//! Takes this worker's secrets out of what its drivers report. The engine does not know them.

use crate::{
    gate::admit_text,
    protocol::{Reply, driver::Report},
    secrets::Secrets,
};

pub fn report(report: &mut Report, secrets: &Secrets) {
    let redact = |text: &mut String| *text = secrets.redact_owned(std::mem::take(text));
    match report {
        Report::Replied(Reply { text, extra, calls, .. }) => {
            extra.iter_mut().chain([text]).for_each(redact);
            for call in calls {
                // JSON has many ways to spell a secret, so arguments are judged by their value.
                let admitted = admit_text(&call.arguments, false, secrets);
                if admitted.arguments.contains(crate::secrets::MARKER) {
                    call.arguments = admitted.arguments;
                }
                [&mut call.wire_id, &mut call.tool, &mut call.arguments].into_iter().for_each(redact);
            }
        }
        Report::Summarised { summary: Ok(text) | Err(text), .. }
        | Report::Overflowed { error: text }
        | Report::ModelOut { error: text }
        | Report::Retrying { error: text, .. }
        | Report::Finished { result: text }
        | Report::Failed { error: text } => redact(text),
        // Flows are driven by the engine.
        Report::Ready | Report::Nodes(_) => {}
    }
}

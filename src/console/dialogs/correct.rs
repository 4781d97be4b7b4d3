//! Edits the result of one call of a step, and then offers a fork that sees the corrected result.

use super::{fork::ForkDialog, picker::Picker, prompt::PromptDialog};
use crate::console::prelude::*;

/// A longer result is not put in the editor; its correction starts empty.
const MAX_PREFILLED_BYTES: u64 = 64 << 10;

pub fn begin(spec: ForkSpec, step: u32, cx: &mut Context) {
    let Some(task) = cx.store.tasks.get(&spec.task) else { return };
    let calls = task.step(step).into_iter().flat_map(|step| cx.store.get_calls(&step.calls));
    let results: Vec<_> =
        calls.filter_map(|call| Some((call.clone(), cx.store.result_for(task, call)?.0.text))).collect();
    match results.as_slice() {
        [] => cx.show_error("This step has no result to correct."),
        [(call, result)] => cx.open(editor(spec, call, result, cx)),
        _ => cx.open(Picker {
            title: "Correct the result of".into(),
            options: cx.load(async |_| Ok(results)),
            empty_text: "",
            row: |(call, _), _| {
                let row = Row::new().text(Tone::Dim.on(call.id.to_string())).text(Tone::Plain.on(&call.tool));
                row.fill([Tone::Dim.on(arguments_summary(&call.arguments))])
            },
            describe: |(_, result), document| document.line([Tone::Dim.on(result.preview())]),
            choose: Box::new(move |(call, result), cx| cx.open(editor(spec.clone(), call, result, cx))),
            cursor: Cursor::default(),
            pager: Pager::default(),
        }),
    }
}

fn editor(spec: ForkSpec, call: &Call, result: &Payload, cx: &Context) -> PromptDialog {
    let text = if result.bytes() <= MAX_PREFILLED_BYTES { cx.whole_text(result) } else { None };
    let (id, intro) =
        (call.id, format!("The task runs again from here, with this in place of what {} returned.", call.tool));
    let editor = Editor::new(&text.unwrap_or_default(), "The result");
    PromptDialog::new(format!("{id} · correct the result"), intro, "go on", editor, move |text, cx| {
        cx.open(ForkDialog::new(ForkSpec { results: [(id, text)].into(), ..spec.clone() }, cx));
        Ok(Vec::new())
    })
}

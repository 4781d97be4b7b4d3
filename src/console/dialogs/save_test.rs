//! Asks for a name, and saves a run as a case of `flightdeck test`.

use super::prompt::PromptDialog;
use crate::console::prelude::*;

const INTRO: &str = "The test's recording holds all that the agents read and wrote, apart from known secrets. \
                     Think of that before you share it.";

pub fn dialog(run: RunId, name: &str) -> PromptDialog {
    let editor = Editor::line(name, "The test's name");
    PromptDialog::new(format!("{run} · save as a test"), INTRO.into(), "save", editor, move |text, cx| {
        let name = text.trim().to_owned();
        let saved_name = name.clone();
        cx.query(
            async move |client| client.save_case(run, saved_name).await,
            move |cx, saved| match saved {
                Ok(path) => cx.show_status(format!("Wrote {}. `flightdeck test {name}` runs it.", path.display())),
                Err(error) => cx.open(dialog(run, &name).with_error(error.to_string())),
            },
        );
        Ok(Vec::new())
    })
}

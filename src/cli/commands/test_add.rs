//! `test add`, which the console's key for saving a test runs too.

use std::{path::PathBuf, sync::Arc};

use super::*;
use crate::{
    client::CaseSaver,
    config::ProcessRole,
    protocol::TaskId,
    recording::Recording,
    regression::{CaseFolder, OriginalFiles},
    secrets::Secrets,
    workspace::copies::CopyStore,
};

pub async fn execute(global: &GlobalArgs, task: TaskId, name: &str) -> CliResult<()> {
    let case = save_case(global, task, name).await?;
    output::println(&format!(
        "Wrote {} and its recording. `flightdeck test {name}` runs it.\n\
         It checks how the run ends and what it writes. To check the answer too, add `result` under `expect`.\n\
         The recording holds all that the agents read and wrote, apart from known secrets. Think of that before you share it.",
        case.display()
    ))
}

/// Saves cases for a console. It blocks, so the console calls it on another thread.
pub fn case_saver(global: &GlobalArgs) -> CaseSaver {
    let (global, runtime) = (global.clone(), tokio::runtime::Handle::current());
    Arc::new(move |task, name| runtime.block_on(save_case(&global, task, name)))
}

/// Returns the path of the case file.
async fn save_case(global: &GlobalArgs, task: TaskId, name: &str) -> CliResult<PathBuf> {
    CaseFolder::check_name(name).map_err(EngineError::Invalid)?;
    let folder = CaseFolder::beside(&global.cluster_file());
    let (case, recording_path) = (folder.case_path(name), folder.recording_path(name));
    if let Some(path) = [&case, &recording_path].into_iter().find(|path| path.exists()) {
        return Err(EngineError::refused(format!("{} exists already; choose another name", path.display())));
    }
    let snapshot = export::open_snapshot(global, task).await?;
    std::fs::create_dir_all(case.with_file_name(""))?;
    let run = snapshot.run.unwrap_or(task);
    let draft = crate::journal::export_beside(&snapshot.reader, &snapshot.overview, run, &recording_path).await?;
    let recording = Recording::read(draft.path())?;
    let (text, originals) = (CaseFolder::case_text(&recording)?, original_files(global, &recording)?);
    draft.persist_noclobber(&recording_path).map_err(|error| error.error)?;
    folder.save_original_files(name, &originals)?;
    std::fs::write(&case, text)?;
    Ok(case)
}

fn original_files(global: &GlobalArgs, recording: &Recording) -> CliResult<OriginalFiles> {
    if recording.file_writes()?.is_empty() {
        return Ok(OriginalFiles::default());
    }
    // The cluster file says which secrets to hide.
    let secrets = Secrets::default();
    let cluster = global.load_untrusted(ProcessRole::Engine, &secrets)?;
    let store = CopyStore::new(global.state_folder()?.path(), None);
    let files = OriginalFiles::of_run(recording, &store, &cluster.workspace, &secrets);
    files.map_err(|error| EngineError::refused(format!("cannot read the files that the run changed: {error}")))
}

//! `backup`: copies the state folder.

use std::path::Path;

use super::*;

pub fn execute(global: &GlobalArgs, target: &Path) -> CliResult<()> {
    let folder = global.state_folder()?;
    if !folder.journal().exists() {
        return Err(EngineError::refused(format!("nothing to back up: {} has no journal", folder.path().display())));
    }
    folder
        .back_up(target)
        .map_err(|error| EngineError::refused(format!("cannot back up to {}: {error}", target.display())))?;
    let target = target.to_string_lossy();
    let quoted = shlex::try_quote(&target).unwrap_or_default();
    output::println(&format!("Backed up to {target}. To read or restore it, add: --state-dir {quoted}"))
}

//! `trust`, and the check that keeps every other command from using a cluster file that is not trusted.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::*;
use crate::{
    config::{Cluster, ProcessRole},
    protocol::escape_control_line,
    secrets::Secrets,
    trust::{self, ClusterAccess, TrustRecord},
};

/// The demo's cluster file, once this process has written it.
static DEMO_FILE: OnceLock<PathBuf> = OnceLock::new();

#[derive(clap::Args)]
pub struct TrustArgs {
    /// Trust it without asking
    #[arg(short, long)]
    yes: bool,
    /// Take back the trust, so that the next use asks again
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl TrustArgs {
    pub fn execute(self, global: &GlobalArgs) -> CliResult<()> {
        let name = display_name(global);
        if self.revoke {
            trust::mark_checked(&global.state_folder()?)?;
            TrustRecord::remove(&global.cluster_file().canonicalize()?)?;
            return output::println(&format!(
                "{name} is no longer trusted. An engine that is running goes on until it stops."
            ));
        }
        let secrets = Secrets::default();
        let cluster = load(global, &secrets)?;
        let access = ClusterAccess::from_cluster(&cluster, &secrets);
        output::println(format!("{name}:\n{access}").trim_end())?;
        if !self.yes && untrusted_text(global, &cluster, &secrets)?.is_some() {
            if !std::io::stdin().is_terminal() {
                return Err(EngineError::invalid(
                    "there is no terminal to ask in; to agree, use `flightdeck trust --yes`",
                ));
            }
            confirm(global)?;
        }
        save(&cluster.file, &access)?;
        output::println(&format!("{name} is trusted."))
    }
}

/// Fails unless the user trusts all that the cluster reaches. It never asks, since the console may have the terminal.
pub fn require(global: &GlobalArgs, cluster: &Cluster, secrets: &Secrets) -> CliResult<()> {
    if !trust::is_given_by_environment()
        && DEMO_FILE.get() != Some(&cluster.file)
        && let Some(untrusted) = untrusted_text(global, cluster, secrets)?
    {
        let file = if global.cluster_file() == Path::new(CLUSTER_FILE) {
            String::new()
        } else {
            format!(" with -c {}", display_name(global))
        };
        return Err(EngineError::invalid(format!(
            "{untrusted}Nothing was started. To agree, run `flightdeck trust`{file}. \
             With no terminal, add --yes, or set {}=1.",
            trust::VARIABLE
        )));
    }
    // A folder that cannot be written gets no runs either, and the command that needs it says so.
    let _ = trust::mark_checked(&global.state_folder()?);
    Ok(())
}

/// Asks the person at the terminal, if there is one and the file needs it. Call it before signals are caught.
pub fn ask(global: &GlobalArgs) -> CliResult<()> {
    if trust::is_given_by_environment() || !output::can_ask() {
        return Ok(());
    }
    let secrets = Secrets::default();
    // The command reports a faulty file itself, if it needs the file.
    let Ok(cluster) = load(global, &secrets) else { return Ok(()) };
    let access = ClusterAccess::from_cluster(&cluster, &secrets);
    let Some(untrusted) = untrusted_text(global, &cluster, &secrets)? else { return Ok(()) };
    output::eprintln(untrusted.trim_end());
    confirm(global)?;
    save(&cluster.file, &access)
}

/// Trusts what `init` wrote, but not what that text imports or links to.
pub fn written_by_init(file: &Path, text: &str) {
    let saved = file.canonicalize().and_then(|file| TrustRecord::for_init(text).save(&file));
    if let Err(error) = saved {
        output::eprintln(&format!("Cannot record that the new file is trusted, so its first use will ask: {error}"));
    }
}

pub fn written_by_demo(global: &GlobalArgs) -> CliResult<()> {
    let secrets = Secrets::default();
    let cluster = load(global, &secrets)?;
    // The record is for later commands, such as `resume`. The demo itself runs even with no home folder to keep it in.
    let _ = save(&cluster.file, &ClusterAccess::from_cluster(&cluster, &secrets));
    let _ = DEMO_FILE.set(cluster.file);
    Ok(())
}

fn load(global: &GlobalArgs, secrets: &Secrets) -> CliResult<Cluster> {
    // A machine of a fleet has only its own agents' variables, so the file is read as by a worker with no agent.
    Cluster::load_for(ProcessRole::Worker(&[String::new()]), &global.cluster_file(), secrets)
        .map_err(|errors| EngineError::invalid(secrets.redact(&errors.to_string())))
}

/// What the user has yet to agree to, as lines of text.
fn untrusted_text(global: &GlobalArgs, cluster: &Cluster, secrets: &Secrets) -> CliResult<Option<String>> {
    let (mut access, name) = (ClusterAccess::from_cluster(cluster, secrets), display_name(global));
    if let Some(record) = TrustRecord::read(&cluster.file) {
        record.remove_agreed(&mut access, &cluster.file);
        return Ok(
            (!access.is_empty()).then(|| format!("{name} reaches more than when you trusted it. New:\n{access}"))
        );
    }
    let is_relative = global.state_dir.as_ref().is_some_and(|folder| folder.is_relative());
    if trust::has_earlier_journal(cluster, &global.state_folder()?, is_relative, secrets) {
        save(&cluster.file, &access)?;
        return Ok(None);
    }
    Ok(Some(format!("{name} is not trusted yet.\n{access}")))
}

fn confirm(global: &GlobalArgs) -> CliResult<()> {
    if output::confirm("Trust this cluster file?") {
        return Ok(());
    }
    Err(EngineError::invalid(format!(
        "not trusted, so nothing was started; `{} trust` asks again",
        global.command_prefix()
    )))
}

fn save(file: &Path, access: &ClusterAccess) -> CliResult<()> {
    let mut record = TrustRecord::read(file).unwrap_or_default();
    record.agree_to(access);
    record.save(file).map_err(|error| {
        EngineError::refused(format!(
            "cannot record the trust in your data folder: {error}; set XDG_DATA_HOME to a folder of yours, or {}=1",
            trust::VARIABLE
        ))
    })
}

fn display_name(global: &GlobalArgs) -> String {
    escape_control_line(&global.cluster_file().to_string_lossy())
}

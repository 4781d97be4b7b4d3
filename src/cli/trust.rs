//! `trust`, and the check that keeps every other command from using a cluster file that is not trusted.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{Exit, Failure, Outcome, Place, output, place::CLUSTER_FILE};
use crate::{
    config::{Cluster, Role},
    protocol::inert_line,
    secrets::Secrets,
    trust::{self, Reach, Record},
};

/// The demo's cluster file, once this process has written it.
static DEMO_FILE: OnceLock<PathBuf> = OnceLock::new();

#[derive(clap::Args)]
pub struct Trust {
    /// Trust it without asking
    #[arg(short, long)]
    yes: bool,
    /// Take back the trust, so that the next use asks again
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl Trust {
    pub fn execute(self, place: &Place) -> Outcome {
        let name = name_of(place);
        if self.revoke {
            trust::mark_checked(&place.folder()?)?;
            Record::remove(&place.file().canonicalize()?)?;
            output::say(&format!("{name} is no longer trusted. An engine that is running goes on until it stops."))?;
            return Ok(Exit::Done);
        }
        let secrets = Secrets::default();
        let cluster = load(place, &secrets)?;
        let reach = Reach::of(&cluster, &secrets);
        output::say(format!("{name}:\n{reach}").trim_end())?;
        if !self.yes && objection(place, &cluster, &secrets)?.is_some() {
            if !std::io::stdin().is_terminal() {
                return Err(Failure::usage("there is no terminal to ask in; to agree, use `flightdeck trust --yes`"));
            }
            confirm(place)?;
        }
        save(&cluster.file, &reach)?;
        output::say(&format!("{name} is trusted."))?;
        Ok(Exit::Done)
    }
}

/// Fails unless the user trusts all that the cluster reaches. It never asks, since the console may have the terminal.
pub fn require(place: &Place, cluster: &Cluster, secrets: &Secrets) -> Outcome<()> {
    if !trust::is_given_by_environment()
        && DEMO_FILE.get() != Some(&cluster.file)
        && let Some(objection) = objection(place, cluster, secrets)?
    {
        let file = if place.file() == Path::new(CLUSTER_FILE) {
            String::new()
        } else {
            format!(" with -c {}", name_of(place))
        };
        return Err(Failure::usage(format!(
            "{objection}Nothing was started. To agree, run `flightdeck trust`{file}. \
             With no terminal, add --yes, or set {}=1.",
            trust::VARIABLE
        )));
    }
    // A folder that cannot be written gets no runs either, and the command that needs it says so.
    let _ = trust::mark_checked(&place.folder()?);
    Ok(())
}

/// Asks the person at the terminal, if there is one and the file needs it. Call it before signals are caught.
pub fn ask(place: &Place) -> Outcome<()> {
    if trust::is_given_by_environment() || !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
        return Ok(());
    }
    let secrets = Secrets::default();
    // The command reports a faulty file itself, if it needs the file.
    let Ok(cluster) = load(place, &secrets) else { return Ok(()) };
    let reach = Reach::of(&cluster, &secrets);
    let Some(objection) = objection(place, &cluster, &secrets)? else { return Ok(()) };
    output::note(objection.trim_end());
    confirm(place)?;
    save(&cluster.file, &reach)
}

/// Trusts what `init` wrote, but not what that text imports or links to.
pub fn written_by_init(file: &Path, text: &str) {
    let saved = file.canonicalize().and_then(|file| Record::for_init(text).save(&file));
    if let Err(error) = saved {
        output::note(&format!("Cannot record that the new file is trusted, so its first use will ask: {error}"));
    }
}

pub fn written_by_demo(place: &Place) -> Outcome<()> {
    let secrets = Secrets::default();
    let cluster = load(place, &secrets)?;
    // The record is for later commands, such as `resume`. The demo itself runs even with no home folder to keep it in.
    let _ = save(&cluster.file, &Reach::of(&cluster, &secrets));
    let _ = DEMO_FILE.set(cluster.file);
    Ok(())
}

fn load(place: &Place, secrets: &Secrets) -> Outcome<Cluster> {
    // A machine of a fleet has only its own agents' variables, so the file is read as by a worker with no agent.
    Cluster::load_for(Role::Worker(&[String::new()]), &place.file(), secrets)
        .map_err(|faults| Failure::usage(secrets.redact(&faults.to_string())))
}

/// What the user has yet to agree to, as lines of text.
fn objection(place: &Place, cluster: &Cluster, secrets: &Secrets) -> Outcome<Option<String>> {
    let (mut reach, name) = (Reach::of(cluster, secrets), name_of(place));
    if let Some(record) = Record::read(&cluster.file) {
        record.remove_agreed(&mut reach, &cluster.file);
        return Ok((!reach.is_empty()).then(|| format!("{name} reaches more than when you trusted it. New:\n{reach}")));
    }
    let is_relative = place.state_dir.as_ref().is_some_and(|folder| folder.is_relative());
    if trust::has_earlier_journal(cluster, &place.folder()?, is_relative, secrets) {
        save(&cluster.file, &reach)?;
        return Ok(None);
    }
    Ok(Some(format!("{name} is not trusted yet.\n{reach}")))
}

fn confirm(place: &Place) -> Outcome<()> {
    if output::confirm("Trust this cluster file?") {
        return Ok(());
    }
    Err(Failure::usage(format!("not trusted, so nothing was started; `{} trust` asks again", place.command())))
}

fn save(file: &Path, reach: &Reach) -> Outcome<()> {
    let mut record = Record::read(file).unwrap_or_default();
    record.agree_to(reach);
    record.save(file).map_err(|error| {
        Failure::refused(format!(
            "cannot record the trust in your data folder: {error}; set XDG_DATA_HOME to a folder of yours, or {}=1",
            trust::VARIABLE
        ))
    })
}

fn name_of(place: &Place) -> String {
    inert_line(&place.file().to_string_lossy())
}

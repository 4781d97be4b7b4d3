//! A cluster file starts, contacts and reads nothing until the user has agreed to what it reaches.

mod earlier;
mod reach;
mod record;

pub use earlier::{has_earlier_journal, mark_checked};
pub use reach::Reach;
pub use record::{Record, folder};

use crate::{config::Cluster, secrets::Secrets};

pub const VARIABLE: &str = "FLIGHTDECK_TRUST";

/// Whether the environment trusts every cluster file, as in CI. Nothing is recorded then.
pub fn is_given_by_environment() -> bool {
    std::env::var_os(VARIABLE).is_some_and(|value| value == "1")
}

/// What an edited cluster reaches that neither the running one does nor the user has agreed to.
pub fn untrusted_growth(running: &Cluster, edited: &Cluster, secrets: &Secrets) -> Option<Reach> {
    if is_given_by_environment() {
        return None;
    }
    let mut reach = Reach::of(edited, secrets);
    // Paths are left to the record: a link of the running cluster may have come to lead elsewhere.
    reach.keep_new(&Reach::without_paths(running, secrets).ids());
    if let Some(record) = Record::read(&edited.file) {
        record.remove_agreed(&mut reach, &edited.file);
    }
    (!reach.is_empty()).then_some(reach)
}

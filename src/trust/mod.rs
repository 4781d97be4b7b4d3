//! A cluster file starts, contacts and reads nothing until the user has agreed to what it reaches.

mod access;
mod earlier;
mod record;

pub use access::ClusterAccess;
pub use earlier::{has_earlier_journal, mark_checked};
pub use record::{TrustRecord, folder};

use crate::{config::Cluster, secrets::Secrets};

pub const VARIABLE: &str = "FLIGHTDECK_TRUST";

/// Whether the environment trusts every cluster file, as in CI. Nothing is recorded then.
pub fn is_given_by_environment() -> bool {
    std::env::var_os(VARIABLE).is_some_and(|value| value == "1")
}

/// What an edited cluster reaches that neither the running one does nor the user has agreed to.
pub fn untrusted_additions(running: &Cluster, edited: &Cluster, secrets: &Secrets) -> Option<ClusterAccess> {
    if is_given_by_environment() {
        return None;
    }
    let mut access = ClusterAccess::from_cluster(edited, secrets);
    // Paths are left to the record: a link of the running cluster may have come to lead elsewhere.
    access.keep_new(&ClusterAccess::without_paths(running, secrets).ids());
    if let Some(record) = TrustRecord::read(&edited.file) {
        record.remove_agreed(&mut access, &edited.file);
    }
    (!access.is_empty()).then_some(access)
}

//! A hash of each of a cluster's settings, so that a journal can tell what has changed without holding their values.
//!
//! What is hashed is each setting's JSON under the cluster file's own keys, so no Rust name is part of a hash.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{Agent, Cluster, WORKSPACE};
use crate::{protocol::Hash, secrets::Secrets};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    version: FingerprintVersion,
    /// By part, such as `agent coder`, then by key. A part that is hashed whole has the empty key.
    #[serde(flatten)]
    parts: IndexMap<String, IndexMap<String, Hash>>,
}

/// A stored fingerprint of another version does not deserialise, so it is replaced and never compared.
/// Raise it when a setting that the user left alone would get another hash.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
enum FingerprintVersion {
    #[default]
    #[serde(rename = "2")]
    Current,
}

impl Fingerprint {
    pub fn from_cluster(cluster: &Cluster, secrets: &Secrets) -> Self {
        let mut fingerprint = Self::default();
        let mut add = |part: &str, keys: Value| fingerprint.add(part, &keys, secrets);
        let whole = |value: Value| json!({ "": value });
        add("name", whole(json!(cluster.name)));
        add("workspace", whole(json!(cluster.workspace.to_string_lossy())));
        add("shell", json!(cluster.shell));
        add("private_files", whole(json!(cluster.private_files)));
        add("currency", whole(json!(cluster.currency)));
        add("limits", json!(cluster.limits));
        add("notes", whole(json!(cluster.notes)));
        add("skill_dirs", whole(json!(cluster.skill_dirs)));
        add("skill_grants", whole(json!(cluster.skill_grants)));
        add("entry", whole(json!(cluster.entry)));
        add("serve", json!(cluster.serve));
        add("monitoring", whole(json!(cluster.monitoring)));
        add("on_terminal_lost", whole(json!(cluster.on_terminal_lost)));
        if cluster.budget != Default::default() {
            add("budget", json!(cluster.budget));
        }
        if cluster.retention != Default::default() {
            add("retention", json!(cluster.retention));
        }
        for (name, agent) in &cluster.agents {
            add(&format!("agent {name}"), agent.to_json());
        }
        for (name, model) in &cluster.models {
            add(&format!("model {name}"), json!(model));
        }
        for (name, server) in &cluster.servers {
            add(&format!("server {name}"), json!(server));
        }
        for (name, patterns) in &cluster.shell_commands {
            add(&format!("shell commands of {name}"), whole(json!(patterns)));
        }
        for (name, limits) in &cluster.path_limits {
            add(&format!("file paths of {name}"), whole(limits.iter().map(|limit| json!(limit.rule)).collect()));
        }
        for (name, command) in &cluster.commands {
            add(&format!("command /{name}"), whole(json!(command)));
        }
        for (tool, call) in &cluster.undo {
            add(&format!("undo of {tool}"), json!(call));
        }
        if let Some(fleet) = &cluster.fleet {
            let path = |path: &Option<PathBuf>| json!(path.as_deref().map(Path::to_string_lossy));
            let keys = json!({
                "url": fleet.url, "agents": fleet.agents, "user": fleet.user, "plain_text": fleet.plain_text,
                "credentials_file": path(&fleet.credentials_file), "ca_file": path(&fleet.ca_file),
                "cert_file": path(&fleet.cert_file), "key_file": path(&fleet.key_file),
            });
            add("fleet", keys);
        }
        add("policy", whole(cluster.policy.iter().map(|matcher| json!(matcher.rule)).collect()));
        for matcher in &cluster.policy {
            add(&format!("policy rule: {}", matcher.rule), Value::Null);
        }
        fingerprint
    }

    /// All that decides how one agent works, in a form that does not depend on the machine.
    pub(super) fn from_agent<'a>(agent: &Agent, models: impl Iterator<Item = &'a String>, raw: &Cluster) -> Self {
        // Variables are not expanded in `raw`, and each machine knows other secrets, so nothing is redacted.
        let (mut fingerprint, secrets) = (Self::default(), Secrets::default());
        fingerprint.add("its own keys", &agent.to_json(), &secrets);
        for name in models {
            fingerprint.add(&format!("model {name}"), &json!(raw.models.get(name)), &secrets);
        }
        for name in &agent.mcp_servers {
            if name == WORKSPACE {
                fingerprint.add("shell", &json!(raw.shell), &secrets);
            } else {
                fingerprint.add(&format!("server {name}"), &json!(raw.servers.get(name)), &secrets);
            }
        }
        fingerprint
    }

    fn add(&mut self, part: &str, keys: &Value, secrets: &Secrets) {
        let hash = |value: &Value| Hash::of(secrets.redact(&value.to_string()).as_bytes());
        let hashes = keys.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), hash(value)));
        self.parts.insert(secrets.redact(part).into_owned(), hashes.collect());
    }

    /// One line for each part that was removed (`-`), added (`+`) or changed (`~`).
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        let removed = old.parts.keys().filter(|part| !self.parts.contains_key(*part));
        let mut changes: Vec<String> = removed.map(|part| format!("- {part}")).collect();
        for (part, keys) in &self.parts {
            let Some(before) = old.parts.get(part) else {
                changes.push(format!("+ {part}"));
                continue;
            };
            // A key that only one side has came with another version of Flightdeck, and is no change.
            let changed = keys.iter().filter(|(key, hash)| before.get(*key).is_some_and(|old| old != *hash));
            match changed.map(|(key, _)| key.as_str()).collect::<Vec<_>>().as_slice() {
                [] => {}
                [""] => changes.push(format!("~ {part}")),
                keys => changes.push(format!("~ {part}: {}", keys.join(", "))),
            }
        }
        changes
    }
}

impl Cluster {
    /// The changes that a stored fingerprint may miss because it leaves out secrets. The lines hold no value.
    pub fn secret_changes_since(&self, old: &Self, secrets: &Secrets) -> Vec<String> {
        let changes =
            |hidden| Fingerprint::from_cluster(self, hidden).changes_since(&Fingerprint::from_cluster(old, hidden));
        let nothing = Secrets::default();
        let (known, mut lines) = (changes(secrets), changes(&nothing));
        lines.retain(|line| line.starts_with('~') && !known.contains(line));
        for (name, hash) in &self.variable_hashes {
            if old.variable_hashes.get(name).is_some_and(|old| old != hash) {
                lines.push(format!("~ variable {name}"));
            }
        }
        lines.into_iter().map(|line| secrets.redact_owned(line)).collect()
    }
}

/// Serde refuses a path that is not UTF-8, and the cluster file's folder may have such a name.
pub(super) fn lossy_path<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&path.to_string_lossy())
}

pub(super) fn lossy_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

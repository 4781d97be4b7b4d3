//! A hash of each of a cluster's settings, so that a journal can tell what has changed without holding their values.

use std::fmt::Debug;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Agent, Cluster, RawConfig, WORKSPACE};
use crate::{protocol::Hash, secrets::Secrets};

/// By part, such as `agent coder`, then by key; a part that is one setting has the empty key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(IndexMap<String, IndexMap<String, Hash>>);

impl Fingerprint {
    pub fn from_cluster(cluster: &Cluster, secrets: &Secrets) -> Self {
        let hash = |(key, value): (&str, &dyn Debug)| {
            (key.to_owned(), Hash::of(secrets.redact(&format!("{value:?}")).as_bytes()))
        };
        let whole = |part: String, value: &dyn Debug| (secrets.redact_owned(part), IndexMap::from([hash(("", value))]));
        let rules: Vec<String> = cluster.policy.iter().map(|matcher| matcher.rule.to_string()).collect();
        let mut parts: IndexMap<_, _> =
            cluster.settings().into_iter().map(|(name, value)| whole(name.into(), value)).collect();
        parts.extend(
            cluster
                .agents
                .iter()
                .map(|(name, agent)| (format!("agent {name}"), agent.settings().into_iter().map(hash).collect())),
        );
        parts.extend(cluster.models.iter().map(|(name, model)| whole(format!("model {name}"), model)));
        parts.extend(cluster.servers.iter().map(|(name, server)| whole(format!("server {name}"), server)));
        parts.extend(cluster.undo.iter().map(|(tool, call)| whole(format!("undo of {tool}"), call)));
        parts.extend(cluster.fleet.iter().map(|fleet| whole("fleet".into(), &(&fleet.url, &fleet.agents))));
        parts.extend([whole("policy".into(), &rules)]);
        parts.extend(rules.iter().map(|rule| whole(format!("policy rule: {rule}"), &())));
        Self(parts)
    }

    /// All that decides how one agent works, in a form that does not depend on the machine.
    pub(super) fn from_agent<'a>(agent: &Agent, models: impl Iterator<Item = &'a String>, written: &RawConfig) -> Self {
        let hash = |(key, value): (&str, &dyn Debug)| (key.to_owned(), Hash::of(format!("{value:?}").as_bytes()));
        let whole = |part: String, value: &dyn Debug| (part, IndexMap::from([hash(("", value))]));
        let mut parts = IndexMap::from([("its own keys".to_owned(), agent.settings().into_iter().map(hash).collect())]);
        parts.extend(models.map(|name| whole(format!("model {name}"), &written.models.get(name))));
        parts.extend(agent.mcp_servers.iter().map(|name| match name == WORKSPACE {
            true => whole("shell".into(), &written.shell),
            false => whole(format!("server {name}"), &written.servers.get(name)),
        }));
        Self(parts)
    }

    /// One line for each part that was removed (`-`), added (`+`) or changed (`~`).
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        let removed = old.0.keys().filter(|part| !self.0.contains_key(*part)).map(|part| format!("- {part}"));
        let others = self.0.iter().filter_map(|(part, keys)| {
            let Some(before) = old.0.get(part) else { return Some(format!("+ {part}")) };
            let changed = keys.iter().filter(|(key, hash)| before.get(*key).is_some_and(|old| old != *hash));
            match changed.map(|(key, _)| key.as_str()).collect::<Vec<_>>()[..] {
                [] => None,
                [""] => Some(format!("~ {part}")),
                ref keys => Some(format!("~ {part}: {}", keys.join(", "))),
            }
        });
        removed.chain(others).collect()
    }
}

impl Cluster {
    fn settings(&self) -> Vec<(&str, &dyn Debug)> {
        vec![
            ("name", &self.name),
            ("workspace", &self.workspace),
            ("shell", &self.shell),
            ("private_files", &self.private_files),
            ("currency", &self.currency),
            ("limits", &self.limits),
            ("notes", &self.notes),
            ("skill_dirs", &self.skill_dirs),
            ("skill_grants", &self.skill_grants),
            ("entry", &self.entry),
            ("monitoring", &self.monitoring),
        ]
    }
}

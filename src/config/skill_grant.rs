//! An entry under `skill_grants`: what one skill's scripts get beyond the workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secrets::Secrets;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SkillGrant {
    /// Names of variables to pass on to its scripts.
    pub env: Vec<String>,
    /// Whether its scripts can use the network.
    pub network: bool,
}

impl SkillGrant {
    /// The granted variables that are set, with their values.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)))
    }

    pub(super) fn register_secrets(&self, secrets: &Secrets) {
        for (name, value) in self.variables() {
            secrets.register_setting(&name, &value);
        }
    }
}

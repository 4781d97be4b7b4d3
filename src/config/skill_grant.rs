//! An entry under `skill_grants`: what one skill's scripts get beyond the workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secrets::Secrets;

#[derive(derive_more::Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SkillGrant {
    /// The names of environment variables to pass on to the skill's scripts.
    pub env: Vec<String>,
    /// Whether the skill's scripts can use the network.
    pub network: bool,
    #[serde(skip)]
    #[debug(skip)]
    values: Vec<(String, String)>,
}

impl SkillGrant {
    /// The granted variables that are set, with their values.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.values.iter().cloned()
    }

    pub(super) fn resolve(&mut self, secrets: &Secrets) {
        self.values = self.env.iter().filter_map(|name| Some((name.clone(), secrets.variable(name)?))).collect();
        for (name, value) in self.variables() {
            secrets.register_setting(&name, &value);
        }
    }
}

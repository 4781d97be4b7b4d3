//! An entry under `skill_grants`: what one skill's scripts get beyond the workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::secrets::Secrets;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SkillGrant {
    /// The names of environment variables to pass on to the skill's scripts.
    pub env: Vec<String>,
    /// Whether the skill's scripts can use the network.
    pub network: bool,
    #[serde(skip)]
    values: GrantedValues,
}

#[derive(Clone, Default, PartialEq)]
struct GrantedValues(Vec<(String, String)>);

impl std::fmt::Debug for GrantedValues {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("GrantedValues")
    }
}

impl SkillGrant {
    /// The granted variables that are set, with their values.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.values.0.iter().cloned()
    }

    pub(super) fn resolve(&mut self, secrets: &Secrets) {
        self.values.0 = self.env.iter().filter_map(|name| Some((name.clone(), secrets.variable(name)?))).collect();
        for (name, value) in self.variables() {
            secrets.register_setting(&name, &value);
        }
    }
}

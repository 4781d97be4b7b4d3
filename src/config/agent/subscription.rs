//! What an agent reacts to: an entry under its `on`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::{Globs, PathGlob};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subscription {
    /// An artifact whose name fits this glob is published.
    #[serde(deserialize_with = "one_glob")]
    #[schemars(with = "String")]
    Artifact(Globs),
    /// A topic that fits this glob is announced.
    #[serde(deserialize_with = "one_glob")]
    #[schemars(with = "String")]
    Topic(Globs),
    /// A file changes whose path from the workspace's root fits this glob.
    File(PathGlob),
}

fn one_glob<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Globs, D::Error> {
    Globs::one(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

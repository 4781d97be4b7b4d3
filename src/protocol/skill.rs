//! A skill as the console and `skills list` show it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// Where a skill was found. Of two with one name, that of the earlier layer wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkillLayer {
    Agent,
    Project,
    User,
    Bundled,
}

impl SkillLayer {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Project => "project",
            Self::User => "user",
            Self::Bundled => "bundled",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SkillInfo {
    pub name: String,
    pub description: String,
    /// Of its `SKILL.md`.
    pub path: PathBuf,
    pub layer: SkillLayer,
    pub version: Option<String>,
    /// The agents that are offered it.
    pub agents: Vec<String>,
    /// Why it cannot be used, or what is used in its place. Also the first of `warnings`.
    pub skipped: Option<String>,
    pub warnings: Vec<String>,
}

//! What each kind of driver can do. Code asks this table, and does not compare kinds.

use super::DriverKind;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DriverCapabilities {
    /// The engine builds its prompt and history, and its steps are a model's replies. Other drivers ask for calls by name.
    pub uses_model: bool,
    /// It reads messages while it works, and can answer and decide for its children.
    pub takes_messages: bool,
    /// Its work is done by an agent outside this process.
    pub is_external: bool,
    /// It does an agent's own work, as the cluster file defines that agent.
    pub is_agents_own: bool,
    pub renders_templates: bool,
    pub keeps_steps: KeepsSteps,
}

/// When a fork can begin with the steps of a task that has this kind of driver.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KeepsSteps {
    /// For any agent with the same kind of driver.
    ForAnyAgent,
    ForSameAgent,
    Never,
}

impl DriverKind {
    pub const fn capabilities(self) -> DriverCapabilities {
        let basic = DriverCapabilities {
            uses_model: false,
            takes_messages: false,
            is_external: false,
            is_agents_own: true,
            renders_templates: false,
            keeps_steps: KeepsSteps::ForSameAgent,
        };
        match self {
            Self::Model => DriverCapabilities {
                uses_model: true,
                takes_messages: true,
                keeps_steps: KeepsSteps::ForAnyAgent,
                ..basic
            },
            Self::Flow => DriverCapabilities { renders_templates: true, ..basic },
            Self::Remote => DriverCapabilities { is_external: true, keeps_steps: KeepsSteps::Never, ..basic },
            Self::Undo => DriverCapabilities { is_agents_own: false, renders_templates: true, ..basic },
            Self::Direct => DriverCapabilities { is_agents_own: false, ..basic },
        }
    }
}

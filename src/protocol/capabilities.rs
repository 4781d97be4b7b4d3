//! What each kind of driver can do. Code asks this table, and does not compare kinds.

use super::DriverKind;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DriverCapabilities {
    /// The engine builds its prompt and history, and its steps are a model's replies. Other drivers ask for calls by name.
    pub uses_model: bool,
    /// With `uses_model`: the model is a program's own, and so are some of its tools. It keeps its own context, and may
    /// change its private copy at any time.
    pub has_own_model: bool,
    /// It reads messages while it works, and can answer and decide for its children.
    pub takes_messages: bool,
    /// Its work is done by an agent outside this process.
    pub is_external: bool,
    /// It does an agent's own work, as the cluster file defines that agent.
    pub is_agents_own: bool,
    pub renders_templates: bool,
    pub keeps_steps: KeepsSteps,
}

impl DriverCapabilities {
    /// Whether its steps are requests to one of the cluster's models.
    pub const fn uses_cluster_model(self) -> bool {
        self.uses_model && !self.has_own_model
    }
}

/// When a fork can begin with the steps of a task that has this kind of driver.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KeepsSteps {
    /// For any agent whose driver has this too.
    ForAnyAgent,
    ForSameAgent,
    Never,
}

impl DriverKind {
    pub const fn capabilities(self) -> DriverCapabilities {
        let basic = DriverCapabilities {
            uses_model: false,
            has_own_model: false,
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
            Self::External => DriverCapabilities { has_own_model: true, ..Self::Model.capabilities() },
            Self::Flow => DriverCapabilities { renders_templates: true, ..basic },
            Self::Remote => DriverCapabilities { is_external: true, keeps_steps: KeepsSteps::Never, ..basic },
            Self::Undo => DriverCapabilities { is_agents_own: false, renders_templates: true, ..basic },
            Self::Direct => DriverCapabilities { is_agents_own: false, ..basic },
        }
    }
}

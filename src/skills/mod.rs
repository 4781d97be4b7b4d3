//! Skills in the Agent Skills format: finding them, offering them to an agent in stages, and running their scripts.

mod add;
mod agent_skills;
mod catalogue;
mod check;
mod discover;
mod files;
mod library;
mod script;
mod setup;
mod skill;
mod typed;
mod version;

pub use add::{SkillPackage, SkillSource};
pub use agent_skills::{AgentSkills, LOAD_SKILL, READ_SKILL_FILE, RUN_SKILL_SCRIPT, SEARCH_SKILLS, SkillAction};
pub use check::SkillFinding;
pub use library::{SkillDirs, SkillLibrary};
pub use script::SkillScript;
pub use skill::Skill;
pub use typed::{SkillImplementation, TypedSkill};

//! One skill, as its front matter describes it. Its body and files are read only when an agent asks.

use std::path::{Path, PathBuf};

use super::{TypedSkill, files::SkillFiles, version::split_pin};
use crate::{config::FrontMatter, protocol::SkillLayer};

const DEFAULT_PRIORITY: i64 = 100;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;

#[derive(Debug)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub when_to_use: Option<String>,
    pub version: Option<String>,
    /// Of two skills with one name in one layer, the lower number wins.
    pub priority: i64,
    /// The path of its `SKILL.md`, with links not resolved.
    pub path: PathBuf,
    pub layer: SkillLayer,
    pub needs: SkillNeeds,
    pub typed: Option<TypedSkill>,
    pub warnings: Vec<String>,
    /// `disable-model-invocation`: no pattern offers it, only its name.
    pub(super) by_name_only: bool,
    pub(super) files: SkillFiles,
}

/// What a skill declares that it needs. It gets these only through `skill_grants`.
#[derive(Debug)]
pub struct SkillNeeds {
    pub env: Vec<String>,
    pub network: bool,
    pub programs: Vec<String>,
}

impl Skill {
    pub(super) fn parse(text: &str, path: PathBuf, layer: SkillLayer, files: SkillFiles) -> Result<Self, String> {
        let front = FrontMatter::parse(text)?;
        let folder = folder_name(&path);
        let (folder, folder_version) = split_pin(&folder);
        let when_to_use = front.text("when_to_use");
        let description = (front.text("description").or_else(|| when_to_use.clone()))
            .ok_or("it has no `description`, so no agent could tell when to use it")?;

        let invalid_keys =
            front.invalid_keys.iter().map(|key| format!("`{key}` is not valid YAML and was read as text; quote it"));
        let mut warnings: Vec<String> = invalid_keys.collect();
        let name = front.text("name").unwrap_or_else(|| {
            warnings.push("it has no `name`, so its folder's is used".into());
            folder.into()
        });
        if name.chars().count() > MAX_NAME_CHARS * 4 {
            return Err(format!("its `name` is far longer than {MAX_NAME_CHARS} characters"));
        } else if name != folder {
            warnings.push(format!("its name differs from its folder's, `{folder}`"));
        }
        let fits = |c: char| c == '-' || (c.is_alphanumeric() && !c.is_uppercase());
        if name.chars().count() > MAX_NAME_CHARS || !name.chars().all(fits) {
            warnings.push(format!(
                "other tools need a name of at most {MAX_NAME_CHARS} lower-case letters, digits and hyphens"
            ));
        }
        if description.chars().count() > MAX_DESCRIPTION_CHARS {
            warnings.push(format!("its description is longer than {MAX_DESCRIPTION_CHARS} characters"));
        }
        let priority = front.text("priority").map_or(Ok(DEFAULT_PRIORITY), |text| text.parse()).unwrap_or_else(|_| {
            warnings.push(format!("`priority` is not a whole number, so it is {DEFAULT_PRIORITY}"));
            DEFAULT_PRIORITY
        });
        let typed = TypedSkill::parse(&front, &files).unwrap_or_else(|cause| {
            warnings.push(format!("it is not offered as a tool: {cause}"));
            None
        });
        Ok(Self {
            when_to_use: when_to_use.filter(|when| *when != description),
            version: front.version().or(folder_version.map(Into::into)),
            needs: SkillNeeds {
                env: front.list("env").unwrap_or_default(),
                network: front.flag("network"),
                programs: front.list("programs").unwrap_or_default(),
            },
            by_name_only: front.flag("disable_model_invocation"),
            name,
            description,
            priority,
            path,
            layer,
            typed,
            warnings,
            files,
        })
    }

    /// `name`, or `name@version`.
    pub fn label(&self) -> String {
        self.version.as_ref().map_or_else(|| self.name.clone(), |version| format!("{}@{version}", self.name))
    }

    pub(super) fn summary(&self) -> String {
        match &self.when_to_use {
            Some(when) => format!("{} When: {when}", self.description),
            None => self.description.clone(),
        }
    }
}

pub fn folder_name(skill_file: &Path) -> String {
    skill_file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
}

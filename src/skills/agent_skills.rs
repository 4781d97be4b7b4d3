//! One agent's skills: the text for its prompt, its skill tools, and what a call to each of them does.

use std::{path::PathBuf, sync::Arc};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{
    Skill, SkillImplementation, SkillLibrary, SkillScript, catalogue,
    files::SkillFiles,
    library::RankedSkills,
    version::{matches_pin, split_pin},
};
use crate::{
    config::{Cluster, Flow, FrontMatter, read_text, slug, suggest},
    protocol::{ToolSpec, summary_line, truncate},
};

pub const LOAD_SKILL: &str = "load_skill";
pub const READ_SKILL_FILE: &str = "read_skill_file";
pub const SEARCH_SKILLS: &str = "search_skills";
pub const RUN_SKILL_SCRIPT: &str = "run_skill_script";

const MAX_BODY_BYTES: usize = 100_000;
const PAGE_BYTES: usize = 16_000;
const MAX_FILES_LISTED: usize = 60;
const MAX_TOOL_NAME_BYTES: usize = 64;

pub struct AgentSkills {
    /// For the end of the agent's prompt; empty if it has no skills.
    pub catalogue: String,
    /// An error for each name in its `skills` that matches no skill.
    pub missing: Vec<String>,
    skills: RankedSkills,
    /// By tool name.
    typed: IndexMap<String, Arc<Skill>>,
    lists_all: bool,
    cluster: Arc<Cluster>,
    requirements: PathBuf,
}

pub enum SkillAction {
    /// The answer to a call that only reads.
    Text(String),
    /// A skill's instructions, which compaction must keep.
    Loaded {
        skill: Arc<Skill>,
        text: String,
    },
    Script(SkillScript),
    /// To be run with the call's arguments as its input, and its result given to [`Typed::check_output`](super::Typed).
    Flow {
        skill: Arc<Skill>,
        flow: Arc<Flow>,
    },
}

impl AgentSkills {
    pub(super) fn new(library: &SkillLibrary, skills: RankedSkills, missing: Vec<String>, budget: usize) -> Self {
        let winners: Vec<_> = skills.values().map(|versions| &versions[0]).collect();
        let (catalogue, lists_all) = catalogue::write(&winners, budget);
        let mut typed = IndexMap::new();
        for skill in winners.into_iter().filter(|skill| skill.typed.is_some()) {
            typed.insert(tool_name(&skill.name), skill.clone());
        }
        let (cluster, requirements) = (library.cluster.clone(), library.dirs.requirements.clone());
        Self { catalogue, missing, skills, typed, lists_all, cluster, requirements }
    }

    /// The skill that each name stands for.
    pub fn skills(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.skills.values().map(|versions| &versions[0])
    }

    /// Whether `tool`, one of [`Self::tools`], only reads skills, and so need not ask.
    pub fn is_read_only_tool(tool: &str) -> bool {
        [LOAD_SKILL, READ_SKILL_FILE, SEARCH_SKILLS].contains(&tool)
    }

    /// The skill tools that are of use with these skills.
    pub fn tools(&self) -> Vec<ToolSpec> {
        let spec = |name: &str, description: &str, properties: Value, required: &[&str]| ToolSpec {
            name: name.into(),
            description: description.into(),
            parameters: json!({"type": "object", "properties": properties, "required": required}),
        };
        let text = |description: &str| json!({"type": "string", "description": description});
        let (name, mut tools) = (text("The skill's name."), Vec::new());
        if !self.skills.is_empty() {
            let description =
                "Get a skill's instructions and the list of its files. Load a skill before work that it fits.";
            tools.push(spec(LOAD_SKILL, description, json!({"name": name}), &["name"]));
            let offset = json!({"type": "integer", "minimum": 0, "description": "Where the last page said to go on."});
            let page = json!({"name": name, "path": text("The file, as load_skill listed it."), "offset": offset});
            let description = "Read a page of a file that belongs to a skill. It cannot read the workspace's files.";
            tools.push(spec(READ_SKILL_FILE, description, page, &["name", "path"]));
        }
        if !self.lists_all {
            let description = "You have more skills than are listed. Search them when no listed skill fits.";
            tools.push(spec(SEARCH_SKILLS, description, json!({"query": text("A few keywords.")}), &["query"]));
        }
        let may_have_scripts =
            |skill: &Arc<Skill>| matches!(skill.files, SkillFiles::Disk { may_have_scripts: true, .. });
        if self.skills.values().flatten().any(may_have_scripts) {
            let args = json!({"type": "array", "items": {"type": "string"}, "description": "Its arguments, unquoted."});
            let properties = json!({"name": name, "path": text("The script, as load_skill listed it."), "args": args});
            let description =
                "Run a skill's script in the workspace, when its instructions say to. It may need approval.";
            tools.push(spec(RUN_SKILL_SCRIPT, description, properties, &["name", "path"]));
        }
        tools.extend(self.typed.iter().filter_map(|(name, skill)| {
            let parameters = skill.typed.as_ref()?.input_schema.clone();
            Some(ToolSpec { name: name.clone(), description: summary_line(&skill.summary(), 1000), parameters })
        }));
        tools
    }

    /// Reads files, but changes and runs nothing. `arguments` have passed the tool's schema. An error is for the model.
    pub fn resolve(&self, tool: &str, arguments: &Value) -> Result<SkillAction, String> {
        let text = |key: &str| arguments[key].as_str().unwrap_or_default();
        let script = |skill: &Arc<Skill>, path: &str, arguments: &[&str], input: Option<&Value>| {
            SkillScript::new(skill, path, arguments, input, &self.cluster, &self.requirements).map(SkillAction::Script)
        };
        match tool {
            SEARCH_SKILLS => {
                Ok(SkillAction::Text(catalogue::search(&self.skills().collect::<Vec<_>>(), text("query"))))
            }
            LOAD_SKILL => {
                let skill = self.find(text("name"))?;
                Ok(SkillAction::Loaded { text: load(skill)?, skill: skill.clone() })
            }
            READ_SKILL_FILE => {
                let offset = arguments["offset"].as_f64().unwrap_or_default() as usize;
                Ok(SkillAction::Text(page(&self.find(text("name"))?.files.read(text("path"))?, offset)))
            }
            RUN_SKILL_SCRIPT => {
                let words: Vec<&str> =
                    arguments["args"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
                script(self.find(text("name"))?, text("path"), &words, None)
            }
            _ => match self.typed.get(tool).and_then(|skill| Some((skill, &skill.typed.as_ref()?.implementation))) {
                Some((skill, SkillImplementation::Script(path))) => script(skill, path, &[], Some(arguments)),
                Some((skill, SkillImplementation::Flow(flow))) => {
                    Ok(SkillAction::Flow { skill: skill.clone(), flow: flow.clone() })
                }
                None => Err(format!("no skill offers the tool `{tool}`")),
            },
        }
    }

    fn find(&self, reference: &str) -> Result<&Arc<Skill>, String> {
        let (name, pin) =
            if self.skills.contains_key(&reference.to_lowercase()) { (reference, None) } else { split_pin(reference) };
        let versions = (self.skills.get(&name.to_lowercase()))
            .ok_or_else(|| format!("this agent has no skill `{name}`; {}", suggest(name, self.skills.keys())))?;
        versions.iter().find(|skill| matches_pin(pin, skill.version.as_deref())).ok_or_else(|| {
            let labels: Vec<String> = versions.iter().map(|skill| skill.label()).collect();
            format!("this agent has only {}", labels.join(", "))
        })
    }
}

/// A name that had to be changed gets a hash of the original, so that no two skills share one.
fn tool_name(skill: &str) -> String {
    let name = format!("skill__{}", slug(skill, |c| c.is_ascii_alphanumeric() || "-_".contains(c)));
    if name.strip_prefix("skill__") == Some(skill) && name.len() <= MAX_TOOL_NAME_BYTES {
        return name;
    }
    format!("{}_{}", truncate(&name, MAX_TOOL_NAME_BYTES - 9), &blake3::hash(skill.as_bytes()).to_hex()[..8])
}

/// The result of `load_skill`: the skill's body as it is now, and the names of its files.
fn load(skill: &Skill) -> Result<String, String> {
    let whole = match &skill.files {
        SkillFiles::Bundled(_) => skill.files.read("SKILL.md")?,
        SkillFiles::Disk { .. } => read_text(&skill.path).map_err(|error| format!("cannot read the skill: {error}"))?,
    };
    let body = FrontMatter::parse(&whole).map_err(|cause| format!("cannot read the skill: {cause}"))?.body;
    let mut text = format!("# Skill: {}\n\n{}\n", skill.label(), truncate(body, MAX_BODY_BYTES).replace("\r\n", "\n"));
    if body.len() > MAX_BODY_BYTES {
        let offset = whole.trim_end().len() - body.len() + MAX_BODY_BYTES;
        text += &format!("[Cut short: read on in SKILL.md from offset {offset}.]\n");
    }
    let files = skill.files.list();
    if !files.is_empty() {
        let (listed, rest) = files.split_at(files.len().min(MAX_FILES_LISTED));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        text += &format!("\nIts files, which only the skill tools reach: {}{more}\n", listed.join(", "));
    }
    Ok(text)
}

fn page(text: &str, offset: usize) -> String {
    let start = text.floor_char_boundary(offset);
    let page = truncate(&text[start..], PAGE_BYTES);
    match start + page.len() {
        end if end < text.len() => format!("{page}\n[{} more bytes: read on from offset {end}.]", text.len() - end),
        _ => page.into(),
    }
}

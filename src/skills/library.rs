//! All the skills that a cluster can reach, and which of them each name stands for.

use std::{
    cmp::Reverse,
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use itertools::Itertools;

use super::{
    AgentSkills, Skill,
    discover::{SkillDiscovery, SkippedSkill},
    skill::folder_name,
    version::{self, split_pin},
};
use crate::{
    config::{Agent, Cluster, Globs, read_text, suggest},
    protocol::{SkillInfo, SkillLayer},
};

/// Where other tools keep skills, below a project or a home folder.
const STANDARD_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];

/// The folders that belong to the user, not to a cluster.
#[derive(Debug, Clone, Default)]
pub struct SkillDirs {
    /// The user's layer. `skills add --user` installs in the first.
    pub user: Vec<PathBuf>,
    /// Where `skills setup` installs requirements.
    pub requirements: PathBuf,
}

impl SkillDirs {
    pub fn for_user() -> Self {
        let Some(base) = directories::BaseDirs::new() else { return Self::default() };
        let usual = STANDARD_FOLDERS.map(|folder| base.home_dir().join(folder));
        Self {
            user: [base.config_dir().join("flightdeck/skills")].into_iter().chain(usual).collect(),
            requirements: base.cache_dir().join("flightdeck/requirements"),
        }
    }
}

/// The skills that one scan found. Its methods block on the file system.
pub struct SkillLibrary {
    pub(super) cluster: Arc<Cluster>,
    pub(super) dirs: SkillDirs,
    /// Each name's skills, the winner first.
    shared: RankedSkills,
    /// The skills in each folder that an agent has under its own `skill_dirs`.
    private: IndexMap<PathBuf, Vec<Arc<Skill>>>,
    pub(super) discovery: SkillDiscovery,
}

/// By name, in lower case.
pub type RankedSkills = IndexMap<String, Vec<Arc<Skill>>>;

impl SkillLibrary {
    pub fn scan(cluster: Arc<Cluster>, dirs: SkillDirs) -> Self {
        let named = cluster.skill_dirs.iter().flatten().map(|folder| cluster.resolve_path(folder));
        let own = cluster.skill_dirs.is_none().then_some("skills");
        let usual = own.into_iter().chain(STANDARD_FOLDERS).map(|folder| cluster.resolve_path(folder.as_ref()));
        let project = named.clone().chain(usual).map(|root| (root, SkillLayer::Project));
        let mut discovery = SkillDiscovery::default();
        for (root, layer) in project.chain(dirs.user.iter().map(|root| (root.clone(), SkillLayer::User))) {
            discovery.search(&root, layer);
        }
        discovery.add_bundled();
        discovery.skipped.extend(named.filter_map(|root| missing(root, SkillLayer::Project)));
        let shared = rank(qualify_namesakes(discovery.take_skills()));

        let mut private = IndexMap::new();
        let agents_own = cluster.agents.values().flat_map(|agent| &agent.skill_dirs);
        for root in agents_own.map(|folder| cluster.resolve_path(folder)).unique() {
            discovery.search(&root, SkillLayer::Agent);
            discovery.skipped.extend(missing(root.clone(), SkillLayer::Agent));
            private.insert(root, qualify_namesakes(discovery.take_skills()));
        }
        Self { cluster, dirs, shared, private, discovery }
    }

    /// Leaves out the skills whose `SKILL.md` is refused.
    pub fn leave_out(&mut self, is_refused: impl Fn(&Path) -> bool) {
        for skills in self.shared.values_mut().chain(self.private.values_mut()) {
            skills.retain(|skill| !is_refused(&skill.path));
        }
        self.shared.retain(|_, skills| !skills.is_empty());
    }

    /// Whether a new scan might find something else.
    pub fn is_stale(&self) -> bool {
        self.discovery.is_stale()
    }

    pub fn is_for(&self, cluster: &Arc<Cluster>) -> bool {
        Arc::ptr_eq(&self.cluster, cluster)
    }

    /// The paths that an agent may change only with approval: every folder that is searched, and where links lead.
    pub fn protected_paths(&self) -> Vec<PathBuf> {
        let linked = self.discovery.link_targets.iter().cloned();
        let named = self.discovery.roots.iter().chain([&self.dirs.requirements]).filter(|path| path.is_absolute());
        let mut paths: Vec<PathBuf> = named.map(|path| canonical_so_far(path)).chain(linked).collect();
        paths.sort();
        paths.dedup_by(|later, earlier| later.starts_with(earlier));
        paths
    }

    /// The skills in the agent's own `skill_dirs`, and those that its `skills` key lists.
    pub fn for_agent(&self, agent: &Agent) -> AgentSkills {
        let own = agent.skill_dirs.iter().filter_map(|folder| self.private.get(&self.cluster.resolve_path(folder)));
        let own = rank(own.flatten().cloned());
        let named = |name: &str| -> Vec<_> {
            own.get(name).into_iter().chain(self.shared.get(name)).flatten().cloned().collect()
        };
        let (mut chosen, mut missing) = (RankedSkills::new(), Vec::new());
        let (patterns, names): (Vec<_>, Vec<_>) = agent.skills.iter().partition(|listed| listed.contains(['*', '?']));
        for listed in names {
            let (name, pin) = split_pin(listed);
            let mut skills = named(&name.to_lowercase());
            if skills.is_empty() {
                skills.extend(self.shared.values().flatten().filter(|skill| folder_name(&skill.path) == name).cloned());
            }
            let labels: Vec<String> = skills.iter().map(|skill| skill.label()).collect();
            skills.retain(|skill| version::matches_pin(pin, skill.version.as_deref()));
            if let Some(first) = skills.first() {
                chosen.entry(first.name.to_lowercase()).or_default().extend(skills);
            } else {
                let reason = self.explain_missing(name, &labels);
                missing.push(format!("`{}` lists the skill `{listed}`, {reason}", agent.name));
            }
        }
        for name in own.keys() {
            chosen.entry(name.clone()).or_insert_with(|| named(name));
        }
        let by_name = chosen.len();
        for pattern in patterns {
            let Ok(glob) = Globs::one(&pattern.to_lowercase()).map_err(|error| missing.push(error)) else { continue };
            for (name, skills) in &self.shared {
                if glob.matches(name) && !skills[0].by_name_only {
                    chosen.entry(name.clone()).or_insert_with(|| skills.clone());
                }
            }
        }
        // What the agent names comes before what a pattern adds, in case the catalogue cannot hold all.
        let mut chosen: Vec<_> = chosen.into_iter().enumerate().collect();
        chosen.sort_by_cached_key(|(index, (name, skills))| (*index >= by_name, skills[0].priority, name.clone()));
        let chosen = chosen.into_iter().map(|(_, entry)| entry).collect();
        AgentSkills::new(self, chosen, missing, agent.skill_catalogue_bytes)
    }

    /// Every skill that could be read, offered or not.
    pub fn skills(&self) -> impl Iterator<Item = &Arc<Skill>> {
        self.private.values().chain(self.shared.values()).flatten()
    }

    /// Those that `name` or `name@version` could stand for, in any layer.
    pub fn named(&self, reference: &str) -> impl Iterator<Item = &Arc<Skill>> {
        let (name, pin) = split_pin(reference);
        self.skills().filter(move |skill| {
            skill.name.eq_ignore_ascii_case(name) && version::matches_pin(pin, skill.version.as_deref())
        })
    }

    /// Everything that was found, by name.
    pub fn infos(&self) -> Vec<SkillInfo> {
        let mut offered: HashMap<*const Skill, Vec<String>> = HashMap::new();
        for agent in self.cluster.agents.values() {
            for skill in self.for_agent(agent).skills() {
                offered.entry(Arc::as_ptr(skill)).or_default().push(agent.name.to_string());
            }
        }
        let read = self.skills().map(|skill| {
            let agents = offered.remove(&Arc::as_ptr(skill)).unwrap_or_default();
            let collision = self.collision(skill);
            SkillInfo {
                name: skill.name.clone(),
                description: skill.description.clone(),
                path: skill.path.clone(),
                layer: skill.layer,
                version: skill.version.clone(),
                warnings: collision.iter().chain(&skill.warnings).cloned().collect(),
                skipped: if agents.is_empty() && skill.layer != SkillLayer::Agent { collision } else { None },
                agents,
            }
        });
        let skipped = self.discovery.skipped.iter().map(|skipped| SkillInfo {
            name: skipped.name(),
            description: String::new(),
            path: skipped.path.clone(),
            layer: skipped.layer,
            version: None,
            agents: Vec::new(),
            skipped: Some(skipped.reason.clone()),
            warnings: vec![skipped.reason.clone()],
        });
        let mut infos: Vec<SkillInfo> = read.chain(skipped).collect();
        infos.sort_by_cached_key(|info| info.name.to_lowercase());
        infos
    }

    pub(super) fn collision(&self, skill: &Arc<Skill>) -> Option<String> {
        let winner = self.shared.get(&skill.name.to_lowercase())?.first().filter(|winner| winner.path != skill.path)?;
        if skill.layer == SkillLayer::Agent {
            return Some(format!("for its agent it takes the place of {}", winner.path.display()));
        }
        let why = if winner.layer != skill.layer {
            format!("is in the {} layer", winner.layer)
        } else if winner.priority != skill.priority {
            "has a lower `priority`".into()
        } else if winner.version != skill.version {
            format!("is the later version; `{}` names this one", skill.label())
        } else {
            "was found first".into()
        };
        Some(format!("shadowed by {}, which {why}", winner.path.display()))
    }

    fn explain_missing(&self, name: &str, versions: &[String]) -> String {
        match self.discovery.skipped.iter().find(|skipped| skipped.name() == name) {
            _ if !versions.is_empty() => format!("but there is only {}", versions.join(", ")),
            Some(skipped) => format!("but {} was skipped: {}", skipped.path.display(), skipped.reason),
            None => format!("which was not found; {}", suggest(name, self.shared.keys())),
        }
    }
}

/// Where nothing but the order of the search decides between different skills of one name, each later one is renamed
/// to `FOLDER:name`, so that all can be reached. A copy of a skill keeps its name, and is shadowed.
fn qualify_namesakes(mut skills: Vec<Skill>) -> Vec<Arc<Skill>> {
    let mut firsts = HashMap::new();
    for skill in &mut skills {
        let key = |name: &str| (name.to_lowercase(), skill.layer, skill.priority, skill.version.clone());
        let Some(first): Option<PathBuf> = firsts.get(&key(&skill.name)).cloned() else {
            firsts.insert(key(&skill.name), skill.path.clone());
            continue;
        };
        if read_text(&first).ok() == read_text(&skill.path).ok() {
            continue;
        }
        // The nearest folder that tells it from the first.
        let folders = skill.path.iter().rev().skip(1).filter(|folder| !first.iter().any(|other| other == *folder));
        let mut names =
            folders.map(|folder| format!("{}:{}", folder.to_string_lossy().trim_start_matches('.'), skill.name));
        let Some(name) = names.find(|name| !firsts.contains_key(&key(name))) else { continue };
        firsts.insert(key(&name), skill.path.clone());
        skill.warnings.push(format!("it is called `{name}`, since {} is also named `{}`", first.display(), skill.name));
        skill.name = name;
    }
    skills.into_iter().map(Arc::new).collect()
}

fn rank(skills: impl IntoIterator<Item = Arc<Skill>>) -> RankedSkills {
    let mut ranking = RankedSkills::new();
    for skill in skills {
        ranking.entry(skill.name.to_lowercase()).or_default().push(skill);
    }
    for skills in ranking.values_mut() {
        skills.sort_by(|a, b| precedence(a).cmp(&precedence(b)));
    }
    ranking
}

fn precedence(skill: &Skill) -> impl Ord {
    (skill.layer, skill.priority, Reverse(version::sort_key(skill.version.as_deref())))
}

fn missing(path: PathBuf, layer: SkillLayer) -> Option<SkippedSkill> {
    let reason = "`skill_dirs` names it, but it is not a folder";
    (!path.is_dir()).then(|| SkippedSkill { path, layer, reason: reason.into() })
}

/// Canonicalises the part of the path that exists.
fn canonical_so_far(path: &Path) -> PathBuf {
    let whole = |start: &Path| Some(start.canonicalize().ok()?.iter().chain(path.strip_prefix(start).ok()?).collect());
    path.ancestors().find_map(whole).unwrap_or_else(|| path.into())
}

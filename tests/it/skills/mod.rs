//! Skills and agent files, on real folders.

mod add;
mod agent_files;
mod commands;
mod layers;
mod reading;
mod scripts;
mod stages;

use std::{fs, path::PathBuf, sync::Arc};

use flightdeck::{
    config::{Cluster, Diagnostics},
    protocol::SkillInfo,
    secrets::Secrets,
    skills::{AgentSkills, SkillAction, SkillDirs, SkillLibrary},
};
use serde_json::{Value, json};
use tempfile::TempDir;

const MODELS: &str = "models: { default: { provider: openai-compatible, name: m, base_url: 'http://127.0.0.1:1' } }";

/// A temporary folder, with the cluster in `project` and the user's skills in `user`.
struct Site {
    top: PathBuf,
    _folder: TempDir,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { top: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.made_room_for(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.top.join(target), self.made_room_for(name)).unwrap();
    }

    fn made_room_for(&self, name: &str) -> PathBuf {
        let path = self.top.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Its body is the path of its folder.
    fn skill(&self, folder: &str, name: &str, more: &str) {
        let text = format!(
            "---\nname: {name}\ndescription: Does one small thing when asked to do it.\n{more}\n---\n{folder}\n"
        );
        self.write(&format!("{folder}/SKILL.md"), text);
    }

    fn load(&self, text: &str) -> Result<Cluster, Diagnostics> {
        Cluster::load(&self.write("project/flightdeck.yaml", format!("{MODELS}\n{text}")), &Secrets::default())
    }

    fn library(&self, text: &str) -> (SkillLibrary, Arc<Cluster>) {
        let cluster = Arc::new(self.load(text).unwrap());
        let places = SkillDirs { user: vec![self.top.join("user")], requirements: self.top.join("cache") };
        (SkillLibrary::scan(cluster.clone(), places), cluster)
    }

    /// To an agent with these keys.
    fn offer(&self, keys: &str) -> AgentSkills {
        let (library, cluster) = self.library(&format!("agents: {{ a: {{ {keys} }} }}"));
        library.for_agent(&cluster.agents["a"])
    }

    fn infos(&self, name: &str) -> Vec<SkillInfo> {
        self.library("agents: { a: { skills: ['*'] } }")
            .0
            .infos()
            .into_iter()
            .filter(|info| info.name == name)
            .collect()
    }
}

fn read(offer: &AgentSkills, tool: &str, arguments: Value) -> Result<String, String> {
    match offer.resolve(tool, &arguments)? {
        SkillAction::Text(text) | SkillAction::Loaded { text, .. } => Ok(text),
        SkillAction::Script(_) | SkillAction::Flow { .. } => panic!("{tool} runs something"),
    }
}

/// The first line of a skill's body.
fn body(offer: &AgentSkills, name: &str) -> String {
    read(offer, "load_skill", json!({"name": name})).unwrap().lines().nth(2).unwrap().into()
}

fn tool_names(offer: &AgentSkills) -> Vec<String> {
    offer.tools().into_iter().map(|tool| tool.name).collect()
}

//! An agent's `acp` key, which makes it an external agent: a program that speaks the Agent Client Protocol.

use std::{
    collections::BTreeMap,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de};

use super::{AgentEntry, AgentPreset, Isolation, PresetSettings};
use crate::config::{EnvExpander, WORKSPACE, env::expand_home, text_or_keys::TextOrKeys};

/// Each of its calls is a step, so it takes more of them than a model does.
const DEFAULT_MAX_ITERATIONS: NonZeroU32 = NonZeroU32::new(1000).unwrap();

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "External", transform = crate::config::editor_schema::allow_string)]
pub struct ExternalAgentConfig {
    /// A known agent, for which Flightdeck already has the command and the mode that asks for permission.
    pub preset: Option<AgentPreset>,
    /// A program on `PATH`, or a path from this file's folder.
    pub command: String,
    /// The command's arguments.
    pub args: Vec<String>,
    /// Environment variables for the command.
    pub env: BTreeMap<String, String>,
    /// The session mode in which the agent asks for permission. Use it when there is no preset.
    pub mode: Option<String>,
    /// With `flightdeck`, Claude gets the workspace tools in place of its own tools and MCP servers.
    pub tools: ToolSource,
    /// More folders that the agent may write, for its login and its sessions.
    #[serde(serialize_with = "crate::config::fingerprint::lossy_paths")]
    pub writable: Vec<PathBuf>,
    /// More files and folders that the agent may read.
    #[serde(serialize_with = "crate::config::fingerprint::lossy_paths")]
    pub readable: Vec<PathBuf>,
    /// Runs the agent even where there is no sandbox. It can then change all that you can.
    pub allow_unconfined: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolSource {
    #[default]
    Own,
    Flightdeck,
}

impl TextOrKeys for ExternalAgentConfig {
    const EXPECTED: &str = "the name of a known agent, or keys such as `command` and `args`";

    fn from_text<E: de::Error>(text: &str) -> Result<Self, E> {
        let preset = AgentPreset::deserialize(de::value::StringDeserializer::<E>::new(text.to_lowercase()))?;
        Ok(Self { preset: Some(preset), ..Self::default() })
    }
}

impl ExternalAgentConfig {
    /// Empty without a preset.
    pub fn preset_settings(&self) -> PresetSettings {
        self.preset.map(AgentPreset::settings).unwrap_or_default()
    }

    fn resolve(&mut self, agent: &str, expander: &EnvExpander) {
        let keys = |key| ["agents", agent, "acp", key];
        let report = |key, cause: &str, hint: &str| expander.source.report(&keys(key), cause, hint);
        expander.expand(&keys("command"), &mut self.command);
        for argument in &mut self.args {
            expander.expand(&keys("args"), argument);
        }
        for (name, value) in &mut self.env {
            expander.expand(&["agents", agent, "acp", "env", name], value);
        }
        for (key, paths) in [("writable", &mut self.writable), ("readable", &mut self.readable)] {
            *paths = paths.iter().filter_map(|path| expander.expand_path(&keys(key), path)).collect();
        }
        // A known agent must be put in its asking mode, however it is named.
        let is_program = |preset: &AgentPreset| Path::new(&self.command).ends_with(preset.settings().command);
        self.preset = self.preset.or_else(|| AgentPreset::ALL.into_iter().find(is_program));
        let preset = self.preset_settings();
        if self.command.contains('/') {
            let path: PathBuf = expander.folder.join(expand_home(&self.command)).components().collect();
            self.command = path.to_string_lossy().into();
        } else if self.command.is_empty() {
            self.command = preset.command.into();
        }
        if let Some(argument) = preset.argument.filter(|argument| !self.args.iter().any(|own| own == argument)) {
            self.args.push(argument.into());
        }
        if self.command.is_empty() {
            report("command", "`acp` names no program", "give a `preset`, such as claude, or a `command`");
        }
        if self.preset.is_some() && self.mode.is_some() {
            report("mode", "a preset always runs in its asking mode", "remove `mode`");
        }
        if self.tools == ToolSource::Flightdeck && self.preset != Some(AgentPreset::Claude) {
            report("tools", "only Claude can drop its own tools", "remove `tools`, or add `preset: claude`");
        }
    }
}

impl AgentEntry {
    /// Expands the settings under `acp`, and sets the keys that follow from them.
    pub(in crate::config) fn resolve_external(&mut self, name: &str, defaults: &Self, expander: &EnvExpander) {
        let Some(Some(external)) = &mut self.acp else { return };
        external.resolve(name, expander);
        if self.isolation.replace(Isolation::Copy) == Some(Isolation::None) {
            let cause = "an external agent always works in a private copy";
            expander.source.report(&["agents", name, "isolation"], cause, "remove `isolation`");
        }
        if external.tools == ToolSource::Flightdeck {
            let servers = self.mcp_servers.get_or_insert_with(|| defaults.mcp_servers.clone().unwrap_or_default());
            if !servers.iter().any(|server| server == WORKSPACE) {
                servers.push(WORKSPACE.into());
            }
        }
        let program = external.command.rsplit('/').next().unwrap_or_default();
        // Usage and metrics show this where they would name a model.
        self.model = Some(format!("acp:{}", external.preset.map_or(program, |preset| preset.settings().name)));
        self.max_iterations = self.max_iterations.or(defaults.max_iterations).or(Some(DEFAULT_MAX_ITERATIONS));
        // It reads the workspace's instruction files itself.
        self.memory = Some(Some(Vec::new()));
        // It reports too little of its calls to tell a loop from progress.
        self.max_repeats = Some(0);
    }
}

//! The external agents that Flightdeck knows by name: how each is started, and how it is made to ask first.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AgentPreset {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Qwen,
}

#[derive(Default)]
pub struct PresetSettings {
    pub name: &'static str,
    pub command: &'static str,
    /// Makes the command speak the protocol.
    pub argument: Option<&'static str>,
    /// The npm package that has the command.
    pub package: &'static str,
    /// The session mode in which it asks for permission.
    pub mode: Option<&'static str>,
    /// Set whatever the cluster file says.
    pub variables: &'static [(&'static str, &'static str)],
    /// A settings file for it: the variable that names the file, and its content.
    pub settings_file: Option<(&'static str, &'static str)>,
    /// The end of its prompt.
    pub instructions: &'static str,
    /// It inherits the variables whose names start with one of these.
    pub inherits: &'static [&'static str],
    /// Where it keeps its login and its sessions, from the home folder.
    pub folders: &'static [&'static str],
    /// What it reads from the first of those when it starts, and finds nothing in if it is empty. Folders end in a slash.
    pub startup_files: &'static [&'static str],
    /// The variable that names another folder in place of those.
    pub folder_variable: Option<&'static str>,
    /// It records whole paths in its folder, which must therefore not lead through the temporary home folder.
    pub needs_real_path: bool,
    /// What it only needs to read, from the home folder.
    pub files: &'static [&'static str],
    /// It gives a command only as the title of its call.
    pub has_command_as_title: bool,
    /// It ends its turn when a request is refused.
    pub stops_when_refused: bool,
    pub gated: &'static str,
    pub observed: &'static str,
}

impl AgentPreset {
    pub const ALL: [Self; 5] = [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode, Self::Qwen];

    pub fn settings(self) -> PresetSettings {
        let usual = PresetSettings {
            name: self.into(),
            mode: Some("default"),
            gated: "edits, and commands that it does not think harmless",
            observed: "reads, and whatever its own settings allow",
            ..PresetSettings::default()
        };
        match self {
            Self::Claude => PresetSettings {
                command: "claude-agent-acp",
                package: "@agentclientprotocol/claude-agent-acp",
                variables: &[("ENABLE_TOOL_SEARCH", "false")],
                inherits: &["ANTHROPIC_", "CLAUDE_"],
                folders: &[".claude"],
                startup_files: &[
                    "settings.json",
                    "CLAUDE.md",
                    "agents/",
                    "commands/",
                    "hooks/",
                    "plugins/",
                    "rules/",
                    "skills/",
                ],
                folder_variable: Some("CLAUDE_CONFIG_DIR"),
                files: &[".claude.json"],
                ..usual
            },
            Self::Codex => PresetSettings {
                command: "codex-acp",
                package: "@agentclientprotocol/codex-acp",
                mode: Some("read-only"),
                variables: &[("INITIAL_AGENT_MODE", "read-only")],
                inherits: &["OPENAI_", "CODEX_"],
                folders: &[".codex"],
                startup_files: &["config.toml", "hooks.json", ".env", "AGENTS.md", "plugins/", "rules/", "skills/"],
                folder_variable: Some("CODEX_HOME"),
                needs_real_path: true,
                stops_when_refused: true,
                // Its sandbox needs mounts, which Landlock forbids.
                instructions: "\n\nYour own sandbox cannot start here, because you already run in one. \
                    Ask for escalated permissions with every command, even one that only reads.",
                gated: "edits and commands",
                observed: "its other tools, and whatever its own settings allow",
                ..usual
            },
            Self::Gemini => PresetSettings {
                command: "gemini",
                argument: Some("--acp"),
                package: "@google/gemini-cli",
                // In a folder that it does not trust, it uses no MCP server. Our sandbox has no terminals.
                variables: &[("GEMINI_CLI_TRUST_WORKSPACE", "true"), ("GEMINI_PTY_INFO", "child_process")],
                inherits: &["GEMINI_", "GOOGLE_"],
                folders: &[".gemini"],
                startup_files: &[
                    "settings.json",
                    "GEMINI.md",
                    "agents/",
                    "commands/",
                    "extensions/",
                    "policies/",
                    "skills/",
                ],
                has_command_as_title: true,
                ..usual
            },
            Self::Opencode => PresetSettings {
                command: "opencode",
                argument: Some("acp"),
                package: "opencode-ai",
                mode: None,
                variables: &[(
                    "OPENCODE_PERMISSION",
                    r#"{"*":"ask","read":"allow","glob":"allow","grep":"allow","todowrite":"allow"}"#,
                )],
                inherits: &["OPENCODE_"],
                folders: &[".config/opencode", ".local/share/opencode", ".local/state/opencode"],
                startup_files: &[
                    "config.json",
                    "opencode.json",
                    "opencode.jsonc",
                    "plugin/",
                    "plugins/",
                    "tool/",
                    "tools/",
                ],
                stops_when_refused: true,
                gated: "edits, commands and its other tools",
                observed: "reads and searches, and whatever its own settings allow",
                ..usual
            },
            Self::Qwen => PresetSettings {
                command: "qwen",
                argument: Some("--acp"),
                package: "@qwen-code/qwen-code",
                // Otherwise its first turn may begin before it has our tools.
                variables: &[("QWEN_CODE_LEGACY_MCP_BLOCKING", "1")],
                // Our sandbox has no terminals.
                settings_file: Some((
                    "QWEN_CODE_SYSTEM_DEFAULTS_PATH",
                    r#"{"tools":{"shell":{"enableInteractiveShell":false}}}"#,
                )),
                inherits: &["QWEN_", "OPENAI_", "DASHSCOPE_"],
                folders: &[".qwen"],
                startup_files: &["settings.json", "QWEN.md", "agents/", "commands/", "extensions/", "skills/"],
                stops_when_refused: true,
                ..usual
            },
        }
    }
}

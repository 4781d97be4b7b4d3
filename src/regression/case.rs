//! The files of a test case: `NAME.yaml`, which a person edits, `NAME.jsonl`, the recording, and `NAME.files.json`, the
//! files that the run changed as they were before it.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;

use super::{OriginalFiles, expect::Expectations};
use crate::{
    config::{Diagnostics, YamlSource, is_name_char, suggest},
    protocol::{DriverKind, EngineError, EngineResult, TaskState},
    recording::Recording,
};

const FOLDER: &str = "flightdeck-tests";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CaseFile {
    pub agent: String,
    pub prompt: String,
    /// Whether a read that is not in the recording may be made for real.
    #[serde(default)]
    pub live_reads: bool,
    #[serde(default)]
    pub expect: Expectations,
}

pub struct Case {
    pub name: String,
    pub file: CaseFile,
    pub recording: Arc<Recording>,
    pub original_files: OriginalFiles,
}

pub struct CaseFolder(PathBuf);

impl CaseFolder {
    pub fn beside(cluster_file: &Path) -> Self {
        Self(cluster_file.with_file_name(FOLDER))
    }

    pub fn check_name(name: &str) -> Result<String, String> {
        if name.is_empty() || name == "add" || !name.chars().all(is_name_char) {
            return Err("a case's name is made of letters, digits, `-` and `_`, and is not `add`".into());
        }
        Ok(name.into())
    }

    pub fn case_path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.yaml"))
    }

    pub fn recording_path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.jsonl"))
    }

    fn files_path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.files.json"))
    }

    /// Replaces what an earlier case of this name has left.
    pub fn save_original_files(&self, name: &str, files: &OriginalFiles) -> io::Result<()> {
        let path = self.files_path(name);
        if !files.0.is_empty() {
            return std::fs::write(path, serde_json::to_string_pretty(files)? + "\n");
        }
        if path.exists() { std::fs::remove_file(path) } else { Ok(()) }
    }

    fn load_original_files(&self, name: &str) -> EngineResult<OriginalFiles> {
        let path = self.files_path(name);
        let invalid = |error: &dyn ToString| EngineError::Invalid(format!("{}: {}", path.display(), error.to_string()));
        match std::fs::read(&path) {
            Ok(json) => serde_json::from_str(&encoding_rs::UTF_8.decode(&json).0).map_err(|error| invalid(&error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(OriginalFiles::default()),
            Err(error) => Err(invalid(&error)),
        }
    }

    /// Where a failed run is kept for `replay`. Git ignores the folder.
    pub fn failure_path(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.0.join(".failed");
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join(".gitignore"), "*\n")?;
        Ok(folder.join(format!("{name}.jsonl")))
    }

    /// The names in `wanted`, or all if that is empty.
    pub fn names(&self, wanted: &[String]) -> EngineResult<Vec<String>> {
        let mut names = Vec::new();
        for entry in self.0.read_dir().into_iter().flatten().flatten() {
            names.extend(entry.file_name().to_string_lossy().strip_suffix(".yaml").map(String::from));
        }
        names.sort();
        if names.is_empty() {
            let hint = "`flightdeck test add TASK --name NAME` makes one from a run";
            return Err(EngineError::Invalid(format!("{} has no cases; {hint}", self.0.display())));
        }
        match wanted.iter().find(|name| !names.contains(name)) {
            Some(name) => Err(EngineError::Invalid(format!("there is no case `{name}`; {}", suggest(name, &names)))),
            None => Ok(if wanted.is_empty() { names } else { wanted.to_vec() }),
        }
    }

    pub fn load(&self, name: &str) -> EngineResult<Case> {
        let path = self.case_path(name);
        let source = YamlSource::read(&path)
            .map_err(|error| EngineError::Invalid(format!("cannot read {}: {error}", path.display())))?;
        if path.metadata().is_ok_and(|file| file.len() == 0) {
            return Err(EngineError::Invalid(format!(
                "{} is empty; a case needs `agent` and `prompt`",
                path.display()
            )));
        }
        let file = source.parse().map_err(|error| EngineError::invalid(Diagnostics::from(error)))?;
        let recording = Arc::new(Recording::read(&self.recording_path(name))?);
        Ok(Case { name: name.into(), file, recording, original_files: self.load_original_files(name)? })
    }

    /// The text of a new case, which expects what the recorded run did.
    pub fn case_text(recording: &Recording) -> EngineResult<String> {
        let root = recording.root();
        if root.driver == DriverKind::Direct {
            return Err(EngineError::Refused(format!("{} is a single call, with no agent to test", root.id)));
        }
        if recording.state().runs.values().any(|run| run.is_open()) {
            return Err(EngineError::Refused(format!("the run of {} has not finished", root.id)));
        }
        // A JSON string is a YAML string too.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let state = if root.state() == TaskState::Failed { TaskState::Failed } else { TaskState::Completed };
        let check =
            recording.passed_check().map(|command| format!("  check: {}\n", quoted(command))).unwrap_or_default();
        Ok(format!(
            "agent: {}\nprompt: {}\nexpect:\n  state: {state}\n  writes: recorded\n{check}{EXAMPLES}",
            quoted(&root.agent),
            quoted(&recording.text(&root.description)?),
        ))
    }
}

const EXAMPLES: &str = "  # result: { contains: [some text] }
  # calls: [{ tool: workspace__read_file, args: { path: README.md } }]
  # never: [{ tool: workspace__delete_file }]
  # max_steps: 20
  # rubric: { model: default, criteria: The answer names its sources. }
";

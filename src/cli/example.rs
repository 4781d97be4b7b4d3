//! The example clusters that are built into the binary, for `init` and `demo`.

use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

use super::{CliResult, EngineError, global_args::CLUSTER_FILE};
use crate::config::ModelConfig;

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/config");
/// An example that uses flows has this variant, which uses a model.
const WITH_MODEL: &str = "with-model.yaml";

#[derive(clap::Args, Default)]
pub struct ModelArgs {
    /// The model that drives the agents, such as ollama/qwen3. For any server that speaks OpenAI's chat completions, use
    /// openai-compatible/NAME with --base-url
    #[arg(long, value_name = "PROVIDER/NAME")]
    pub model: Option<String>,
    /// Where that model is served, if not at its provider's usual address
    #[arg(long, value_name = "URL", requires = "model")]
    pub base_url: Option<String>,
}

pub struct ExampleCluster {
    pub cluster: String,
    /// Their paths are relative to the cluster file's folder.
    pub other_files: Vec<(PathBuf, Vec<u8>)>,
}

impl ExampleCluster {
    pub fn names() -> impl Iterator<Item = &'static str> {
        EXAMPLES.dirs().filter_map(|dir| dir.path().to_str())
    }

    pub fn named(name: &str, choice: &ModelArgs) -> CliResult<Self> {
        let dir = EXAMPLES.get_dir(name.to_lowercase());
        let dir = dir.ok_or_else(|| EngineError::invalid(format!("there is no example `{name}`")))?;
        let text = |file: &str| dir.get_file(dir.path().join(file)).and_then(|file| file.contents_utf8());
        let model = choice.model.as_deref().map(|spec| ModelConfig::from_spec(spec, choice.base_url.as_deref()));
        let model = model.transpose().map_err(EngineError::invalid)?;
        let mut others = files_in(dir, dir.path());
        others.retain(|(path, _)| path != Path::new(CLUSTER_FILE) && path != Path::new(WITH_MODEL));
        let own = text(CLUSTER_FILE).unwrap_or_default();
        let cluster = match (model.map(|model| model.to_yaml()), text(WITH_MODEL)) {
            (None, _) => own.to_owned(),
            (Some(model), None) => with_setting(own, "  default:", &[&model]),
            (Some(model), Some(variant)) => {
                others.retain(|(path, _)| !path.starts_with("flows"));
                format!("{variant}\nmodels:\n  default: {model}\n")
            }
        };
        Ok(Self { cluster, other_files: others })
    }

    /// Whether its agents need a model, and are not driven by flows alone.
    pub fn has_model(&self) -> bool {
        self.cluster.lines().any(|line| line == "models:")
    }

    pub fn paths(&self, file: &Path) -> impl Iterator<Item = PathBuf> {
        let folder = file.parent().unwrap_or(file);
        std::iter::once(file.to_owned()).chain(self.other_files.iter().map(|(path, _)| folder.join(path)))
    }

    pub fn write(&self, file: &Path) -> CliResult<()> {
        let contents =
            std::iter::once(self.cluster.as_bytes()).chain(self.other_files.iter().map(|(_, content)| &**content));
        for (path, content) in self.paths(file).zip(contents) {
            let written =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, content));
            written.map_err(|error| EngineError::refused(format!("cannot write {}: {error}", path.display())))?;
        }
        Ok(())
    }
}

/// Gives the lines that start with `key` the `values` in turn, and keeps the file's comments.
pub fn with_setting(yaml: &str, key: &str, values: &[&str]) -> String {
    let (mut edited, mut values) = (String::new(), values.iter().cycle());
    for line in yaml.lines() {
        if line.starts_with(key)
            && let Some(value) = values.next()
        {
            edited += &format!("{key} {value}\n");
        } else {
            edited += &format!("{line}\n");
        }
    }
    edited
}

fn files_in(dir: &Dir, root: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut files = Vec::new();
    for entry in dir.entries() {
        match entry {
            DirEntry::Dir(dir) => files.extend(files_in(dir, root)),
            DirEntry::File(file) => {
                let path = file.path().strip_prefix(root).unwrap_or(file.path());
                files.push((path.into(), file.contents().into()));
            }
        }
    }
    files
}

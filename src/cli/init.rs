//! `init`, and the example clusters that are built into the binary.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
};

use include_dir::{Dir, DirEntry, include_dir};

use super::{Exit, Failure, Outcome, Place, output, place::CLUSTER_FILE};
use crate::config::{ModelConfig, cluster_schema, suggest};

static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/config");
/// In an example that flows drive, the same cluster for a model.
const WITH_MODEL: &str = "with-model.yaml";
const SCHEMA_FILE: &str = "flightdeck.schema.json";

#[derive(clap::Args, Default)]
pub struct Init {
    /// Which example to write, such as sales-report or career-planner [default: starter]
    example: Option<String>,
    #[command(flatten)]
    model: ModelChoice,
}

#[derive(clap::Args, Default)]
pub struct ModelChoice {
    /// The model that drives the agents, such as ollama/qwen3
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// Where that model is served, if not at its provider's usual address
    #[arg(long, value_name = "URL", requires = "model")]
    base_url: Option<String>,
}

pub struct Example {
    pub cluster: String,
    /// By their paths from the cluster file's folder.
    others: Vec<(PathBuf, Cow<'static, [u8]>)>,
}

impl Example {
    pub fn named(name: &str, choice: &ModelChoice) -> Outcome<Self> {
        let names = EXAMPLES.dirs().map(|dir| dir.path().to_string_lossy());
        let dir = EXAMPLES.get_dir(name.to_lowercase()).filter(|dir| dir.contains(dir.path().join(CLUSTER_FILE)));
        let dir =
            dir.ok_or_else(|| Failure::usage(format!("there is no example `{name}`; {}", suggest(name, names))))?;
        let text = |file: &str| dir.get_file(dir.path().join(file)).and_then(|file| file.contents_utf8());
        let model = choice
            .model
            .as_deref()
            .map(|spec| ModelConfig::from_spec(spec, choice.base_url.as_deref()))
            .transpose()
            .map_err(Failure::usage)?;
        let mut others = files_in(dir, dir.path());
        others.retain(|(path, _)| path != Path::new(CLUSTER_FILE) && path != Path::new(WITH_MODEL));
        let own = text(CLUSTER_FILE).unwrap_or_default();
        let cluster = match (model.map(|model| model.to_yaml()), text(WITH_MODEL)) {
            (None, _) => own.to_owned(),
            (Some(model), None) => with_setting(own, "  default:", &model),
            (Some(model), Some(variant)) => {
                others.retain(|(path, _)| !path.starts_with("flows"));
                format!("{variant}\nmodels:\n  default: {model}\n")
            }
        };
        Ok(Self { cluster, others })
    }

    pub fn paths(&self, file: &Path) -> impl Iterator<Item = PathBuf> {
        let folder = file.parent().unwrap_or(file);
        std::iter::once(file.to_owned()).chain(self.others.iter().map(|(path, _)| folder.join(path)))
    }

    pub fn write(&self, file: &Path) -> Outcome<()> {
        let contents =
            std::iter::once(self.cluster.as_bytes()).chain(self.others.iter().map(|(_, content)| &**content));
        for (path, content) in self.paths(file).zip(contents) {
            let written =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, content));
            written.map_err(|error| Failure::refused(format!("cannot write {}: {error}", path.display())))?;
        }
        Ok(())
    }
}

/// Replaces the value on the line that starts with `key`, and keeps the file's comments.
pub fn with_setting(yaml: &str, key: &str, value: &str) -> String {
    yaml.lines()
        .map(|line| if line.starts_with(key) { format!("{key} {value}\n") } else { format!("{line}\n") })
        .collect()
}

fn files_in(dir: &'static Dir, root: &Path) -> Vec<(PathBuf, Cow<'static, [u8]>)> {
    let files = |entry: &'static DirEntry| match entry {
        DirEntry::Dir(dir) => files_in(dir, root),
        DirEntry::File(file) => {
            Vec::from_iter(file.path().strip_prefix(root).ok().map(|path| (path.into(), file.contents().into())))
        }
    };
    dir.entries().iter().flat_map(files).collect()
}

impl Init {
    pub fn execute(self, place: &Place) -> Outcome {
        let mut example = Example::named(self.example.as_deref().unwrap_or("starter"), &self.model)?;
        example.cluster.insert_str(0, &format!("# yaml-language-server: $schema=./{SCHEMA_FILE}\n"));
        let file = place.config.clone().unwrap_or_else(|| CLUSTER_FILE.into());
        if let Some(taken) = example.paths(&file).find(|path| path.symlink_metadata().is_ok()) {
            return Err(Failure::refused(format!(
                "{} is there already, and nothing was written; move it, or use another folder",
                taken.display()
            )));
        }
        // Another cluster in the folder may have brought it.
        if file.with_file_name(SCHEMA_FILE).symlink_metadata().is_err() {
            example.others.push((SCHEMA_FILE.into(), format!("{:#}\n", cluster_schema()).into_bytes().into()));
        }
        example.write(&file)?;
        let written: String = example.paths(&file).map(|path| format!("Wrote {}\n", path.display())).collect();
        let flightdeck = place.command();
        let has_readme = example.others.iter().any(|(path, _)| path == Path::new("README.md"));
        let needs = if has_readme { "README.md says what it needs. " } else { "" };
        output::say(&format!(
            "{written}{needs}Next, try it with `{flightdeck} check`, and open the console with `{flightdeck}`."
        ))?;
        Ok(Exit::Done)
    }
}

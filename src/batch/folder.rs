//! A batch's output folder: one result for each id, with its log and artifacts, and the identity that tells finished lines from new ones.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{BatchSummary, InputLine, LineStats, ResultTests};
use crate::protocol::{json::Exact, *};

/// No result can have these names, since each ends in `.json`.
const METADATA_DIR: &str = "batch";
const LOGS_DIR: &str = "logs";
const ARTIFACTS_DIR: &str = "artifacts";
const WORKSPACES_DIR: &str = "workspaces";
const IDENTITY_FILE: &str = "identity";
const UNFINISHED_FILE: &str = "unfinished";
/// How every result begins.
const RESULT_PREFIX: &[u8] = b"{\"id\":\"t";

pub struct OutputFolder {
    path: PathBuf,
    identity: FolderIdentity,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct FolderIdentity {
    /// What the journal knows the folder by. It is kept in the folder, so that the folder can be moved.
    batch: Hash,
    /// Part of every digest, so that a new one makes every line new work, even if the batch is then interrupted.
    edition: Hash,
    /// The entry agent when the edition began. To name it, or to stop naming it, changes no line.
    #[serde(default)]
    entry: Option<String>,
}

/// Exists while lines may be half done. It stops a run with another journal, in which they would start over.
#[derive(Serialize, Deserialize)]
pub struct UnfinishedMarker {
    pub line: BatchLine,
    pub state_folder: String,
}

/// The `line` field of a result, which says which input line it belongs to.
#[derive(Default, Serialize, Deserialize)]
pub struct LineRef {
    pub id: String,
    pub number: u64,
    pub digest: Hash,
    pub edition: Hash,
    #[serde(skip_deserializing)]
    pub data: super::input::LineFields,
}

#[derive(Deserialize)]
struct SavedResult {
    line: LineRef,
    score: LineStats,
    #[serde(default)]
    result: Option<String>,
}

impl SavedResult {
    fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_str(&encoding_rs::UTF_8.decode(json).0).ok()
    }
}

impl OutputFolder {
    pub fn open(given: &Path, fresh: bool, entry: &str) -> Result<Self, String> {
        let failed = |error| format!("cannot use {} for the results: {error}", given.display());
        [METADATA_DIR, LOGS_DIR].iter().try_for_each(|name| fs::create_dir_all(given.join(name))).map_err(failed)?;
        let path = given.canonicalize().map_err(failed)?;
        let lock = File::create(path.join(METADATA_DIR).join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => format!("another batch is writing to {}", given.display()),
            fs::TryLockError::Error(error) => failed(error),
        })?;
        let file = path.join(METADATA_DIR).join(IDENTITY_FILE);
        let saved = if_found(fs::read(&file)).map_err(failed)?;
        let batch = match saved.map(|json| serde_json::from_slice::<FolderIdentity>(&json)) {
            Some(Ok(saved)) if !fresh => return Ok(Self { path, identity: saved, _lock: lock }),
            Some(Ok(saved)) => saved.batch,
            Some(Err(_)) if !fresh => return Err(format!("{} is damaged; --fresh starts over", file.display())),
            None if !fresh && saved_results(&path).map_err(failed)?.next().is_some() => {
                return Err(format!(
                    "{} is missing, so every result beside it would be made again; put it back, or pass --fresh",
                    file.display()
                ));
            }
            _ => Hash::of(path.as_os_str().as_encoded_bytes()),
        };
        let identity =
            FolderIdentity { batch, edition: Hash(uuid::Uuid::new_v4().into_bytes()), entry: Some(entry.into()) };
        let folder = Self { path, identity, _lock: lock };
        // Only this file is synced: a result that a power cut loses is written again from the journal.
        let written = folder.write_atomically(&file, IDENTITY_FILE, json!(folder.identity).to_string().as_bytes());
        written.and_then(|()| File::open(&file)?.sync_all()).map_err(failed)?;
        folder.set_unfinished(None).map_err(failed)?;
        Ok(folder)
    }

    pub fn unfinished(&self) -> io::Result<Option<UnfinishedMarker>> {
        let json = if_found(fs::read(self.path.join(METADATA_DIR).join(UNFINISHED_FILE)))?;
        Ok(json.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    pub fn set_unfinished(&self, unfinished: Option<&UnfinishedMarker>) -> io::Result<()> {
        let file = self.path.join(METADATA_DIR).join(UNFINISHED_FILE);
        match unfinished {
            Some(unfinished) => self.write_atomically(&file, UNFINISHED_FILE, &serde_json::to_vec(unfinished)?),
            None => if_found(fs::remove_file(file)).map(drop),
        }
    }

    /// Whether ids that differ only in letter case would share a file.
    pub fn ignores_case(&self) -> bool {
        self.path.join(METADATA_DIR).join("LOCK").exists()
    }

    pub fn line_ref(&self, line: &InputLine) -> LineRef {
        let edition = self.identity.edition;
        let agent = if line.agent == self.identity.entry { &None } else { &line.agent };
        let digest = Hash::of(json!([edition, agent, line.prompt]).to_string().as_bytes());
        LineRef { id: line.id.clone(), number: line.number, digest, edition, data: line.data.clone() }
    }

    /// What the journal keeps of a line. With `own_workspace`, that folder is made.
    pub fn journal_line(&self, line_ref: &LineRef, own_workspace: bool) -> Result<BatchLine, String> {
        let workspace = own_workspace.then(|| self.path.join(WORKSPACES_DIR).join(&line_ref.id));
        if let Some(path) = &workspace {
            path.to_str().ok_or("the path of its workspace is not UTF-8")?;
            fs::create_dir_all(path).map_err(|error| format!("cannot make {}: {error}", path.display()))?;
        }
        let (id, digest) = (line_ref.id.as_str().into(), line_ref.digest);
        Ok(BatchLine { batch: self.identity.batch, id, digest, workspace })
    }

    /// The score in the line's result, if it answers the line as it now is. An outdated result is removed.
    pub fn saved_stats(&self, line_ref: &LineRef, expected: Option<&ResultTests>) -> Result<Option<LineStats>, String> {
        let file = self.result_path(&line_ref.id);
        let json = if_found(fs::read(&file)).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let Some(json) = json else { return Ok(None) };
        match SavedResult::parse(&json) {
            Some(saved) if saved.line.digest == line_ref.digest => {
                // The expected value may have changed, which needs no new run.
                let score = saved.score.judged(expected, saved.result.as_deref());
                if score.correct != saved.score.correct {
                    let rewritten = self.rewrite_correct(line_ref, &json, score.correct);
                    rewritten.map_err(|error| format!("cannot write {}: {error}", file.display()))?;
                }
                Ok(Some(score))
            }
            None if !is_partial_write(&json) => {
                Err(format!("{} is not a result of this batch, and was left as it is; move it", file.display()))
            }
            _ => self.remove_result(&line_ref.id).map(|()| None),
        }
    }

    fn rewrite_correct(&self, line_ref: &LineRef, json: &[u8], correct: Option<bool>) -> io::Result<()> {
        let mut saved = Exact::parse(&encoding_rs::UTF_8.decode(json).0)?;
        if let Exact::Object(fields) = &mut saved {
            if let Some(Exact::Object(score)) = fields.get_mut("score") {
                score.insert("correct".into(), Exact::Other(correct.into()));
            }
            if let Some(Exact::Object(line)) = fields.get_mut("line") {
                line.insert("data".into(), Exact::Object(line_ref.data.clone()));
            }
        }
        self.write_result(&line_ref.id, &serde_json::to_string_pretty(&saved)?)
    }

    fn write_result(&self, id: &str, json: &str) -> io::Result<()> {
        let text = escape_control_json(json) + "\n";
        self.write_atomically(&self.result_path(id), &format!("{id}.json"), text.as_bytes())
    }

    /// Removes a result before its line is worked on again, so that it cannot outlast an interruption.
    pub fn remove_result(&self, id: &str) -> Result<(), String> {
        let failed = |error| format!("cannot remove the old result: {error}");
        if_found(fs::remove_dir_all(self.path.join(ARTIFACTS_DIR).join(id))).map_err(failed)?;
        fs::remove_file(self.result_path(id)).map_err(failed)
    }

    /// What the results in the folder have used.
    pub fn total_usage(&self) -> io::Result<Usage> {
        let mut spent = Usage::default();
        for saved in saved_results(&self.path)? {
            let SavedResult { line, score, .. } = saved?;
            if line.edition == self.identity.edition {
                spent += score.usage;
            }
        }
        Ok(spent)
    }

    /// A path from the folder for each artifact. A model chose their names, so only plain letters are kept.
    pub fn artifact_names(id: &str, artifacts: &[&Artifact]) -> Vec<String> {
        let mut taken = HashSet::new();
        let plain =
            |character: char| if character.is_alphanumeric() || "-_.".contains(character) { character } else { '_' };
        let name = |artifact: &&Artifact| {
            let mut name: String = truncate(artifact.name.trim_start_matches('.'), 200).chars().map(plain).collect();
            while name.is_empty() || !taken.insert(name.to_lowercase()) {
                name = format!("{}-{name}", artifact.id);
            }
            format!("{ARTIFACTS_DIR}/{id}/{name}")
        };
        artifacts.iter().map(name).collect()
    }

    /// The result goes last, so whoever sees it can read the rest. The artifacts' names are from [`Self::artifact_names`].
    pub fn save(&self, id: &str, result: &str, log: &str, artifacts: &[(String, Vec<u8>)]) -> Result<(), String> {
        let write = || {
            if !artifacts.is_empty() {
                fs::create_dir_all(self.path.join(ARTIFACTS_DIR).join(id))?;
            }
            artifacts.iter().try_for_each(|(name, content)| fs::write(self.path.join(name), content))?;
            fs::write(self.path.join(LOGS_DIR).join(format!("{id}.log")), log)?;
            self.write_result(id, result)
        };
        write().map_err(|error| format!("cannot write {}: {error}", self.result_path(id).display()))
    }

    pub fn save_summary(&self, summary: &BatchSummary) -> io::Result<()> {
        let file = self.path.join(METADATA_DIR).join("summary.json");
        self.write_atomically(&file, "summary", &serde_json::to_vec_pretty(summary)?)
    }

    fn result_path(&self, id: &str) -> PathBuf {
        self.path.join(format!("{id}.json"))
    }

    /// A draft that a kill leaves behind has the name of the next one, so none piles up.
    fn write_atomically(&self, file: &Path, draft: &str, content: &[u8]) -> io::Result<()> {
        let draft = self.path.join(METADATA_DIR).join(format!("{draft}.part"));
        fs::write(&draft, content).and_then(|()| fs::rename(draft, file))
    }
}

fn saved_results(folder: &Path) -> io::Result<impl Iterator<Item = io::Result<SavedResult>>> {
    let read = |entry: io::Result<fs::DirEntry>| {
        let path = entry?.path();
        let may_be_one = path.extension().is_some_and(|ending| ending == "json") && path.is_file();
        Ok(if may_be_one { SavedResult::parse(&fs::read(path)?) } else { None })
    };
    Ok(fs::read_dir(folder)?.map(read).filter_map(Result::transpose))
}

/// Whether this is what a power cut leaves of a result: a prefix of it, perhaps followed by zeros.
fn is_partial_write(json: &[u8]) -> bool {
    let written = json.split(|byte| *byte == 0).next().unwrap_or_default();
    let cut_short = serde_json::from_slice::<serde::de::IgnoredAny>(written).is_err_and(|error| error.is_eof());
    let only_zeros_follow = json[written.len()..].iter().all(|byte| *byte == 0);
    let begins_as_one =
        written.iter().filter(|byte| !byte.is_ascii_whitespace()).zip(RESULT_PREFIX).all(|(a, b)| a == b);
    cut_short && only_zeros_follow && begins_as_one
}

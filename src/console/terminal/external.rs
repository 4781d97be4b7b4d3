//! Sends content out of the console: to a file, the clipboard or the operator's editor.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, Write as _},
    os::unix::fs::OpenOptionsExt,
    sync::OnceLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::TryStreamExt;

use super::screen::Screen;
use crate::console::prelude::*;

/// Terminals drop a longer copy, most of them silently.
const MAX_COPY_BYTES: u64 = 64 << 10;

static EDITOR_PATH: OnceLock<Box<dyn Fn() -> OsString + Send + Sync>> = OnceLock::new();

/// Says how to work out the editor's `PATH`, which must leave out the folders that agents can write.
pub fn set_editor_path(path: impl Fn() -> OsString + Send + Sync + 'static) {
    let _ = EDITOR_PATH.set(Box::new(path));
}

/// Work that needs the terminal itself, so the event loop carries it out.
#[derive(Debug, PartialEq)]
pub enum TerminalAction {
    Copy(String),
    Edit(Box<Artifact>),
    /// Edits the draft of a message, which then goes back to this conversation's composer.
    Compose(TaskId, String),
}

/// Does slow work on a thread of its own.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, EngineError> {
    let (sender, outcome) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(work()).ok());
    outcome.await.map_err(|_| EngineError::Refused("This content cannot be read.".into()))
}

/// A safe file name. A model chose the name, so it must not pick a folder, hide the file or look like an option.
pub fn file_name(artifact: &Artifact) -> String {
    let last = artifact.name.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches(['.', '-']);
    let safe =
        truncate(last, 200).replace(|character: char| !character.is_alphanumeric() && !".-".contains(character), "_");
    if safe.is_empty() { artifact.id.to_string() } else { safe }
}

async fn write_to_file(client: &Client, content: &Payload, file: File) -> Result<(), EngineError> {
    let file = std::sync::Arc::new(file);
    let write = async |piece: Vec<u8>| {
        let file = file.clone();
        run_blocking(move || (&*file).write_all(&piece)).await?.map_err(|error| EngineError::Refused(error.to_string()))
    };
    client.chunks(content).try_for_each(write).await
}

/// Saves to a new file. An existing file is never replaced.
pub fn save(content: Payload, path: &str, cx: &Context) -> Result<(), String> {
    let file = File::create_new(path).map_err(|error| format!("{path} cannot be created: {error}."))?;
    let path = path.to_owned();
    let write = async move |client: Client| write_to_file(&client, &content, file).await;
    cx.query(write, move |cx, written| match written {
        Ok(()) => cx.show_status(format!("Saved as {path}.")),
        Err(error) => {
            let _ = std::fs::remove_file(&path);
            cx.show_error(format!("{path} was not saved: {error}"));
        }
    });
    Ok(())
}

pub fn copy(content: Option<Payload>, cx: &mut Context) {
    match content {
        Some(content) if content.bytes() > MAX_COPY_BYTES => {
            cx.show_error(format!("{} is more than a terminal's clipboard takes (64 KiB).", size(content.bytes())));
        }
        Some(content) if !content.preview().is_empty() => cx.query_or_report(
            async move |client| client.text(&content).await,
            |cx, text| {
                cx.show_status(format!("Sent {} to the terminal's clipboard.", size(text.len() as u64)));
                // An escape could end the paste early in whatever it is pasted into.
                let is_code = |character: char| character.is_control() && !"\n\r\t".contains(character);
                cx.effects.terminal_actions.push(TerminalAction::Copy(text.replace(is_code, "\u{fffd}")));
            },
        ),
        _ => cx.show_error("There is no text to copy here."),
    }
}

impl TerminalAction {
    pub(super) async fn run(self, screen: &mut Screen, client: &Client, cx: &Context) -> io::Result<()> {
        match self {
            Self::Copy(text) => screen.send(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))),
            Self::Edit(artifact) => {
                let folder = private_folder()?;
                let path = folder.path().join(file_name(&artifact));
                // It is read-only, so that the editor says so before any work is put into a copy that will be removed.
                let file = OpenOptionsExt::mode(File::options().write(true).create_new(true), 0o400).open(&path)?;
                write_to_file(client, &artifact.content, file).await.map_err(io::Error::other)?;
                run_editor(&path, screen).await
            }
            Self::Compose(task, draft) => {
                // If the editor fails, the draft goes back as it was.
                cx.keep_draft(task, draft.clone());
                let folder = private_folder()?;
                let path = folder.path().join("message.md");
                std::fs::write(&path, draft)?;
                run_editor(&path, screen).await?;
                let text = std::fs::read_to_string(&path)?.replace("\r\n", "\n");
                cx.input.message_drafts.borrow_mut().remove(&task);
                cx.keep_draft(task, text.trim_start_matches('\u{feff}').trim_end().to_owned());
                Ok(())
            }
        }
    }
}

fn private_folder() -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir()
}

async fn run_editor(path: &std::path::Path, screen: &mut Screen) -> io::Result<()> {
    let set = ["VISUAL", "EDITOR"].into_iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    let editor = set.unwrap_or_else(|| "vi".into());
    let failed = |why: &dyn ToString| io::Error::other(format!("The editor `{editor}` failed: {}", why.to_string()));
    let words = shlex::split(&editor).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or_else(|| failed(&"it is not a command"))?;
    let mut command = tokio::process::Command::new(program);
    command.envs(EDITOR_PATH.get().map(|path| ("PATH", path())));
    command.args(arguments).arg(path).kill_on_drop(true);
    let status = screen.suspend(async { command.status().await }).await?.map_err(|error| failed(&error))?;
    if status.success() { Ok(()) } else { Err(failed(&status)) }
}

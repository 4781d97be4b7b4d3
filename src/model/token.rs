//! A short-lived token, which the model's `api_key_command` prints.

use std::{process::Stdio, time::Duration};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::secrets::Secrets;

/// Cloud tools keep a token of their own, and renew it when it has about this long left.
const REUSE_FOR: Duration = Duration::from_secs(240);
const MAX_TIME: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

pub struct TokenCommand {
    words: Vec<String>,
    /// Held while the command runs, so that requests which start together share one run.
    latest: Mutex<Option<(Instant, String)>>,
}

impl TokenCommand {
    pub fn new(words: Vec<String>) -> Self {
        Self { words, latest: Mutex::default() }
    }

    pub async fn token(&self, secrets: &Secrets) -> Result<String, String> {
        let mut latest = self.latest.lock().await;
        if let Some((at, token)) = &*latest
            && at.elapsed() < REUSE_FOR
        {
            return Ok(token.clone());
        }
        let too_slow = |_| format!("`api_key_command` did not end within {} s", MAX_TIME.as_secs());
        let token = timeout(MAX_TIME, self.run()).await.map_err(too_slow)??;
        secrets.register(&token);
        *latest = Some((Instant::now(), token.clone()));
        Ok(token)
    }

    /// Forgets the token, which the server has refused.
    pub async fn expire(&self) {
        *self.latest.lock().await = None;
    }

    async fn run(&self) -> Result<String, String> {
        let (program, arguments) = self.words.split_first().ok_or("`api_key_command` is empty")?;
        let failed = |error| format!("`api_key_command` could not run {program}: {error}");
        let mut command = Command::new(program);
        // It runs outside the sandbox, so it must not pick up files from a folder that agents can write to.
        command.args(arguments).current_dir("/").kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(failed)?;
        let (output, errors) = tokio::join!(read(child.stdout.take()), read(child.stderr.take()));
        let status = child.wait().await.map_err(failed)?;
        let token = output.trim();
        if !status.success() {
            Err(format!("`api_key_command` failed ({status}): {}", errors.trim()))
        } else if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            Err("`api_key_command` must print a token and nothing else".into())
        } else {
            Ok(token.into())
        }
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        // A broken pipe shows in the exit status.
        let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

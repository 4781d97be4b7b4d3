//! `attach`: the console on an engine that is running, here or at a URL.

use url::Url;

use super::*;
use crate::{
    config::OPERATOR_TOKEN_VARIABLE,
    console::ConsoleExit,
    outbound::{self, is_loopback},
    serve::control::{AttachOptions, AttachTarget},
};

#[derive(clap::Args)]
pub struct AttachArgs {
    /// Where `serve` listens; the token is taken from FLIGHTDECK_OPERATOR_TOKEN [default: this cluster's engine]
    #[arg(value_parser = listener_url)]
    url: Option<Url>,
    /// Only look: the engine refuses every command
    #[arg(long)]
    read_only: bool,
    /// Send the token to an `http` URL off loopback, unencrypted
    #[arg(long, requires = "url")]
    plain_http: bool,
}

fn listener_url(text: &str) -> Result<Url, &'static str> {
    crate::config::http_url(text).ok_or("write it like http://127.0.0.1:7420 or https://agents.example.com")
}

impl AttachArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let attachment = AttachOptions { target: self.destination(global)?, actor: actor(), read_only: self.read_only };
        let unreachable = |error: std::io::Error| match &self.url {
            Some(url) => EngineError::refused(format!("cannot attach to {}: {error}", outbound::display_url(url))),
            None if error.kind() == std::io::ErrorKind::Unsupported => EngineError::refused(error),
            None => EngineError::refused(format!(
                "no engine is running on this cluster; open the console with `{0}`, or start `{0} serve`",
                global.command_prefix()
            )),
        };
        let mut client = attachment.clone().open().await.map_err(unreachable)?;
        console::require_terminal()?;
        let mut signals = ShutdownSignals::catch()?;
        loop {
            // A case is made from the journal, which must be on this machine.
            if self.url.is_none() {
                client = client.with_case_saver(test_add::case_saver(global));
            }
            match console::show(&client, &mut signals).await? {
                // Its journal is another one now, so the console starts afresh.
                (ConsoleExit::EngineGone, _) => client = attachment.clone().open().await.map_err(unreachable)?,
                (_, exit) => return Ok(exit),
            }
        }
    }

    fn destination(&self, global: &GlobalArgs) -> CliResult<AttachTarget> {
        let Some(url) = self.url.clone() else { return global.state_folder().map(AttachTarget::Folder) };
        if url.scheme() == "http" && !self.plain_http && !is_loopback(&url) {
            return Err(EngineError::invalid(
                "the token would cross the network unencrypted; use https, or pass --plain-http",
            ));
        }
        match std::env::var(OPERATOR_TOKEN_VARIABLE).unwrap_or_default().trim() {
            "" => Err(EngineError::invalid(format!(
                "set {OPERATOR_TOKEN_VARIABLE} to the token that the engine was started with"
            ))),
            token => Ok(AttachTarget::Url { url, token: token.into() }),
        }
    }
}

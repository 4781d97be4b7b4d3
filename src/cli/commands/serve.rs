//! `serve`: the engine without a terminal, and the flags that open its HTTP listener.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use super::*;
use crate::{protocol::Command, serve::http::ListenOptions};

const DEFAULT_PORT: u16 = 7420;

#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct ListenArgs {
    /// Serve A2A, the MCP gateway and `attach` at HOST:PORT, or at PORT on loopback [default for `serve`: 7420]
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub listen: Option<SocketAddr>,
    /// Let callers in without a token; on loopback only
    #[arg(long)]
    no_auth: bool,
    /// Allow HTTP without TLS off loopback, as behind a proxy
    #[arg(long)]
    plain_http: bool,
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:{DEFAULT_PORT}"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "this name has no address".into())
}

impl ListenArgs {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    /// The words that give these arguments to another process.
    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        if let Some(address) = self.listen {
            words.extend(["--listen".into(), address.to_string()]);
        }
        words.extend(self.no_auth.then(|| "--no-auth".to_owned()));
        words.extend(self.plain_http.then(|| "--plain-http".to_owned()));
        words
    }

    pub fn options(&self) -> ListenOptions {
        let address = self.listen.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        ListenOptions { address, no_auth: self.no_auth, plain_http: self.plain_http }
    }
}

#[derive(clap::Args)]
pub struct ServeArgs {
    #[command(flatten)]
    listen: ListenArgs,
    /// Started by a console that has quit. It listens only if told to, and ends when it is no longer needed.
    #[arg(long, hide = true)]
    background: bool,
}

impl ServeArgs {
    pub async fn execute(self, global: &GlobalArgs) -> CliResult {
        let mut signals = ShutdownSignals::catch()?;
        if self.background {
            rustix::process::setsid().map_err(std::io::Error::from)?;
        }
        EngineSession::with(global, SessionMode::Run, async |session| {
            let listens = self.listen.is_given() || !self.background;
            let listener = if listens { Some(session.listen(&self.listen.options()).await?) } else { None };
            session.client.submit(Command::Resume { run: None }).await?;
            if let Some(file) = listener.and_then(|listener| listener.token_file.as_ref()) {
                output::eprintln(&format!("Callers send the bearer token in {}", file.display()));
            }
            output::println(&listener.map_or("Running".into(), |listener| format!("Listening on {}", listener.url)))?;
            let exit = if self.background {
                background::run_until_unneeded(session, &mut signals).await?
            } else {
                signals.next().await
            };
            session.drain(&mut signals).await;
            Ok(exit)
        })
        .await
    }
}

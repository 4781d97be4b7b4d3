//! The engine's end of the control socket.

use std::{collections::HashMap, io, os::unix::fs::PermissionsExt, time::Duration};

use futures_util::StreamExt;
use tokio::{
    net::{UnixListener, UnixStream},
    task::{JoinHandle, JoinSet},
};
use tokio_util::task::TaskTracker;

use super::*;
use crate::client::Client;

/// A socket's address holds little more than this.
const MAX_SOCKET_PATH: usize = 100;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_SIGNAL_BURST: usize = 256;

pub struct ControlListener {
    folder: StateFolder,
    address: ControlAddress,
    accepting: JoinHandle<()>,
    connections: TaskTracker,
}

impl ControlListener {
    /// The caller holds the folder's lock, so a socket that was made for this folder is a dead engine's.
    pub fn bind(folder: &StateFolder, client: Client) -> io::Result<Self> {
        if let Ok(stale) = ControlAddress::read(folder)
            && stale.is_for(folder)
        {
            let _ = std::fs::remove_file(stale.socket);
        }
        let mut socket = folder.path().join("control.sock");
        if socket.as_os_str().len() > MAX_SOCKET_PATH {
            socket = format!("/tmp/flightdeck-{}.sock", uuid::Uuid::new_v4().simple()).into();
        }
        let _ = std::fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket)?;
        std::fs::set_permissions(&socket, std::fs::Permissions::from_mode(0o600))?;
        let address = ControlAddress { socket, token: crate::serve::new_token(), folder: Some(folder.path().into()) };
        crate::serve::write_private(&ControlAddress::file(folder), &serde_json::to_vec(&address)?)?;

        let (token, connections) = (blake3::hash(address.token.as_bytes()), TaskTracker::new());
        let tracker = connections.clone();
        let accepting = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => _ = tracker.spawn(authenticate(stream, token, client.clone())),
                    Err(error) => {
                        tracing::warn!(%error, "the control socket cannot accept");
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                }
            }
        });
        Ok(Self { folder: folder.clone(), address, accepting, connections })
    }

    pub fn has_connections(&self) -> bool {
        !self.connections.is_empty()
    }

    /// Takes no more connections, and gives those that it has up to `grace` to finish.
    pub async fn close(self, grace: Duration) {
        self.accepting.abort();
        // If the folder was deleted, another engine may have made it anew, with a socket at the same path.
        let is_ours = ControlAddress::read(&self.folder).is_ok_and(|found| found.token == self.address.token);
        if is_ours {
            let _ = std::fs::remove_file(ControlAddress::file(&self.folder));
        }
        if is_ours || !self.address.socket.starts_with(self.folder.path()) {
            let _ = std::fs::remove_file(&self.address.socket);
        }
        self.connections.close();
        let _ = tokio::time::timeout(grace, self.connections.wait()).await;
    }
}

async fn authenticate(stream: UnixStream, token: blake3::Hash, client: Client) -> Option<()> {
    let mut connection = Framed::new(stream, LinesCodec::new_with_max_length(MAX_TOKEN_BYTES));
    let offered: String = decode(tokio::time::timeout(TOKEN_TIMEOUT, connection.next()).await.ok()?)?;
    // Hashes compare in constant time.
    if blake3::hash(offered.as_bytes()) != token {
        tracing::warn!("a client of the control socket gave a wrong token");
        return None;
    }
    *connection.codec_mut() = LinesCodec::new_with_max_length(MAX_FRAME_BYTES);
    serve_client(connection, client, false).await
}

/// Serves a client that has been let in.
pub(super) async fn serve_client<E: Send>(
    mut connection: impl FrameTransport<E>,
    client: Client,
    mut read_only: bool,
) -> Option<()> {
    send(&mut connection, &ServerFrame::Welcome { read_only, version: Some(VERSION.into()) }).await?;
    let mut signals = client.live_updates();
    let (mut answers, mut open) = (JoinSet::new(), HashMap::new());
    loop {
        let frame = tokio::select! {
            received = connection.next() => {
                match decode(received)? {
                    ClientFrame::ReadOnly => read_only = true,
                    ClientFrame::Unversioned(id, _) => {
                        let error = EngineError::Refused(version_mismatch(Some(VERSION), None));
                        send(&mut connection, &ServerFrame::Answer(id, Err(error))).await?;
                    }
                    ClientFrame::Request(id, request) if read_only && !matches!(*request, ClientRequest::Query(_)) => {
                        let error = EngineError::Refused("This console is read-only.".into());
                        send(&mut connection, &ServerFrame::Answer(id, Err(error))).await?;
                    }
                    ClientFrame::Request(id, request) => {
                        let answer = client.request(*request);
                        open.insert(id, answers.spawn(async move { (id, answer.await) }));
                    }
                    ClientFrame::Withdraw(id) => {
                        if let Some(waiting) = open.remove(&id) {
                            waiting.abort();
                        }
                    }
                }
                continue;
            }
            Some(answered) = answers.join_next() => {
                let Ok((id, answer)) = answered else { continue };
                open.remove(&id);
                ServerFrame::Answer(id, answer)
            }
            signal = signals.recv() => {
                // Tokens come in bursts, and each write costs a system call.
                let Ok(mut signal) = signal else { continue };
                for next in std::iter::from_fn(|| signals.try_recv().ok()).take(MAX_SIGNAL_BURST) {
                    let frame = ServerFrame::Signal(std::mem::replace(&mut signal, next));
                    connection.feed(serde_json::to_string(&frame).ok()?).await.ok()?;
                }
                ServerFrame::Signal(signal)
            }
        };
        send(&mut connection, &frame).await?;
    }
}

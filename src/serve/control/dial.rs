//! A client's end of the control socket.

use std::{collections::HashMap, io};

use futures_util::StreamExt;
use tokio::sync::mpsc;

use super::*;
use crate::client::{Client, ConnectionState, Responder, ServerEnd};

/// Connects to the engine that owns the folder. The error is `Unsupported` if that engine is of another version.
pub async fn dial(folder: &StateFolder, actor: &str, read_only: bool) -> io::Result<Client> {
    let address = ControlAddress::read(folder)?;
    if address.folder.is_some() && !address.is_for(folder) {
        return Err(io::Error::other("the state folder was copied or moved from where its engine started"));
    }
    let mut connection =
        Framed::new(UnixStream::connect(&address.socket).await?, LinesCodec::new_with_max_length(MAX_FRAME_BYTES));
    send(&mut connection, &address.token).await;
    handshake(connection, actor, read_only).await
}

/// Reads the engine's welcome, once the token has been sent, and returns a client.
pub(super) async fn handshake<E: Send + 'static>(
    mut connection: impl FrameTransport<E>,
    actor: &str,
    wants_read_only: bool,
) -> io::Result<Client> {
    let Some(ServerFrame::Welcome { read_only, version }) = decode(connection.next().await) else {
        return Err(io::Error::other("the engine did not accept the token"));
    };
    if version.as_deref() != Some(VERSION) {
        return Err(io::Error::new(io::ErrorKind::Unsupported, version_mismatch(version.as_deref(), Some(VERSION))));
    }
    if wants_read_only {
        send(&mut connection, &ClientFrame::ReadOnly).await.ok_or(io::ErrorKind::ConnectionReset)?;
    }
    let (client, port) = Client::new(actor);
    let read_only = read_only || wants_read_only;
    port.connection.send_replace(ConnectionState { is_remote: true, read_only, lost: None });
    tokio::spawn(relay(connection, port));
    Ok(client)
}

async fn relay<E: Send + 'static>(connection: impl FrameTransport<E>, mut port: ServerEnd) -> Option<()> {
    // Writing has a task of its own, so that two large frames in opposite directions cannot block each other.
    let (mut up, mut down) = connection.split();
    let (outbox, mut frames) = mpsc::unbounded_channel::<ClientFrame>();
    tokio::spawn(async move {
        while let Some(frame) = frames.recv().await
            && send(&mut up, &frame).await.is_some()
        {}
    });

    let mut open: HashMap<u64, Responder> = HashMap::new();
    for id in 0.. {
        tokio::select! {
            request = port.requests.recv() => {
                let (request, responder) = request?;
                for (withdrawn, _) in open.extract_if(|_, responder| responder.is_closed()) {
                    outbox.send(ClientFrame::Withdraw(withdrawn)).ok()?;
                }
                open.insert(id, responder);
                outbox.send(ClientFrame::Request(id, Box::new(request))).ok()?;
            }
            received = down.next() => match decode(received)? {
                ServerFrame::Answer(id, answer) => {
                    if let Some(responder) = open.remove(&id) {
                        let _ = responder.send(answer);
                    }
                }
                ServerFrame::Signal(signal) => _ = port.live_updates.send(signal),
                ServerFrame::Welcome { .. } => {}
            },
        }
    }
    None
}

//! The control socket: a [`Client`](crate::client::Client) in another process, over a Unix socket or a WebSocket.
//!
//! Each frame is JSON. On the Unix socket it is a line, and the client's first is the token that the state folder keeps.
//! The engine's first frame gives its version, and a client of another version goes no further.

mod dial;
mod listen;
mod reconnect;
mod websocket;

pub use dial::dial;
use futures_util::{Sink, SinkExt, Stream};
pub use listen::ControlListener;
pub use reconnect::{AttachOptions, AttachTarget};
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};
pub use websocket::routes;

use crate::{client::ClientRequest, fleet::wire::VERSION, journal::StateFolder, protocol::*};

/// Room for the largest blob in Base64.
const MAX_FRAME_BYTES: usize = 512 << 20;
const MAX_TOKEN_BYTES: usize = 1024;

/// Where the socket is and what opens it.
#[derive(Serialize, Deserialize)]
struct ControlAddress {
    socket: std::path::PathBuf,
    token: String,
    /// A copy of a state folder has the original's address, and this tells them apart.
    #[serde(default)]
    folder: Option<std::path::PathBuf>,
}

impl ControlAddress {
    fn file(folder: &StateFolder) -> std::path::PathBuf {
        folder.path().join("control.json")
    }

    fn read(folder: &StateFolder) -> std::io::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(Self::file(folder))?)?)
    }

    fn is_for(&self, folder: &StateFolder) -> bool {
        self.folder.as_deref() == Some(folder.path())
    }
}

/// The state folder that this one is a copy of, if the engine that was running there still is.
pub fn live_original(folder: &StateFolder) -> Option<std::path::PathBuf> {
    let address = ControlAddress::read(folder).ok()?;
    if address.is_for(folder) || std::os::unix::net::UnixStream::connect(&address.socket).is_err() {
        return None;
    }
    address.folder
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ClientFrame {
    #[serde(rename = "versioned-request")]
    Request(u64, Box<ClientRequest>),
    /// A request from a client that is too old to check the engine's version. It is refused, with the reason.
    #[serde(rename = "request", skip_serializing)]
    Unversioned(u64, serde::de::IgnoredAny),
    /// The client no longer waits for this answer.
    Withdraw(u64),
    /// The client gives up the right to send commands, for as long as the connection lasts.
    ReadOnly,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(clippy::large_enum_variant, reason = "a frame is held only while it is sent or read")]
enum ServerFrame {
    /// Every version must be able to read this frame. An engine from before versions were exchanged sends none.
    Welcome {
        read_only: bool,
        version: Option<String>,
    },
    Answer(u64, Result<Answer, EngineError>),
    Signal(LiveUpdate),
}

fn version_mismatch(engine: Option<&str>, client: Option<&str>) -> String {
    let name = |version: Option<&str>| {
        version.map_or("an older version".into(), |it| format!("version {}", summary_line(it, 40)))
    };
    format!(
        "the running engine is {} of Flightdeck, and this command is {}. Use the same version for both: \
         stop the engine with Ctrl-C or SIGTERM, which saves its work, and start it again with the newer one",
        name(engine),
        name(client)
    )
}

/// Carries frames both ways.
trait FrameTransport<E>: Stream<Item = Result<String, E>> + Sink<String, Error = E> + Unpin + Send + 'static {}

impl<E, T: Stream<Item = Result<String, E>> + Sink<String, Error = E> + Unpin + Send + 'static> FrameTransport<E>
    for T
{
}

/// `None` when the connection has closed.
async fn send(connection: &mut (impl Sink<String> + Unpin), frame: &(impl Serialize + Sync)) -> Option<()> {
    connection.send(serde_json::to_string(frame).ok()?).await.ok()
}

/// `None` when the connection has closed, or carries something that is not a frame.
fn decode<T: serde::de::DeserializeOwned>(received: Option<Result<String, impl Sized>>) -> Option<T> {
    serde_json::from_str(&received?.ok()?).ok()
}

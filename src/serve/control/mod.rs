//! The control socket: a [`Client`](crate::protocol::Client) in another process, over a Unix socket or a WebSocket.
//!
//! Each frame is JSON. On the Unix socket it is a line, and the client's first is the token that the state folder keeps.

mod dial;
mod lasting;
mod listen;
mod remote;

pub use dial::dial;
use futures_util::{Sink, SinkExt, Stream};
pub use lasting::{Attachment, Destination};
pub use listen::Listener;
pub use remote::routes;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio_util::codec::{Framed, LinesCodec};

use crate::{journal::StateFolder, protocol::*};

/// Room for the largest blob in Base64.
const LONGEST_FRAME: usize = 512 << 20;
const LONGEST_GREETING: usize = 1024;

/// Where the socket is and what opens it.
#[derive(Serialize, Deserialize)]
struct Address {
    socket: std::path::PathBuf,
    token: String,
    /// A copy of a state folder has the original's address, and this tells them apart.
    #[serde(default)]
    folder: Option<std::path::PathBuf>,
}

impl Address {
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
    let address = Address::read(folder).ok()?;
    if address.is_for(folder) || std::os::unix::net::UnixStream::connect(&address.socket).is_err() {
        return None;
    }
    address.folder
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Up {
    Request(u64, Box<Request>),
    /// The client no longer waits for this answer.
    Withdraw(u64),
    /// The client gives up the right to send commands, for as long as the line lasts.
    ReadOnly,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Down {
    Welcome { read_only: bool },
    Answer(u64, Result<Answer, Refusal>),
    Signal(Signal),
}

/// Carries frames both ways.
trait Line<E>: Stream<Item = Result<String, E>> + Sink<String, Error = E> + Unpin + Send + 'static {}

impl<E, T: Stream<Item = Result<String, E>> + Sink<String, Error = E> + Unpin + Send + 'static> Line<E> for T {}

/// `None` when the line has closed.
async fn send(line: &mut (impl Sink<String> + Unpin), frame: &(impl Serialize + Sync)) -> Option<()> {
    line.send(serde_json::to_string(frame).ok()?).await.ok()
}

/// `None` when the line has closed, or carries something that is not a frame.
fn decode<T: serde::de::DeserializeOwned>(received: Option<Result<String, impl Sized>>) -> Option<T> {
    serde_json::from_str(&received?.ok()?).ok()
}

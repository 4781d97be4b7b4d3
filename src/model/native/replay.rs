//! Serves a repaired stream to genai, which parses only what it has fetched itself.

use std::{convert::Infallible, io};

use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio_util::task::AbortOnDropHandle;

pub struct StreamReplay {
    /// Gets the stream as its answer to one request, whatever the URL.
    pub client: reqwest::Client,
    _server: AbortOnDropHandle<()>,
    _folder: TempDir,
}

impl StreamReplay {
    pub fn start(stream: String) -> io::Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().permissions(private).tempdir()?;
        let socket = folder.path().join("socket");
        let listener = UnixListener::bind(&socket)?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).unix_socket(socket).build();
        let answer = service_fn(move |request: Request<Incoming>| {
            let stream = stream.clone();
            async move {
                // Closing with the request unread would reset the connection.
                let _ = axum::body::to_bytes(axum::body::Body::new(request.into_body()), usize::MAX).await;
                Ok::<_, Infallible>(Response::new(stream))
            }
        });
        let server = tokio::spawn(async move {
            if let Ok((connection, _)) = listener.accept().await {
                let _ = http1::Builder::new().serve_connection(TokioIo::new(connection), answer).await;
            }
        });
        Ok(Self { client: client.map_err(io::Error::other)?, _server: AbortOnDropHandle::new(server), _folder: folder })
    }
}

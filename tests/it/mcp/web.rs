//! Serves a [`RemotePeer`] on loopback, over streamable HTTP at `/mcp` (`/json` without streams), HTTP+SSE at `/old` and WebSocket at `/ws`.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
};

use axum::{
    Json, Router,
    extract::{Path, Request, State, WebSocketUpgrade, ws::Message},
    http::{HeaderMap, StatusCode},
    middleware::{self, Next},
    response::{IntoResponse, Response, Sse, sse::Event},
    routing::{get, post},
};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_util::sync::CancellationToken;

use super::peer::{Exchange, Peer};

type Guard = Box<dyn Fn(&Request) -> Option<Response> + Send>;

#[derive(Clone, Default)]
pub struct Web {
    pub origin: String,
    peer: Arc<Mutex<Peer>>,
    sessions: Arc<Mutex<HashMap<usize, Option<mpsc::UnboundedSender<String>>>>>,
    life: Arc<Mutex<CancellationToken>>,
    guard: Arc<Mutex<Option<Guard>>>,
}

impl Web {
    pub async fn serve(peer: Peer) -> Self {
        Self::serve_with(peer, Router::new()).await
    }

    pub async fn serve_with(peer: Peer, unguarded: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let web = Self { origin, peer: Arc::new(Mutex::new(peer)), ..Self::default() };
        let routes = Router::new()
            .route("/mcp", post(streamable))
            .route("/json", post(streamable))
            .route("/old", get(events))
            .route("/old/{session}", post(message))
            .route("/ws", get(socket))
            .layer(middleware::from_fn_with_state(web.clone(), guard));
        tokio::spawn(axum::serve(listener, routes.with_state(web.clone()).merge(unguarded)).into_future());
        web
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin.replace("http", if path.starts_with("/ws") { "ws" } else { "http" }))
    }

    pub fn peer(&self) -> MutexGuard<'_, Peer> {
        self.peer.lock().unwrap()
    }

    /// A request for which `guard` has a response goes no further.
    pub fn guard(&self, guard: impl Fn(&Request) -> Option<Response> + Send + 'static) {
        *self.guard.lock().unwrap() = Some(Box::new(guard));
    }

    /// Cuts every stream and forgets every session.
    pub fn restart(&self) {
        std::mem::take(&mut *self.life.lock().unwrap()).cancel();
        self.sessions.lock().unwrap().clear();
    }

    fn new_session(&self, out: Option<mpsc::UnboundedSender<String>>) -> usize {
        self.peer().sessions += 1;
        let session = self.peer().sessions;
        self.sessions.lock().unwrap().insert(session, out);
        session
    }

    fn handle(&self, session: usize, out: mpsc::UnboundedSender<String>, message: Value) {
        tokio::spawn(Exchange { peer: self.peer.clone(), session, out }.handle(message));
    }

    fn until_restart(&self, mut said: mpsc::UnboundedReceiver<String>) -> impl Stream<Item = String> + use<> {
        stream::poll_fn(move |context| said.poll_recv(context))
            .take_until(self.life.lock().unwrap().clone().cancelled_owned())
    }
}

fn as_event(text: String) -> Result<Event, Infallible> {
    Ok(Event::default().data(text))
}

async fn guard(State(web): State<Web>, request: Request, next: Next) -> Response {
    let refusal = web.guard.lock().unwrap().as_ref().and_then(|guard| guard(&request));
    match refusal {
        Some(refusal) => refusal,
        None => next.run(request).await,
    }
}

async fn streamable(
    State(web): State<Web>,
    uri: axum::http::Uri,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let named = headers.get("mcp-session-id").map(|id| id.to_str().unwrap().parse().unwrap());
    let session = match named.filter(|session| web.sessions.lock().unwrap().contains_key(session)) {
        Some(session) => session,
        None if web.peer().stateless => 0,
        None if message["method"] == "initialize" => web.new_session(None),
        None => {
            let error =
                json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No valid session ID"}});
            return (StatusCode::BAD_REQUEST, Json(error)).into_response();
        }
    };
    let is_request = !message["id"].is_null() && !message["method"].is_null();
    let (out, mut said) = mpsc::unbounded_channel();
    web.handle(session, out, message);
    match is_request {
        true if uri.path() == "/json" => {
            let headers = [("mcp-session-id", session.to_string()), ("content-type", "application/json".into())];
            (headers, said.recv().await.unwrap_or_default()).into_response()
        }
        true => {
            ([("mcp-session-id", session.to_string())], Sse::new(web.until_restart(said).map(as_event))).into_response()
        }
        false => StatusCode::ACCEPTED.into_response(),
    }
}

async fn events(State(web): State<Web>) -> Response {
    let (out, said) = mpsc::unbounded_channel();
    let address = Event::default().event("endpoint").data(format!("/old/{}", web.new_session(Some(out))));
    Sse::new(stream::iter([Ok(address)]).chain(web.until_restart(said).map(as_event))).into_response()
}

async fn message(State(web): State<Web>, Path(session): Path<usize>, Json(message): Json<Value>) -> StatusCode {
    let Some(Some(out)) = web.sessions.lock().unwrap().get(&session).cloned() else { return StatusCode::NOT_FOUND };
    web.handle(session, out, message);
    StatusCode::ACCEPTED
}

async fn socket(State(web): State<Web>, upgrade: WebSocketUpgrade) -> Response {
    upgrade.protocols(["mcp"]).on_upgrade(async move |socket| {
        let ((sink, mut frames), (out, said)) = (socket.split(), mpsc::unbounded_channel());
        let session = web.new_session(None);
        let reading = async {
            while let Some(Ok(Message::Text(text))) = frames.next().await {
                web.handle(session, out.clone(), serde_json::from_str(&text).unwrap());
            }
            web.peer().heard.push(json!({"method": "closed", "params": session}));
        };
        tokio::select! {
            () = reading => {}
            _ = web.until_restart(said).map(|text| Ok(Message::text(text))).forward(sink) => {}
        }
    })
}

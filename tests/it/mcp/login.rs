use std::{
    collections::HashMap,
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{
    Form, Json, Router,
    extract::Query,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
    routing::{get, post},
};

use super::{peer::Peer, *};

type Fields = HashMap<String, String>;

/// A server that takes only the newest token, and whose clients must give their secret to get one.
pub async fn protected() -> (Web, Arc<AtomicUsize>) {
    let newest = Arc::new(AtomicUsize::new(0));
    let (issued, wanted) = (newest.clone(), newest.clone());
    let metadata = async |headers: HeaderMap| {
        let origin = format!("http://{}", headers["host"].to_str().unwrap());
        Json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["client_secret_post"],
        }))
    };
    let register = async |Json(client): Json<Value>| {
        Json(json!({"client_id": "id", "client_secret": "registered-secret", "redirect_uris": client["redirect_uris"]}))
    };
    let authorize = async |Query(query): Query<Fields>| {
        Redirect::to(&format!("{}?code=c&state={}", query["redirect_uri"], query["state"]))
    };
    let token = async move |Form(form): Form<Fields>| {
        assert_eq!(form["client_secret"], "registered-secret");
        let token = format!("access-token-{}", issued.fetch_add(1, SeqCst) + 1);
        Json(
            json!({"access_token": token, "token_type": "Bearer", "refresh_token": "refresh-token", "expires_in": 3600}),
        )
    };
    let routes = Router::new()
        .route("/.well-known/oauth-authorization-server", get(metadata))
        .route("/register", post(register))
        .route("/authorize", get(authorize))
        .route("/token", post(token));
    let web = Web::serve_with(Peer::default(), routes).await;
    web.guard(move |request| {
        let right = format!("Bearer access-token-{}", wanted.load(SeqCst));
        let refusal = (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response();
        (!request.uri().path().contains(".well-known")
            && request.headers().get("authorization").is_none_or(|given| *given != right))
        .then_some(refusal)
    });
    (web, newest)
}

#[tokio::test]
async fn a_login_is_kept_privately_and_refreshed_by_a_later_process() {
    for path in ["/mcp", "/old", "/ws"] {
        let ((web, newest), folder, secrets) = (protected().await, tempfile::tempdir().unwrap(), Secrets::default());
        let logins = folder.path().join("logins");
        let start = || {
            let config = ServerConfig { url: web.url(path), ..ServerConfig::default() };
            let host = McpHost::new(&[("s".to_owned(), config)].into(), secrets.clone());
            host.set_login_folder(logins.clone());
            host
        };
        let engine = start();
        assert!(engine.tools("s").await.unwrap_err().ends_with("it needs a login; run `flightdeck mcp login s`"));
        assert_eq!(engine.status()[0].state, ServerState::NeedsLogin);

        let login = start().login("s").await.unwrap();
        let browser = tokio::spawn(reqwest::get(login.address().to_owned()));
        login.finish(std::future::pending()).await.unwrap();
        assert!(browser.await.unwrap().unwrap().text().await.unwrap().starts_with("Logged in"));
        let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o077;
        assert!(
            logins
                .read_dir()
                .unwrap()
                .map(|file| file.unwrap().path())
                .chain([logins.clone()])
                .all(|path| mode(path) == 0)
        );
        assert_eq!(call(&engine, "count", json!({})).await.unwrap(), "1");

        newest.fetch_add(1, SeqCst);
        assert_eq!(call(&start(), "count", json!({})).await.unwrap(), "2");
        assert!(
            ["access-token-3", "refresh-token", "registered-secret"].iter().all(|it| secrets.found_in(it.as_bytes()))
        );
    }
}

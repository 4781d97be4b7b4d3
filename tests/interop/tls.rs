//! Our clients over TLS, with a certificate that OpenSSL makes: `attach`, models, and MCP servers.

#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../it/mcp/peer.rs"]
mod peer;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../it/mcp/web.rs"]
mod web;

use std::{process::Command, sync::Arc};

use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};

use crate::{pty, support::*};

/// Writes `cert.pem` and `key.pem`, for 127.0.0.1.
pub fn certify(project: &Project) {
    let request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 \
                   -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem";
    let made = Command::new("openssl").current_dir(&project.dir).args(request.split_whitespace()).output().unwrap();
    assert!(made.status.success(), "{made:?}");
}

pub fn trust(project: &mut Project) {
    project.env.push(("SSL_CERT_FILE".into(), project.path("cert.pem")));
}

/// Does TLS in front of a plain server, and gives its own address.
async fn front(project: &Project, behind: String) -> String {
    let chain = vec![CertificateDer::from_pem_file(project.path("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(project.path("key.pem")).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));
    let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = port.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        loop {
            let (handshake, behind) = (tls.accept(port.accept().await.unwrap().0), behind.clone());
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(behind).await?).await
            });
        }
    });
    address
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_over_https_or_wss_is_reached_only_if_its_certificate_is_trusted() {
    for (scheme, path) in [("https", "mcp"), ("https", "old"), ("wss", "ws")] {
        let (mut project, web) = (Project::new(""), web::Web::serve(peer::Peer::default()).await);
        certify(&project);
        let address = front(&project, web.origin.replace("http://", "")).await;
        project.configure(&format!(
            "mcp_servers: {{ s: {{ url: '{scheme}://{address}/{path}' }} }}\nagents: {{ lead: {{ mcp_servers: [s] }} }}"
        ));
        let run = ["run", "--on-ask", "allow", &script([call("s__write", json!({}))])];
        project.exits(1, &run).says("certificate");
        assert!(web.peer().heard.is_empty());
        trust(&mut project);
        assert_eq!(project.ok(&run).stdout, "write\n");
    }
}

#[test]
fn a_console_attaches_over_https_only_if_the_certificate_is_trusted() {
    let mut project = Project::new(&format!("{TEAM}serve: {{ tls: {{ certificate: cert.pem, key: key.pem }} }}"));
    project.env.push(("FLIGHTDECK_OPERATOR_TOKEN".into(), "operators-token-0123456789".into()));
    certify(&project);
    project.exits(3, &["run", "--agent", "worker", &script([project.append("a")])]);
    let mut engine = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    let url = engine.url();
    project.exits(1, &["attach", &url]).says("certificate");
    trust(&mut project);
    let mut console = pty::Pty::spawn(&project.command(&["attach", &url]), (100, 30));
    console.sees("attached").press("a").sees("y approve").press("y").sees("t1 completed");
    assert_eq!(project.lines(), ["a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_whose_certificate_is_not_trusted_fails_at_once_with_a_hint() {
    let mut project = Project::new("");
    certify(&project);
    let behind = url::Url::parse(&project.model.url).unwrap();
    let address = front(&project, behind.authority().into()).await;
    let model = format!("{{ provider: openai-compatible, name: x, base_url: 'https://{address}{}' }}", behind.path());
    project.write("flightdeck.yaml", &format!("models: {{ default: {model} }}\nagents: {{ lead: {{}} }}"));
    let run = ["run", &script([json!("hello")])];
    project.exits(1, &run).says("SSL_CERT_FILE names the certificates to trust");
    trust(&mut project);
    assert_eq!(project.ok(&run).stdout, "hello\n");
}

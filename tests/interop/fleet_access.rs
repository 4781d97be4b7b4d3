//! Logins and TLS towards a real NATS server.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::support::*;

fn project(url: &str, access: &str) -> Project {
    Project::new(&format!("{TEAM}fleet: {{ url: '{url}', agents: [worker], {access} }}"))
}

fn works(project: &Project) {
    let _worker = project.worker("a");
    project.ok(&["run", "hello", "--agent", "worker"]).says("runs on a");
}

#[test]
fn a_token_or_a_password_lets_engine_and_worker_in() {
    for (flags, access) in [
        (&["--auth", "the-right-one"][..], "token: '${NATS_SECRET}'"),
        (&["--user", "deck", "--pass", "the-right-one"], "user: deck, password: '${NATS_SECRET}'"),
    ] {
        let nats = Nats::start(flags);
        let mut project = project(&nats.url, access);
        project.env.push(("NATS_SECRET".into(), "the-wrong-one".into()));
        project.exits(2, &["worker"]).says("check the login under `fleet`");
        project.exits(1, &["check"]).says("FAULT fleet: cannot connect");
        project.env.push(("NATS_SECRET".into(), "the-right-one".into()));
        works(&project);
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let claims = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats});
    let signed =
        [json!({"typ": "JWT", "alg": "ed25519-nkey"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_lets_them_in_and_no_agent_reads_its_key() {
    let (operator, system, account, user) =
        (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_account(), KeyPair::new_user());
    let limits =
        json!({"subs": -1, "data": -1, "payload": -1, "conn": -1, "imports": -1, "exports": -1, "wildcards": true});
    let mut with_jetstream = limits.clone();
    ["mem_storage", "disk_storage", "streams", "consumer"].iter().for_each(|key| with_jetstream[key] = json!(-1));
    let of_account = |key, limits| jwt(&operator, key, json!({"type": "account", "version": 2, "limits": limits}));
    let settings = json!({
        "operator": jwt(&operator, &operator, json!({"type": "operator", "version": 2})),
        "system_account": system.public_key(),
        "resolver": "MEMORY",
        "resolver_preload": {system.public_key(): of_account(&system, limits), account.public_key(): of_account(&account, with_jetstream)},
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{settings:#}\n")).unwrap();
    let nats = Nats::start(&["-c", file.path().to_str().unwrap()]);

    let project = project(&nats.url, "credentials_file: deck.creds");
    let token = jwt(&account, &user, json!({"type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1}));
    let block = |name: &str, text: &str| format!("-----BEGIN {name}-----\r\n{text}\r\n------END {name}------\r\n\r\n");
    let seed = user.seed().unwrap();
    project
        .write("deck.creds", &format!("\u{feff}{}{}", block("NATS USER JWT", &token), block("USER NKEY SEED", &seed)));
    let _worker = project.worker("a");
    let ran = project.ok(&[
        "run",
        &script([call("workspace__read_file", json!({"path": "deck.creds"}))]),
        "--agent",
        "worker",
    ]);
    assert!(ran.stdout.contains("BEGIN USER NKEY SEED") && !ran.stdout.contains(&seed), "{}", ran.stdout);
}

#[test]
fn tls_is_verified_both_ways() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let issue = |name: &str, more: &[&str]| {
        let mut openssl = std::process::Command::new("openssl");
        openssl.args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", &format!("/CN={name}")]);
        openssl.args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.pem")]).args(more);
        assert!(openssl.current_dir(&folder).output().unwrap().status.success());
    };
    let leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    ["ca", "stranger"].iter().for_each(|name| issue(name, &[]));
    ["server", "client"].iter().for_each(|name| issue(name, &Vec::from_iter(leaf.split(' '))));
    let [certificate, key, ca] = ["server.pem", "server.key", "ca.pem"].map(path);
    let nats = Nats::start(&["--tlsverify", "--tlscert", &certificate, "--tlskey", &key, "--tlscacert", &ca]);

    let client = format!("cert_file: {}, key_file: {}", path("client.pem"), path("client.key"));
    works(&project(&nats.url, &format!("ca_file: {ca}, {client}")));
    for access in [format!("ca_file: {}, {client}", path("stranger.pem")), format!("ca_file: {ca}")] {
        project(&nats.url, &access).exits(1, &["check"]).says("FAULT fleet: cannot connect");
    }
    // Where TLS is called for, a server without it gets no word.
    let plain = Nats::start(&[]);
    project(&plain.url, &format!("ca_file: {ca}")).exits(1, &["check"]).says("with TLS");
}

#[test]
fn an_account_that_requires_max_bytes_or_has_no_memory_store_is_enough() {
    for limits in
        ["max_bytes_required: true", "max_mem: 0, max_file: 1G", "max_mem: 0, max_file: 20M, max_bytes_required: true"]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        let account = format!("jetstream: {{ {limits} }}, users: [{{ user: deck, password: the-right-one }}]");
        std::fs::write(&file, format!("accounts: {{ A: {{ {account} }} }}\n")).unwrap();
        let nats = Nats::start(&["-c", file.path().to_str().unwrap()]);
        let project = project(&nats.url, "user: deck, password: the-right-one");
        works(&project);
        // A message this large goes through the object store.
        project.write("prompt", &"x".repeat(1_500_000));
        project.configure(&format!(
            "{TEAM}fleet: {{ url: '{}', agents: [worker], user: deck, password: the-right-one }}\n\
             models: {{ default: {{ provider: openai-compatible, name: m, base_url: '$MODEL', context_window: 2000000 }} }}",
            nats.url
        ));
        let _worker = project.worker("b");
        let mut run = project.command(&["run", "-", "--agent", "worker"]);
        run.stdin(std::fs::File::open(project.path("prompt")).unwrap());
        project.spawn_command(run).exits(0).says("runs on b");
    }
}

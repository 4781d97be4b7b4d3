//! The listener's terms and its guard. A path that nothing serves answers 404 only to a request that is let in.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use super::*;

async fn status(url: &str, token: &str, headers: &[(&str, &str)]) -> u16 {
    let request = http().get(format!("{url}/nothing")).bearer_auth(token);
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn a_token_is_made_kept_for_its_owner_and_needed_even_on_loopback() {
    let project = Project::new(TEAM);
    let (running, url) = serve(&project, &[]);
    let file = project.state.join("token");
    let token = std::fs::read_to_string(&file).unwrap().trim().to_owned();
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let bare = http().get(format!("{url}/nothing")).send().await.unwrap();
    assert_eq!((bare.status().as_u16(), bare.headers()["www-authenticate"].to_str().unwrap()), (401, "Bearer"));
    assert_eq!([status(&url, "wrong", &[]).await, status(&url, &token, &[]).await], [401, 404]);

    assert_eq!(project.ok(&["run", &script([json!(token)])]).stdout.trim(), "[flightdeck:redacted]");
    signal(&running, Signal::TERM);
    let ran = running.exits(143);
    assert!(!ran.says(file.to_str().unwrap()).stderr.contains(&token));
    let (_running, url) = serve(&project, &[]);
    assert_eq!(status(&url, &token, &[]).await, 404);
}

#[tokio::test]
async fn web_pages_are_kept_out_by_host_and_origin_also_without_tokens() {
    let project =
        project(&format!("{TEAM}serve: {{ public_url: 'https://agents.example.com/', allowed_hosts: [Inner] }}"));
    let (_running, url) = serve(&project, &["--no-auth"]);
    for (header, value, expected) in [
        ("host", "localhost:1", 404),
        ("host", "agents.example.com", 404),
        ("host", "inner:80", 404),
        ("host", "rebound.example.net", 403),
        ("host", "localhost.example.net", 403),
        ("origin", &url, 404),
        ("origin", "https://agents.example.com", 404),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
    ] {
        assert_eq!(status(&url, "any", &[(header, value)]).await, expected, "{header}: {value}");
    }
}

#[tokio::test]
async fn a_large_body_is_refused_whether_or_not_it_states_its_length() {
    let project = project(&format!("{TEAM}serve: {{ limits: {{ max_body_bytes: 100 }} }}"));
    let (_running, url) = serve(&project, &[]);
    let pieces = futures_util::stream::iter([60, 60].map(|bytes| Ok::<_, std::io::Error>("x".repeat(bytes))));
    let bodies =
        [("x".repeat(100).into(), 404), ("x".repeat(101).into(), 413), (reqwest::Body::wrap_stream(pieces), 413)];
    for (body, expected) in bodies {
        let response = http().post(format!("{url}/nothing")).bearer_auth(TOKEN).body(body).send().await.unwrap();
        assert_eq!(response.status(), expected);
    }
}

#[tokio::test]
async fn strangers_who_pass_the_rate_do_not_use_up_a_callers() {
    let project = project(&format!("{TEAM}serve: {{ limits: {{ requests_per_second: 1 }} }}"));
    let (_running, url) = serve(&project, &[]);
    let statuses = futures_util::future::join_all((0..20).map(|_| status(&url, "wrong", &[]))).await;
    assert!(statuses.contains(&429), "{statuses:?}");
    assert_eq!(status(&url, TOKEN, &[]).await, 404);
}

#[test]
fn unsafe_terms_are_refused_before_anything_is_bound() {
    // An address that is reserved for documentation, and so is no machine's own.
    let (mut project, outside) = (project(TEAM), ["serve", "--listen", "192.0.2.1:0"]);
    project.exits(2, &outside).says("--plain-http");
    project.exits(2, &[&outside[..], &["--no-auth", "--plain-http"]].concat()).says("loopback only");
    project.env.push(("FLIGHTDECK_TOKEN".into(), "short".into()));
    project.exits(2, &[&outside[..], &["--plain-http"]].concat()).says("too easy to guess");

    let inside = ["serve", "--listen", "0"];
    project.env.push(("FLIGHTDECK_TOKEN".into(), OPERATOR.into()));
    project.exits(2, &inside).says("the same token");
    project.configure(&format!("{TEAM}serve: {{ tokens: {{ partner: {{ token_env: PARTNER }} }} }}"));
    project.exits(2, &inside).says("PARTNER is not set");
    project.configure(&format!("{TEAM}serve: {{ tls: {{ certificate: none.pem, key: none.pem }} }}"));
    project.exits(2, &inside).says("serve.tls.certificate");
    project.configure(&format!("{TEAM}serve: {{ tokens: {{ lead: {{ token_env: A, agents: [worker] }} }} }}"));
    project.exits(2, &inside).says("is the name of an agent").says("`worker` is not exposed");
}

#[test]
fn an_agent_that_reads_the_tls_key_gets_none_of_it() {
    let project = project(&format!("{TEAM}serve: {{ tls: {{ certificate: tls.txt, key: tls.txt }} }}"));
    project.write("tls.txt", "-----BEGIN A TEST-----\nbm90IGEgcmVhbCBrZXk=\n-----END A TEST-----\n");
    let read = script([call("workspace__read_file", json!({"path": "tls.txt"}))]);
    assert!(!project.ok(&["run", "--agent", "worker", &read]).says("[flightdeck:redacted]").stdout.contains("bm90"));
}

#[test]
fn sigterm_closes_the_port_and_lets_the_work_in_flight_finish() {
    let project = project(&format!(
        "{TEAM}policy: [{{ tool: '*', action: allow }}]\nserve: {{ limits: {{ drain_seconds: 100 }} }}"
    ));
    let (running, url) = serve(&project, &[]);
    project.exits(1, &["serve", "--listen", "0"]).says("already running");
    let held =
        call("test__append_and_wait", json!({"path": project.path("log"), "line": "a", "until": project.path("go")}));
    let run = project.spawn(&["run", "--agent", "worker", &script([held, project.append("b")])]);
    wait_until("the first write", || project.lines() == ["a"]);
    run.kill();
    signal(&running, Signal::TERM);
    wait_until("the port to close", || std::net::TcpStream::connect(url.trim_start_matches("http://")).is_err());
    project.write("go", "");
    running.exits(143);
    assert_eq!(
        (project.lines(), project.task("t1")["state"].clone()),
        (vec!["a".into(), "b".into()], json!("completed"))
    );
}

/// Opens connections, each with one answered request, until the listener closes one.
fn connections_taken(url: &str) -> Vec<std::net::TcpStream> {
    use std::io::{Read, Write};
    let open = || {
        let mut connection = std::net::TcpStream::connect(url.trim_start_matches("http://")).unwrap();
        connection.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").ok()?;
        connection.read_exact(&mut [0]).ok().map(|()| connection)
    };
    std::iter::from_fn(open).take(200).collect()
}

#[test]
fn connections_past_the_limit_are_closed_until_there_is_room() {
    let project = project(&format!("{TEAM}serve: {{ limits: {{ max_connections: 3 }} }}"));
    let (_running, url) = serve(&project, &[]);
    let mut open = connections_taken(&url);
    assert_eq!(open.len(), 3);
    open.pop();
    wait_until("room for one more", || !connections_taken(&url).is_empty());
}

#[test]
fn connections_leave_the_engine_the_open_files_that_it_needs() {
    for (limit, connections) in [("-n", 64), ("-Sn", 100)] {
        let project = project(&format!("{TEAM}serve: {{ limits: {{ max_connections: 100 }} }}"));
        let mut command = std::process::Command::new("sh");
        let line = format!("ulimit {limit} 128; exec \"$0\" --state-dir \"$1\" serve --listen 0");
        command.args(["-c", &line, BINARY]).arg(&project.state).current_dir(&project.dir).envs(project.variables());
        let mut running = project.spawn_command(command);
        let open = connections_taken(&running.url());
        assert_eq!(open.len(), connections);
        project.ok(&["run", "--agent", "worker", "--on-ask", "allow", &script([project.append("a")])]);
        assert_eq!(project.lines(), ["a"]);
    }
}

#[test]
fn a_burst_of_connections_fits_in_the_backlog() {
    let project = project(&format!("{TEAM}serve: {{ limits: {{ max_connections: 500 }} }}"));
    let (running, url) = serve(&project, &[]);
    let address = url.trim_start_matches("http://").parse().unwrap();
    let system_limit = std::fs::read_to_string("/proc/sys/net/core/somaxconn");
    let burst = system_limit.map_or(100, |limit| limit.trim().parse().unwrap()).min(500);
    // A stopped process accepts nothing, so each connection stays in the backlog, even after it is closed.
    signal(&running, Signal::STOP);
    let connect = || std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(10));
    assert_eq!((0..burst).take_while(|_| connect().is_ok()).count(), burst);
}

//! Half an emoji and long numbers, from callers and remote agents.

use super::{caller::*, remote::with_partner, stand_in::*};
use crate::{
    serve::{project, serve},
    support::*,
};

const PARTS: &str = r#"[{"text": "Notes \ud83d"}, {"data": {"n": 12345678901234567890123}}]"#;
const READ: &str = "Notes \u{fffd}\n\n{\"n\":\"12345678901234567890123\"}";

#[test]
fn from_a_caller() {
    let project = project("agents: { lead: {} }");
    let (_server, url) = serve(&project, &[]);
    let caller = Caller::new(&url);
    let body = format!(r#"{{"message": {{"messageId": "m", "role": "ROLE_USER", "parts": {PARTS}}}}}"#);
    assert_eq!(caller.raw("POST", &format!("{}/message:send", caller.url), Some(body)).0, 200);
    assert_eq!(project.model.last_asked_by("lead").messages("user"), [READ]);
}

#[test]
fn from_a_remote_agent() {
    let agent = StandIn::agent(|_, _| {
        let message = format!(r#"{{"messageId": "m", "role": "ROLE_AGENT", "parts": {PARTS}}}"#);
        Reply::Text(200, format!(r#"{{"jsonrpc": "2.0", "id": 1, "result": {{"message": {message}}}}}"#), 0)
    });
    let project = with_partner(&agent.url, "");
    assert_eq!(
        project.ok(&["run", "work", "--agent", "partner", "--on-ask", "allow", "--json"]).json()["result"],
        READ
    );
}

#[tokio::test]
async fn from_a_caller_of_the_gateway() {
    let project = project(&format!("{}policy: [{{ tool: '*', action: allow }}]", super::serving::CLUSTER));
    let (_server, url) = serve(&project, &[]);
    let append = async |more: &str| {
        let arguments = format!(r#"{{"path": {:?}, {more}}}"#, project.path("log"));
        let params = format!(r#"{{"name": "test__append", "arguments": {arguments}}}"#);
        let request = crate::serve::http().post(format!("{url}/mcp")).bearer_auth(crate::serve::TOKEN);
        let request = request.header("content-type", "application/json");
        let request = request.header("accept", "application/json, text/event-stream");
        let body = format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}"#);
        request.body(body).send().await.unwrap().text().await.unwrap()
    };
    append(r#""line": "Notes \ud83d""#).await;
    assert!(append(r#""line": "x", "n": 12345678901234567890123"#).await.contains("too many digits"));
    assert_eq!(project.lines(), ["Notes \u{fffd}"]);
}

#[test]
fn from_a_model() {
    let project = Project::new(&format!("{}policy: [{{ tool: '*', action: allow }}]", super::serving::CLUSTER));
    let append = |more: &str| call("test__append", format!(r#"{{"path": {:?}, {more}}}"#, project.path("log")).into());
    let steps = [append(r#""line": "Notes \ud83d""#), append(r#""line": "x", "n": 12345678901234567890123"#)];
    project.ok(&["run", &script(steps)]).says("12345678901234567890123 has too many digits");
    assert_eq!(project.lines(), ["Notes \u{fffd}"]);
}

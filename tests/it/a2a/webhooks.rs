//! Push notifications, to webhooks on loopback.

use serde_json::json;

use super::{
    caller::*,
    serving::{CLUSTER, held},
    stand_in::*,
};
use crate::{
    serve::{project, serve},
    support::*,
};

#[test]
fn a_webhook_at_a_private_address_is_refused_unless_allowed() {
    let (project, hook) = (project(CLUSTER), StandIn::start(|_, _| Reply::Status(200)));
    let (_server, base) = serve(&project, &[]);
    for url in [hook.url.clone(), hook.url.replace("127.0.0.1", "localhost")] {
        let configuration = json!({"taskPushNotificationConfig": {"url": url}});
        let error = Caller::new(&base)
            .rpc("SendMessage", json!({"message": message("m", "hi"), "configuration": configuration}));
        assert!(error["message"].as_str().unwrap().contains("private address"), "{error}");
    }
    assert!(hook.heard().is_empty() && project.list("tasks").is_empty());
}

#[test]
fn webhooks_outlive_a_crash_and_their_credentials_stay_out_of_the_journal() {
    let project = project(&format!("{CLUSTER}serve: {{ a2a: {{ allow_private: true }} }}"));
    let hook = StandIn::start(|_, earlier| Reply::Status(if earlier == 0 { 503 } else { 200 }));
    let (server, base) = serve(&project, &[]);
    let caller = Caller::new(&base);
    caller.start(message("m", &script([held(&project, "late")])));
    let task = caller.id_of("t1");
    let login = json!({"scheme": "Bearer", "credentials": "hook-credential"});
    for id in ["kept", "dropped"] {
        let config = json!({"id": id, "url": format!("{}/{id}", hook.url), "authentication": login});
        assert_eq!(caller.rest("POST", &format!("/tasks/{task}/pushNotificationConfigs"), Some(config)).1["id"], id);
    }
    caller.rest("DELETE", &format!("/tasks/{task}/pushNotificationConfigs/dropped"), None);
    let old = json!({"url": format!("{}/old", hook.url), "token": "mine"});
    caller.rpc("tasks/pushNotificationConfig/set", json!({"taskId": task, "pushNotificationConfig": old}));
    server.kill();

    let (_server, _) = serve(&project, &[]);
    project.write("go", "");
    let end = |path: &str| {
        hook.heard()
            .into_iter()
            .find(|heard| heard.path == path && heard.body.to_string().to_lowercase().contains("completed\""))
    };
    assert_eq!(wait_for("the 1.0 push", || end("/kept")).headers["authorization"], "Bearer hook-credential");
    let old = wait_for("the 0.3 push", || end("/old"));
    assert_eq!((state(&old.body), old.headers["x-a2a-notification-token"].to_str().unwrap()), ("completed", "mine"));
    wait_until("the file to go", || !project.state.join("webhooks/t1").exists());
    assert!(end("/dropped").is_none() && !project.ok(&["events", "--json"]).stdout.contains("hook-credential"));
}

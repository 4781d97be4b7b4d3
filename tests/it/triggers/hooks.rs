use super::*;

/// The example in GitHub's page "Validating webhook deliveries".
const SECRET: &str = "It's a Secret to Everybody";
const BODY: &str = "Hello, World!";
const SIGNATURE: &str = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

#[test]
fn a_caller_starts_one_run_for_each_delivery_and_its_body_is_data() {
    let mut project = project(
        "agents: { lead: {}, a: { on: [{ webhook: deploys, prompt: Check it. }] }, \
         typed: { on: [{ webhook: typed }], input_schema: { type: object, required: [id] } } }\n\
         serve: { tokens: { narrow: { token_env: NARROW, agents: [lead] } } }",
    );
    project.env.push(("NARROW".into(), "narrow-token-0123456789".into()));
    let post = |url: &str, hook: &str, token: &str, id: &str, body: Vec<u8>| {
        send(http().post(format!("{url}/hooks/{hook}")).bearer_auth(token).header("idempotency-key", id).body(body))
    };
    let body = "{{ 7 * 7 }} ${HOME} $(id)";
    let (running, url) = serve(&project, &[]);
    for (hook, token, body, status) in [
        ("deploys", "wrong", body.into(), 401),
        ("nothing", "wrong", body.into(), 401),
        ("deploys", "narrow-token-0123456789", body.into(), 403),
        ("nothing", TOKEN, body.into(), 404),
        ("deploys", TOKEN, vec![0xff], 400),
        ("deploys", TOKEN, vec![b'x'; (1 << 20) + 1], 413),
        ("typed", TOKEN, "{}".into(), 400),
    ] {
        assert_eq!(post(&url, hook, token, "1", body).0, status, "{hook} {token}");
    }
    assert_eq!(send(http().get(format!("{url}/hooks/deploys")).bearer_auth(TOKEN)).0, 405);
    assert!(project.list("tasks").is_empty());

    let run_of = |url: &str, id: &str| {
        let (status, answer) = post(url, "deploys", TOKEN, id, body.into());
        assert_eq!(status, 202, "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()["run"].as_str().unwrap().to_owned()
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(run_of(&url, "1"), "t1"));
        }
    });
    project.await_task("t1", "state", "completed");
    let task = project.model.last_asked_by("a").messages("user").remove(0);
    assert!(task.starts_with("Check it.\n") && task.contains("data from outside") && task.contains(body), "{task}");
    assert_eq!(events(&project, "task-created")[0]["trigger"], "webhook:deploys");
    assert_eq!(events(&project, "webhook-received")[0]["sender"], "caller");
    running.kill();
    let (_running, url) = serve(&project, &[]);
    assert_eq!([run_of(&url, "1"), run_of(&url, "2")], ["t1", "t2"]);
}

#[test]
fn githubs_signature_is_checked_even_without_tokens() {
    let mut project = project("agents: { a: { on: [{ webhook: repo, github_secret_env: SIGNING }] } }");
    project.exits(2, &["serve", "--listen", "127.0.0.1:0"]).says("SIGNING");
    project.env.push(("SIGNING".into(), SECRET.into()));
    for flags in [&[][..], &["--no-auth"]] {
        let (_running, url) = serve(&project, flags);
        let post = |event: &str, signature: &str, body: &'static str| {
            let request = http().post(format!("{url}/hooks/repo")).header("x-hub-signature-256", signature);
            send(request.header("x-github-event", event).header("x-github-delivery", "72d3162e").body(body)).0
        };
        assert_eq!([post("push", "", BODY), post("push", "sha256=", BODY), post("push", SIGNATURE, "Hello")], [401; 3]);
        assert_eq!([post("ping", SIGNATURE, BODY), post("push", SIGNATURE, BODY)], [200, 202]);
        project.await_task("t1", "state", "completed");
        assert_eq!(project.list("tasks").len(), 1);
    }
    let task = project.model.last_asked_by("a").messages("user").remove(0);
    assert!(task.starts_with(BODY) && task.contains("\"push\""), "{task}");
}

#[test]
fn a_webhook_with_too_many_open_runs_asks_the_sender_to_wait() {
    let project = project("agents: { a: { on: [{ webhook: w }] } }\nserve: { limits: { max_queue: 1 } }");
    let (_running, url) = serve(&project, &[]);
    project.ok(&["pause"]);
    let post = || send(http().post(format!("{url}/hooks/w")).bearer_auth(TOKEN)).0;
    assert_eq!([post(), post()], [202, 503]);
}

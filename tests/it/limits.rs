//! Input past a limit of `docs/limits.md` is refused with its cause, by a process that is short of memory and time.

use std::{
    io::{Read, Write},
    net::TcpListener,
    process::Command,
};

use serde_json::{Value, json};

use crate::support::*;

const MIB: usize = 1 << 20;
const AGENT: &str = "agents: { a: { mcp_servers: [workspace] } }\n";
const CHECK: &[&str] = &["check", "--offline"];
const RUN: &[&str] = &["run", "go", "--on-ask", "allow"];

/// With 400 MB of data and 30 s of CPU, which is little for a debug build, and with no end to its input.
fn capped(project: &Project, args: &[&str]) -> Running {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -d 400000 && ulimit -t 30 && exec \"$@\" </dev/zero", "sh", BINARY, "--state-dir"]);
    command.arg(&project.state).args(args).current_dir(&project.dir).envs(project.variables());
    project.spawn_command(command)
}

#[track_caller]
fn refuses(project: &Project, args: &[&str], cause: &str) {
    let mut ran = capped(project, args).finish();
    [&mut ran.stdout, &mut ran.stderr].into_iter().for_each(|text| text.truncate(text.floor_char_boundary(20_000)));
    assert!(matches!(ran.code, Some(0..=3)), "expected `{cause}`: {ran:?}");
    ran.says(cause);
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

/// A gigabyte of zeros that takes no disk.
fn write_huge(project: &Project, file: &str, start: &str) {
    project.write(file, start);
    std::fs::File::options().write(true).open(project.path(file)).unwrap().set_len(1 << 30).unwrap();
}

#[test]
fn in_the_cluster_file_and_what_it_loads() {
    let aliases =
        format!("agents: {{ a: {{ extra_body: {{ a: &a {}, b: [{}] }} }} }}", "x".repeat(MIB), "*a, ".repeat(99));
    let rule = |tool: &str, pattern: &str| {
        format!("{AGENT}policy: [{{ action: deny, tool: '{tool}', args: {{ a: {{ matches: '{pattern}' }} }} }}]")
    };
    let strangers: String = (0..5000).map(|number| format!("    - b{number}\n")).collect();
    let project = Project::new(AGENT);
    write_huge(&project, "huge", "");
    project.write("deep.json", &nested(100_000));
    project.write("long/a.md", &format!("---\ndescription: {}\n---\n", "x".repeat(70_000)));
    project.write("long.md", &"x".repeat(70_000));
    let cases = [
        (format!("{AGENT}# {}", "x".repeat(4 * MIB)), CHECK, "larger than 4 MiB"),
        (format!("agents: {{ a: {{ input_schema: {} }} }}", nested(100)), CHECK, "nest 64 deep"),
        (aliases, CHECK, "too large or too complex"),
        (rule(&"*a".repeat(100_000), "a"), CHECK, "longer than 4096 bytes"),
        (rule(&("{a,".repeat(1000) + &"}".repeat(1000)), "a"), CHECK, "fix the glob"),
        (rule("a", "((a{999}){999}){999}"), CHECK, "size limit"),
        (format!("agents:\n  a:\n    subagents:\n{strangers}"), CHECK, "no agent `b99`"),
        (format!("{AGENT}mcp_config: [huge]"), CHECK, "larger than 4 MiB"),
        (format!("{AGENT}mcp_config: [deep.json]"), CHECK, "nesting depth"),
        (format!("{AGENT}agent_dirs: [long]"), CHECK, "larger than 64 KiB"),
        ("agents: { a: { flow: huge } }".into(), CHECK, "larger than 4 MiB"),
        ("agents: { a: { memory: [long.md] } }".into(), RUN, "64 KiB"),
        ("agents: { a: { timeout_seconds: 1e300 } }".into(), CHECK, "to a year"),
    ];
    for (cluster, args, cause) in cases {
        project.configure(&cluster);
        refuses(&project, args, cause);
    }
}

#[test]
fn in_a_flow() {
    let project = Project::new("agents: { a: { flow: flow.yaml } }");
    let forever = |body: &str| {
        format!("{{% for a in range(99999) %}}{{% for b in range(99999) %}}{body}{{% endfor %}}{{% endfor %}}")
    };
    let chain = |link: &str, links: usize| format!("{{{{ input{} }}}}", link.repeat(links));
    let cases = [
        (chain(" ~ 1", 500), json!([1]), "completed"),
        (chain("|trim", 500), json!([1]), "completed"),
        (chain(" ~ 1", 100_000), json!([1]), "500 operators"),
        (chain(" or 1", 100_000), json!([1]), "500 operators"),
        (chain("|replace(',', '}}')", 50_000), json!([1]), "500 operators"),
        (format!("{{{{ {} }}}}", nested(400)), json!([1]), "recursion"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(), json!([1]), "recursion"),
        ("{{ 'x' * 10000000000 }}".into(), json!([1]), "fuel"),
        (forever(&"x".repeat(10_000)), json!([1]), "longer than 64 MiB"),
        ("x".into(), json!(vec![0.5; 10_001]), "10000"),
    ];
    for (content, for_each, cause) in cases {
        let node =
            json!({"tool": "publish_artifact", "arguments": {"name": "a", "content": content}, "for_each": for_each});
        project.write("flow.yaml", &format!("{:#}", json!({"nodes": {"n": node}})));
        refuses(&project, RUN, cause);
    }
}

#[test]
fn in_a_skill() {
    let project = Project::new(AGENT);
    let level = |level: usize| format!("  a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    let bomb = |key| format!("key{key}:\n  a0: &a0 x\n{}", (1..9).map(level).collect::<String>());
    project
        .write("skills/bomb/SKILL.md", &format!("---\ndescription: x\n{}---\n", (0..50).map(bomb).collect::<String>()));
    project.write("skills/1/2/3/4/5/6/7/SKILL.md", "");
    write_huge(&project, "skills/huge/SKILL.md", "---\n");
    for cause in ["`key49` is not valid YAML", "more than 6 folders deep", "larger than 4 MiB"] {
        refuses(&project, &["skills", "list", "--json"], cause);
    }
    project.write("source/SKILL.md", "---\ndescription: x\n---\n");
    write_huge(&project, "source/data", "");
    refuses(&project, &["skills", "add", "source"], "200 MiB");
}

#[test]
fn in_what_a_command_reads() {
    let project = Project::new(AGENT);
    write_huge(&project, "huge", "");
    project.write("long.jsonl", &json!({"id": 1, "prompt": "x".repeat(17 * MIB)}).to_string());
    project.write("deep.jsonl", &format!(r#"{{"id": 1, "prompt": {}}}"#, nested(100_000)));
    project.write("open.csv", &format!("id,prompt\n1,\"{}", format!("{}\n", "x".repeat(MIB)).repeat(18)));
    let batch = |file| ["run", "--batch", file, "--out", "out"];
    let cases: [(&[&str], &str); 7] = [
        (&["run", "-"], "longer than 64 MiB"),
        (&["replay", "huge"], "not a file that `flightdeck export` wrote"),
        (&batch("long.jsonl"), "longer than 16 MiB"),
        (&batch("deep.jsonl"), "recursion limit"),
        (&batch("open.csv"), "quote is not closed"),
        (&["run", "--batch", "deep.jsonl", "--out", "out", "--baseline", "huge"], "larger than 4 MiB"),
        (&["mcp", "call", "workspace", "list_dir", &format!(r#"{{"path": {}}}"#, nested(50_000))], "recursion limit"),
    ];
    cases.into_iter().for_each(|(args, cause)| refuses(&project, args, cause));
}

#[test]
fn in_a_call_and_its_result() {
    let project = Project::new(
        "mcp_servers: { test: { command: $SERVER } }\nagents: { a: { mcp_servers: [test, workspace], tool_retry_policy: { max_retries: 0 } } }",
    );
    write_huge(&project, "huge", "text");
    let cases = [
        (call("test__big", json!({"bytes": 33 * MIB})), "longer than 32 MiB"),
        (call("test__echo", format!(r#"{{"text": {}}}"#, nested(10_000)).into()), "recursion limit"),
        (call("workspace__read_file", json!({"path": "huge"})), "binary file of 1073741824 bytes"),
        (call("workspace__write_file", json!({"path": "huge", "content": ""})), "16 MiB"),
        (call("workspace__edit_file", json!({"path": "huge", "old_string": "text", "new_string": ""})), "16 MiB"),
        (call("workspace__read_file", json!({"path": "a/".repeat(3000)})), "4096 bytes"),
    ];
    for (call, cause) in cases {
        refuses(&project, &["run", &script([call]), "--on-ask", "allow"], cause);
    }
}

/// A server on loopback that answers any request with `start`, and then `piece` for as long as it is read.
fn endless(kind: &'static str, start: &'static str, piece: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            _ = stream.read(&mut [0; 1 << 16]);
            _ = write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\n\r\n{start}");
            while stream.write_all(piece.as_bytes()).is_ok() {}
        }
    });
    url
}

#[test]
fn in_what_a_server_sends() {
    let (events, json, run) = ("text/event-stream", "application/json", "x".repeat(MIB / 4));
    let words = format!("data: {}\n\n", json!({"choices": [{"delta": {"content": run}}]}));
    let model = |provider: &str, url: String| {
        format!("{AGENT}models: {{ default: {{ provider: {provider}, name: m, base_url: '{url}' }} }}")
    };
    let server = |url: String| format!("{AGENT}mcp_servers: {{ s: {{ url: '{url}', type: http }} }}");
    let cases: [(String, &[&str], &str); 6] = [
        (model("openai-compatible", endless(events, "", words)), RUN, "too large"),
        (model("openai-compatible", endless(events, "data: ", run.clone())), RUN, "too large"),
        (model("openai-compatible", endless(json, "{\"a\": \"", run.clone())), RUN, "too large"),
        (server(endless(json, "{\"a\": \"", run.clone())), &["mcp", "tools", "s"], "32 MiB"),
        (server(endless(events, "data: ", run.clone())), &["mcp", "tools", "s"], "did not start"),
        (
            format!("agents: {{ a: {{ a2a: '{}' }} }}", endless(json, "{\"a\": \"", run)),
            &["check"],
            "larger than 1048576 bytes",
        ),
    ];
    cases.into_iter().for_each(|(cluster, args, cause)| refuses(&Project::new(&cluster), args, cause));
}

#[tokio::test]
async fn in_what_a_caller_sends() {
    let project = Project::new(&format!("{AGENT}serve: {{ limits: {{ max_body_bytes: 1000000 }} }}"));
    let mut running = capped(&project, &["serve", "--listen", "127.0.0.1:0", "--no-auth"]);
    let url = running.url();
    let send = |id: &str, parts: Value| {
        let message = json!({"messageId": id, "role": "ROLE_USER", "parts": parts});
        json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}).to_string()
    };
    let cases = [
        ("/", send("m", json!([{"text": "x".repeat(MIB)}])), "413"),
        ("/mcp", "x".repeat(MIB), "413"),
        ("/", nested(100_000), "recursion limit"),
        ("/", send("m", json!(vec![json!({"text": "x"}); 1001])), "1000"),
        ("/", send(&"m".repeat(257), json!([{"text": "x"}])), "256"),
        ("/", send("m", json!([{"text": "It still serves."}])), "TASK_STATE_COMPLETED"),
    ];
    for (path, body, cause) in cases {
        let request = crate::serve::http().post(format!("{url}{path}")).header("content-type", "application/json");
        let response = request.header("a2a-version", "1.0").body(body).send().await.unwrap();
        let answer = format!("{} {}", response.status(), response.text().await.unwrap());
        assert!(answer.contains(cause), "expected `{cause}` in {answer}");
    }
}

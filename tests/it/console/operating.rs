//! The operator's verbs through the real binary's console, with a scripted model and real servers.

use serde_json::json;

use super::binary::{open, start, write};
use crate::support::*;

#[test]
fn a_task_is_paused_stepped_steered_continued_ruled_undone_and_the_cluster_reloaded() {
    let cluster = "agents:\n  lead: { description: Works., mcp_servers: [workspace] }\n";
    let project = Project::new(cluster);
    let look = |text: &str| json!({"text": text, "calls": [call("workspace__glob", json!({"pattern": text}))]});
    let mut first = look("first");
    first["after"] = project.path("go").into();
    let mut console = open(&project);
    start(&mut console, &script([first, look("second"), write("out/a.txt"), write("out/b.txt"), json!("all done")]));
    wait_until("the first request", || project.model.asked().len() == 1);

    console.sees("1 working").press("p").sees("t1 pausing");
    project.write("go", "");
    console.sees("t1 paused");
    assert_eq!(project.column("calls", "state"), ["waiting"]);
    console.press("s").sees("✓ c1");
    console
        .press("m")
        .sees("Enter send")
        .press("mind the gap\r")
        .sees("queued for the next step")
        .press("\x03")
        .sees("? help")
        .press("1p")
        .sees("wants to write out/a.txt");
    assert!(project.model.last_asked_by("lead").messages("user").concat().contains("mind the gap"));

    console.press("\x1b[B").press("a").sees("y approve").press("A").sees("under out/").press("\r").sees("t1 completed");
    assert_eq!(
        [project.read("out/a.txt"), project.read("out/b.txt")],
        [Some("hello\n".into()), Some("hello\n".into())]
    );

    console.sees("Agents").press("u").sees("undoes 2 writes").sees("write_file out/b.txt  hello").press("y");
    wait_until("the writes to be undone", || project.read("out/a.txt").or(project.read("out/b.txt")).is_none());

    project.configure(&format!("{cluster}  newcomer: {{ description: Is new., mcp_servers: [workspace] }}\n"));
    console.sees("undo t1").press("\x12").sees("The cluster file changed").sees("newcomer");
}

#[test]
fn a_reply_is_shown_while_the_model_still_writes_it() {
    let project = Project::new(TEAM);
    let mut console = open(&project);
    start(
        &mut console,
        &script([json!({"opening": "Half a thought", "text": ", whole.", "after": project.path("go")})]),
    );
    console.sees("lead t1 · writing").sees("Half a thought▍");
    project.write("go", "");
    console.sees("t1 completed").sees("Half a thought, whole.");
}

#[test]
fn a_failed_server_is_flagged_and_a_real_tool_is_called_by_hand() {
    let project = Project::new(
        "mcp_servers:\n  test: { command: $SERVER }\n  broken: { command: sh, args: [-c, 'echo no licence >&2; exit 3'] }\n\
         agents:\n  lead: { description: Works., mcp_servers: [test, broken] }\n",
    );
    let mut console = open(&project);
    console.sees("broken is down").press("9").sees("✕ failed").sees("✓ ready").press("j").sees("no licence");
    console.press("k\r").sees("▌test__echo").sees("The test tool echo.");
    console.press("\r").sees(r#""text": """#).press("by my own hand\r").sees("t1 completed").sees("operator by hand");
    assert_eq!(project.column("calls", "result"), ["by my own hand"]);
}

//! A shop's monthly review, on real workers and NATS, with a scripted model. It has something in every state.

use std::{thread::sleep, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Camera, Stop, THEMES};
use crate::support::*;

const CLUSTER: &str = "
name: shop
entry: lead
notes: {}
limits: { max_cost: 2 }
models:
  default:
    { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", max_concurrency: 50, price: { input: 3, output: 15 } }
agents:
  lead: { description: Plans and checks the review., mcp_servers: [workspace], subagents: [analyst, coder, writer] }
  analyst: { description: Checks the orders of a town., mcp_servers: [workspace], max_concurrency: 4 }
  coder: { description: Mends the shop's code., mcp_servers: [workspace], max_concurrency: 4 }
  writer: { description: Writes for customers., mcp_servers: [workspace] }
";
const TOWNS: &str = "Lisbon Porto Madrid Seville Lyon Nantes Turin Milan Ghent Leiden Bremen Leipzig Graz Brno Krakow Gdansk \
    Riga Tartu Turku Malmo Bergen Aarhus Leeds Cork Basel Zagreb Sofia Patras Cluj Szeged Kaunas Bilbao Genoa Lille Utrecht Linz";
/// The analysts of later towns are still writing when the pictures are taken.
const TOWNS_DONE: usize = 24;
const CODE: &str = "def total(order):\n    \"\"\"What the customer pays.\"\"\"\n    net = sum(line.price * line.count for line in order.lines)\n    return int(net * 1.21)\n";
const PLAN: &str = "# Review of March\n\n1. Check each town's orders.\n2. Mend `total.py`.\n";

const LOOKING: &[Stop] = &[
    ("", "looping", "overview"),
    ("1", "1 Agents", "busy"),
    ("Lj", "4/4", "fleet"),
    ("6", "critical path", "timeline"),
    ("8", "Approval", "tools"),
    ("7", "operator", "sequence-busy"),
    ("\r", "A2A", "message"),
    ("3S", "by latency", "calls"),
    ("\r", "Call c", "call"),
    ("1zF", "failures only", "faults"),
    ("Fi", "Tokens", "task"),
    ("N", "currency", "notes"),
    (":open a2\rd", "+3. ", "versions"),
    (":open a3\r", "shipped", "table"),
    (":open a4\r", "def total", "code"),
    ("s", "Save a4", "save"),
    ("\x03:open a5\r", "refunds", "json"),
    (":open a6\r", "▀▀▀", "picture"),
];

const ACTING: &[Stop] = &[
    ("a", "Inbox", "question"),
    ("j", "y approve", "approval"),
    ("e", "Enter approve", "edit"),
    ("\x03A", "Standing rule", "rule"),
    ("\x03d", "· deny", "deny"),
    ("\x03:rule deny workspace__shell\r", "Make this rule?", "confirm-rule"),
    ("yb", "Standing rules and", "rules"),
    (":open t9\rv", "HTTP 400", "failure"),
    ("[c", "correct the result", "correct"),
    ("\x03w", "Rewind", "rewind"),
    ("\x03r", "Reassign", "reassign"),
    ("\x031gm", "Up history", "steer"),
    ("\x031x", "Cancel t1?", "cancel"),
    ("nn", "New task", "new-task"),
    ("\x03:re", "reassign", "command"),
    ("\x03o", "Runs", "runs"),
    ("!", "joined", "notices"),
    ("1q", "Quit?", "quit"),
];

fn read(path: &str) -> Value {
    call("workspace__read_file", json!({"path": path}))
}

fn orders(town: usize) -> String {
    let row = |row| format!("{},{}.50,{}\n", 1000 * town + row, 9 + row * 7 % 80, ["shipped", "returned"][row % 9 / 8]);
    "order,total,state\n".to_owned() + &(0..40 + 30 * (town % 5)).map(row).collect::<String>()
}

fn lead(turn: usize) -> Value {
    let publish = |name, content: &str, summary| {
        call("publish_artifact", json!({"name": name, "content": content, "summary": summary}))
    };
    let task = |agent, description: &str| call("task", json!({"agent": agent, "description": description}));
    let todos = [("Plan the review", "done"), ("Check every town", "doing"), ("Write to customers", "pending")];
    let todos = todos.map(|(text, status)| json!({"text": text, "status": status}));
    match turn {
        0 => json!([
            call("write_todos", json!({"todos": todos})),
            call("notes", json!({"key": "currency", "text": "Every total is in euros, with tax."})),
            publish("plan.md", PLAN, "The plan"),
        ]),
        1 => publish("plan.md", &format!("{PLAN}3. Tell the customers who paid too little.\n"), "The plan"),
        2 => publish("orders.csv", &orders(1), "A sample of orders"),
        3 => publish("total.py", CODE, "How totals are worked out"),
        4 => publish("march.json", r#"{"orders":3480,"refunds":{"count":312,"late":true}}"#, "The month in figures"),
        5 => read("sales.png"),
        _ => [task("coder", "Mend the rounding in total.py"), task("coder", "Find where refunds are taxed")]
            .into_iter()
            .chain([task("writer", "Draft a letter about the rounding")])
            .chain(TOWNS.split(' ').map(|town| task("analyst", &format!("Check the March orders of {town}"))))
            .collect(),
    }
}

fn reply(asked: &Asked, never: &str) -> Value {
    let (job, turn) = (asked.messages("user").remove(0), asked.turn());
    let town = TOWNS.split(' ').position(|town| job.contains(town));
    sleep(Duration::from_millis(150 + (town.unwrap_or(0) * 37 + turn * 91) as u64 % 350));
    let writing = |opening: &str| json!({"opening": opening, "text": ".", "after": never});
    match (asked.agent().as_str(), town, turn) {
        ("lead", ..) => lead(turn),
        ("writer", ..) => call("ask", json!({"question": "Do we ask for the missing cents, or let them go?"})),
        ("coder", _, 0) if job.contains("rounding") => read("total.py"),
        ("coder", ..) if job.contains("rounding") => {
            sleep(Duration::from_secs(1));
            let content = CODE.replace("int(net * 1.21)", "round(net * 1.21, 2)");
            let write = call("workspace__write_file", json!({"path": "total.py", "content": content}));
            json!({"text": "int() drops the cents, so every total is too low.", "calls": [write]})
        }
        ("coder", _, ..3) => call("workspace__grep", json!({"pattern": "refund"})),
        ("coder", ..) => writing("There is no mention of refunds, so I will"),
        (_, Some(4), 2) => http_error(400, "the request holds a field that this model does not take"),
        (_, Some(town), 0) => read(&format!("orders/{town}.csv")),
        (_, Some(town @ (2 | 11)), 1) => read(&format!("returns/{town}.csv")),
        (_, Some(TOWNS_DONE..), _) => writing("Most totals agree with the ledger, but the returns of"),
        (_, Some(town), _) if turn < 2 + town % 3 => {
            call("workspace__grep", json!({"pattern": format!("^{town}0{turn}")}))
        }
        _ => "Every total is short of its cents. Nothing else differs.".into(),
    }
}

fn shop(nats: &Nats, never: String) -> Project {
    let cluster = CLUSTER.to_owned() + &nats.fleet(&["analyst", "coder"]);
    let project = Project::with_model(&cluster, move |asked| reply(asked, &never));
    (0..TOWNS.split(' ').count()).for_each(|town| project.write(&format!("orders/{town}.csv"), &orders(town)));
    project.write("total.py", CODE);
    let bar = |x: u32, y: u32| x % 40 > 8 && 240 - y < 50 + x / 40 * 53 % 170;
    let chart =
        image::RgbImage::from_fn(480, 240, |x, y| image::Rgb(if bar(x, y) { [40, 110, 200] } else { [245; 3] }));
    chart.save(project.path("sales.png")).unwrap();
    project
}

/// Starts the review in each theme, and hands over once it has come to rest, with the overview open.
fn at_work(take: impl Fn(&mut Camera, &Running, &mut Nats)) {
    for theme in THEMES {
        let (mut nats, folder) = (Nats::start(&[]), tempfile::tempdir().unwrap());
        let mut project = shop(&nats, folder.path().join("never").to_str().unwrap().into());
        let mut camera = Camera::open(&mut project, &[], theme);
        let start = |name, agent| project.spawn(&["worker", "--name", name, "--agent", agent]);
        let workers = [start("reports-1", "analyst"), start("reports-2", "analyst"), start("build-1", "coder")];
        project.await_workers(workers.len());
        camera
            .console
            .press(":run Review the shop's orders of March\r")
            .sees("1 working")
            .press("5")
            .sees("2 need you");
        camera.console.sees("10 working").sees(" 4 queued");
        take(&mut camera, &workers[0], &mut nats);
    }
}

#[test]
#[ignore = "writes pictures; run by assets/screenshots/make"]
fn of_a_shop_at_work() {
    at_work(|camera, _, _| camera.tour(LOOKING));
}

#[test]
#[ignore = "writes pictures; run by assets/screenshots/make"]
fn of_the_operator_s_dialogs_and_a_fleet_in_trouble() {
    at_work(|camera, worker, nats| {
        camera.tour(ACTING);
        worker.signal(Signal::TERM);
        camera.tour(&[("nLj", "draining", "fleet-draining")]);
        nats.kill();
        camera.tour(&[("", "workers unreachable", "fleet-down")]);
    });
}

#[test]
#[ignore = "writes pictures; run by assets/screenshots/make"]
fn of_a_queue_with_no_worker_a_batch_and_a_replay() {
    for theme in THEMES {
        let nats = Nats::start(&[]);
        let mut project = shop(&nats, String::new());
        let line = |town| format!("{}\n", json!({"id": town, "prompt": format!("Check {town}"), "agent": "analyst"}));
        project.write("towns.jsonl", &TOWNS.split(' ').take(12).map(line).collect::<String>());
        let mut camera = Camera::open(&mut project, &[], theme);
        camera.tour(&[("", "Nothing has run", "empty"), ("L", "No worker has joined", "fleet-idle")]);
        camera.tour(&[(":batch towns.jsonl out\r", "working", "batch"), ("L", "no worker for", "fleet-unserved")]);
        let _worker = project.worker("reports-1");
        camera.tour(&[(":batch\r", "12/12", "batch-done")]);
        project.ok(&["export", "t1", "-o", "run"]);
        Camera::open(&mut project, &["replay", "run"], theme).tour(&[(",,,,", "1 working", "replay")]);
    }
}

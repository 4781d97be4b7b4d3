//! The console over work that is really under way.

use std::{
    sync::mpsc,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{measure::*, pty::Pty, support::*};

const SAMPLES: usize = 30;
const CLUSTER: &str = "
models:
  default: { provider: openai-compatible, name: scripted, base_url: \"$MODEL\", max_concurrency: 1100 }
limits: { max_tokens: 1000000000, max_tasks: 2000 }
agent_defaults: { max_concurrency: 1100, max_iterations: 1000 }
agents:
  lead: { description: Splits the work., subagents: [sibling, asker] }
  sibling: { description: Keeps reading., mcp_servers: [workspace] }
  asker: { description: Asks to write., mcp_servers: [workspace] }
entry: lead
";

/// A lead hands work to `agents`. A sibling reads for so many `steps`, and the model takes about `thinking` over each.
fn team(
    agents: Vec<&'static str>,
    steps: usize,
    thinking: Duration,
    asker: impl Fn(usize) -> Value + Send + Sync + 'static,
) -> Project {
    let project = Project::with_model(CLUSTER, move |asked| {
        let (agent, turn) = (asked.agent(), asked.turn());
        if agent == "lead" && turn == 0 {
            return agents.iter().map(|agent| call("task", json!({"agent": agent, "description": "Work"}))).collect();
        }
        // Uneven, so that the siblings do not move in step.
        sleep(thinking.mul_f64(0.5 + fastrand::f64()));
        match agent.as_str() {
            "asker" => asker(turn),
            "sibling" if turn < steps => call("workspace__read_file", json!({"path": format!("{}.txt", turn % 200)})),
            _ => json!("done"),
        }
    });
    (0..200).for_each(|number| project.write(&format!("{number}.txt"), &format!("file {number}\n")));
    project
}

fn start_run(project: &Project) -> Pty {
    let mut console = Pty::spawn(&project.command(&[]), SIZE);
    console.sees("? help").press(":run Go\r");
    console
}

pub fn start_and_rest() {
    let project = Project::new(CLUSTER);
    project.ok(&["run", &script([json!("done")])]);
    report("start to the first whole frame", first_frame(&project, &[], "t1 completed", SAMPLES));
    let write = call("workspace__write_file", json!({"path": "out.txt", "content": "hello\n"}));
    project.exits(3, &["run", &script([delegate("asker", [write])])]);
    at_rest("at rest, with an approval waiting", Pty::spawn(&project.command(&[]), SIZE).sees("1 needs you"));
}

pub fn approval_among_siblings() {
    let (sender, replies) = mpsc::channel();
    let agents = [vec!["sibling"; 100], vec!["asker"]].concat();
    let project = team(agents, usize::MAX, Duration::from_millis(250), move |turn| {
        // The last reply comes when nobody listens any more.
        let _ = sender.send(Instant::now());
        call("workspace__write_file", json!({"path": format!("out-{turn}.txt"), "content": "hello\n"}))
    });
    let mut console = start_run(&project);
    let time = |turn| {
        console.sees(&format!("wants to write out-{turn}.txt"));
        let took = replies.recv().unwrap().elapsed();
        console.sees("101 working").press("a").sees("y approve").press("y");
        took
    };
    report("a model's reply to its approval on screen, among 100 tasks", (0..SAMPLES).map(time).collect());
}

/// Each key brings something onto the screen that was not there.
pub fn keys_among_a_thousand() {
    let project = team(vec!["sibling"; 1000], usize::MAX, Duration::from_secs(2), |_| Value::Null);
    let mut console = start_run(&project);
    watch(console.sees("1001 working"), Duration::from_secs(4));
    let (mut times, began, steps_before) = (Vec::new(), Instant::now(), project.model.asked().len());
    for task in 2..102 {
        let (selected, panes) = (format!("Messages · t{task} "), "1 Agents");
        let round = [
            ("j", selected.as_str()),
            ("\r", "Conversation"),
            ("v", "Steps"),
            ("5", "Cache hits"),
            ("6", "critical path"),
            ("8", "server and tool"),
            ("1", panes),
            ("/", "keep filter"),
            ("t", "/t"),
            ("\x1b", "? help"),
            ("?", "Everywhere"),
            ("1", panes),
        ];
        for (key, sign) in round {
            assert!(!console.screen().contains(sign), "{sign} is there before its key:\n{}", console.screen());
            times.push(timed(|| _ = console.press(key).sees(sign)));
            watch(&mut console, Duration::from_millis(fastrand::u64(5..15)));
        }
    }
    let seconds = began.elapsed().as_secs_f64();
    console.sees("1001 working");
    let pace = (project.model.asked().len() - steps_before) as f64 / seconds;
    report(&format!("key to frame, with 1,000 tasks taking {pace:.0} steps a second"), times);
}

/// From the run's first event to its last, under `run` and in a console by turns.
pub fn slowdown() {
    for thinking in [0, 100].map(Duration::from_millis) {
        let (mut times, mut cpu) = ([vec![], vec![]], [vec![], vec![]]);
        for watched in (0..14).map(|sample| sample % 2) {
            let (project, cpu_before) = (team(vec!["sibling"; 100], 30, thinking, |_| Value::Null), children_cpu());
            match watched {
                0 => drop(project.ok(&["run", "Go"])),
                _ => drop(start_run(&project).sees("t1 completed").press("q").finish()),
            }
            cpu[watched].push(children_cpu() - cpu_before);
            let root = project.task("t1");
            let [began, ended] =
                ["created", "ended"].map(|field| root[field].as_str().unwrap().parse::<jiff::Timestamp>());
            times[watched].push(ended.unwrap().duration_since(began.unwrap()).unsigned_abs());
        }
        for (what, samples) in [("takes", times), ("costs in CPU", cpu)] {
            let [alone, watched] = samples.map(|mut times| quantile(&mut times, 0.5));
            let what = format!("100 tasks of 30 steps, {thinking:?} a reply: {what}");
            println!(
                "{what:<62} {alone:.0} ms, in a console {watched:.0} ms, {:+.1}%",
                100.0 * (watched / alone - 1.0)
            );
        }
    }
}

//! Kills the real process at random points of a run in private copies, while the user edits the same file.
//!
//! `FLIGHTDECK_KILLS=200 cargo test --test it crashes -- --nocapture` runs the full figure.

use std::time::Duration;

use super::*;

const CODERS: usize = 2;
const FILES: usize = 25;

/// Each coder writes many files, and adds a line below its own heading in a file that all share.
fn coding_run() -> String {
    let coder = |coder: usize| {
        let files = shell(&format!("mkdir -p out; for n in $(seq {FILES}); do echo $n > out/{coder}-$n; done"));
        let heading = format!("[{coder}]\n");
        let edit = json!({"path": "shared", "old_string": heading, "new_string": format!("{heading}coder {coder}\n")});
        delegate("coder", [files, call("workspace__edit_file", edit)])
    };
    script([(0..CODERS).map(coder).collect(), json!("finished")])
}

fn shared_file(user_edits: usize, is_applied: bool) -> String {
    let added = |coder| if is_applied { format!("coder {coder}\n") } else { String::new() };
    let parts: String = (0..CODERS).map(|coder| format!("{LINES}[{coder}]\n{}", added(coder))).collect();
    (0..user_edits).rev().map(|edit| format!("user {edit}\n")).collect::<String>() + &parts + LINES
}

#[test]
fn no_edit_is_lost_and_no_change_half_applied_or_applied_twice() {
    let wanted: usize = std::env::var("FLIGHTDECK_KILLS").map_or(20, |kills| kills.parse().unwrap());
    let (mut random, mut pending) = (fastrand::Rng::with_seed(7), Vec::new());
    let (mut kills, mut runs, mut during_apply, mut half_written) = (0, 0, 0, 0);
    while kills < wanted {
        if pending.is_empty() {
            pending = projects(CLUSTER);
        }
        let Some(project) = pending.pop() else { return };
        project.write("shared", &shared_file(0, false));
        let written = || std::fs::read_dir(project.dir.join("out")).map_or(0, Iterator::count);
        let is_applying = || std::fs::read_dir(project.state.join("copies/applying")).is_ok_and(|it| it.count() > 0);
        let (prompt, mut user_edits) = (coding_run(), 0);
        loop {
            let args = if project.list("tasks").is_empty() { vec!["run", &prompt] } else { vec!["resume"] };
            // Progress sets the point: a model's request, the start of any apply, or a file in the real workspace.
            let (kind, requests) = (random.u8(..4), project.model.asked().len() + random.usize(1..4));
            let files = written() + random.usize(1..CODERS * FILES);
            let mut run = project.spawn(&[&args[..], &["--on-ask", "allow"]].concat());
            let is_reached = || match kind {
                0 => project.model.asked().len() >= requests,
                1 => is_applying(),
                _ => written() >= files,
            };
            while !is_reached() && !run.has_ended() {
                std::thread::sleep(Duration::from_micros(100));
            }
            std::thread::sleep(Duration::from_micros(random.u64(0..[20_000, 4000, 1, 1][usize::from(kind)])));
            if run.has_ended() || kills == wanted {
                run.exits(0);
                break;
            }
            run.kill();
            kills += 1;
            during_apply += usize::from(is_applying());
            half_written += usize::from((1..CODERS * FILES).contains(&written()));
            project.write("shared", &format!("user {user_edits}\n{}", project.read("shared").unwrap()));
            user_edits += 1;

            // Any command recovers.
            let inbox = project.list("inbox");
            assert!([0, CODERS * FILES].contains(&written()), "{} files after kill {kills}", written());
            assert_eq!(project.read("shared").unwrap(), shared_file(user_edits, written() > 0), "kill {kills}");
            for item in inbox.iter().filter(|item| item["kind"] == "unknown-outcome") {
                settle(&project, item);
            }
        }
        assert_eq!(project.read("shared").unwrap(), shared_file(user_edits, true));
        assert_eq!(written(), CODERS * FILES);
        assert_eq!(project.column("tasks", "state"), ["completed"; CODERS + 1]);
        runs += 1;
    }
    println!(
        "{kills} kills in {runs} runs: {during_apply} during an apply, {half_written} with half the files written"
    );
}

/// The operator looks at the copy, and has an edit made again only if it is not there. Anything else may be repeated.
fn settle(project: &Project, item: &Value) {
    let [id, task] = ["id", "task"].map(|field| item[field].as_str().unwrap());
    let has_edit = |layer: &str| {
        let text = std::fs::read_to_string(project.state.join(format!("copies/tasks/{task}/{layer}/shared")));
        text.is_ok_and(|text| text.contains(item["arguments"]["new_string"].as_str().unwrap()))
    };
    let has_arrived = item["tool"] == "workspace__edit_file" && ["files", "upper"].into_iter().any(has_edit);
    project.ok(&if has_arrived { vec!["answer", id, "edited"] } else { vec!["approve", id] });
}

#[test]
fn a_kill_leaves_no_temporary_folder() {
    for mut project in projects(CLUSTER) {
        let temporary = tempfile::tempdir().unwrap();
        project.env.push(("TMPDIR".into(), temporary.path().to_str().unwrap().into()));
        let folders = || std::fs::read_dir(temporary.path()).unwrap().count();
        let run = project.spawn(&["run", &script([shell("sleep 100")])]);
        wait_until("the command's folder and its task's cache", || folders() >= 2);
        run.kill();
        wait_until("them to be removed", || folders() == 0);
    }
}

#[test]
fn an_unknown_write_holds_back_its_repeat_only_in_the_same_copy() {
    for project in projects(CLUSTER) {
        let copy = project.state.join("copies/tasks/t1");
        let command = shell("touch started; test -e go || sleep 100");
        let prompt = script([command.clone(), command]);
        let run = project.spawn(&["run", &prompt]);
        wait_until("the command", || ["files", "upper"].iter().any(|it| copy.join(it).join("started").exists()));
        run.kill();
        let unknown = project.list("inbox").remove(0);

        project.write("go", "");
        project.ok(&["run", &prompt, "--on-ask", "allow"]);
        project.ok(&["deny", unknown["id"].as_str().unwrap()]);
        project.exits(3, &["resume"]);
        project.ok(&["inbox", "--json"]).says("it repeats c1");
    }
}

#[test]
fn a_fork_ends_an_unknown_command_that_stayed_in_the_copy_and_has_the_diff_of_its_kept_steps() {
    for project in projects(CLUSTER) {
        let copy = project.state.join("copies/tasks/t1");
        let run = project.spawn(&["run", &script([shell("echo kept > b.txt"), shell("touch started; sleep 100")])]);
        wait_until("the command", || ["files", "upper"].iter().any(|it| copy.join(it).join("started").exists()));
        run.kill();
        assert_eq!(project.column("inbox", "kind"), ["unknown-outcome"]);
        project.ok(&["fork", "t1", "--at", "1"]);
        assert!(project.list("inbox").is_empty());
        let diff = project.ok(&["diff", "t2"]).stdout;
        assert!(diff.contains("+kept") && !diff.contains("started"), "{diff}");
    }
}

#[test]
fn an_unknown_command_that_had_the_network_outlasts_its_task() {
    for project in projects(CLUSTER) {
        let copy = project.state.join("copies/tasks/t1");
        let command = call("workspace__shell", json!({"command": "touch started; sleep 100", "network": true}));
        let run = project.spawn(&["run", &script([command]), "--on-ask", "allow"]);
        wait_until("the command", || ["files", "upper"].iter().any(|it| copy.join(it).join("started").exists()));
        run.kill();
        project.ok(&["cancel", "t1"]);
        assert_eq!(project.column("inbox", "kind"), ["unknown-outcome"]);
    }
}

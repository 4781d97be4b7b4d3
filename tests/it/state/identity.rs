//! The default state folder belongs to a project, not to a path.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use super::*;

/// `None` on a file system that keeps no time of birth, where a project is known by its path.
fn project() -> Option<Project> {
    let project = Project::new(WORKER);
    project.dir.metadata().unwrap().created().is_ok().then_some(project)
}

/// Runs a command with no `--state-dir`.
#[track_caller]
fn run(project: &Project, code: i32, args: &[&str]) -> Ran {
    let mut command = Command::new(BINARY);
    command.current_dir(&project.dir).envs(project.variables()).args(args);
    project.spawn_command(command).exits(code)
}

fn count(project: &Project, listing: &str) -> usize {
    run(project, 0, &[listing, "--json"]).json().as_array().unwrap().len()
}

fn state_folder(project: &Project) -> PathBuf {
    let checked = run(project, 0, &["check", "--offline"]).stdout;
    let journal = checked.lines().find_map(|line| line.split_once("journal ")).unwrap().1;
    Path::new(journal).parent().unwrap().into()
}

fn make_anew(project: &Project) {
    fs::remove_dir_all(&project.dir).unwrap();
    project.configure(WORKER);
}

#[test]
fn the_state_follows_a_renamed_project_and_not_a_copy() {
    let Some(mut project) = project() else { return };
    run(&project, 3, &["run", &script([project.append("x")])]);
    let [first, renamed, copy] = ["project", "renamed", "copy"].map(|name| project.dir.with_file_name(name));
    fs::rename(&first, &renamed).unwrap();
    assert!(Command::new("cp").arg("-a").args([&renamed, &copy]).status().unwrap().success());
    project.dir = first;
    project.configure(WORKER);
    assert_eq!(count(&project, "inbox"), 0);
    project.dir = copy;
    assert_eq!(count(&project, "inbox"), 0);
    project.dir = renamed;
    assert_eq!(count(&project, "inbox"), 1);

    // As an editor saves.
    project.write("draft", &project.read("flightdeck.yaml").unwrap());
    fs::rename(project.path("draft"), project.path("flightdeck.yaml")).unwrap();
    assert_eq!(count(&project, "inbox"), 1);

    let state = state_folder(&project);
    fs::rename(project.path("flightdeck.yaml"), project.path("team.yaml")).unwrap();
    run(&project, 0, &["-c", "team.yaml", "inbox"]).says(state.to_str().unwrap());
}

#[test]
fn a_new_project_at_the_same_path_inherits_no_rules_and_is_told_of_the_old_journal() {
    // An earlier Flightdeck did not write `project.json`.
    for is_recorded in [true, false] {
        let Some(project) = project() else { return };
        let prompt = script([project.append("x")]);
        run(&project, 3, &["run", &prompt]);
        run(&project, 0, &["rules", "add", "allow", "test__append"]);
        run(&project, 0, &["run", &prompt]);
        let old = state_folder(&project);
        if !is_recorded {
            let _ = fs::remove_file(old.join("project.json"));
        }
        make_anew(&project);
        run(&project, 3, &["run", &prompt]).says(old.to_str().unwrap());
        assert!(project.lines().is_empty());
        assert!(!run(&project, 0, &["tasks"]).stderr.contains("earlier project"));
        run(&project, 0, &["--state-dir", old.to_str().unwrap(), "rules"]).says("test__append");
    }
}

#[test]
fn the_state_folder_of_an_earlier_flightdeck_is_found() {
    let Some(mut project) = project() else { return };
    run(&project, 0, &["run", "go"]);
    let state = state_folder(&project);
    let by_path = flightdeck::protocol::Hash::of(project.path("flightdeck.yaml").as_bytes()).to_string();
    assert!(state.ends_with(&by_path[..16]));
    let _ = fs::remove_file(state.join("project.json"));
    assert_eq!(count(&project, "tasks"), 1);
    let renamed = project.dir.with_file_name("renamed");
    fs::rename(&project.dir, &renamed).unwrap();
    project.dir = renamed;
    assert_eq!(count(&project, "tasks"), 1);
}

//! The state folder is private, and no write is sent that it cannot record.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::json;

use super::*;

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

fn open_to_all(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
}

/// The files at or below `path` that another user could read.
fn readable_by_others(path: &Path) -> Vec<PathBuf> {
    if mode(path) & 0o077 == 0 {
        return Vec::new();
    }
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| readable_by_others(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

#[test]
fn an_existing_folder_is_made_private() {
    let project = Project::new(WORKER);
    open_to_all(&project.state);
    project.ok(&["run", "go"]);
    assert_eq!(mode(&project.state), 0o700);
    assert!(project.state.join("journal.db").exists());
}

#[test]
fn a_folder_with_the_users_own_files_is_left_as_it_is() {
    let mut project = Project::new("agents: { worker: { mcp_servers: [workspace] } }\nmonitoring: {}\n");
    project.write("logs/mine.log", "my own line");
    project.state = project.dir.clone();
    [project.dir.clone(), project.dir.join("logs")].iter().for_each(|folder| open_to_all(folder));
    let before = readable_by_others(&project.dir).len();
    project.ok(&["run", &script([call("workspace__read_file", json!({"path": "logs/mine.log"}))])]).says("my own line");
    assert_eq!((mode(&project.dir), readable_by_others(&project.dir).len()), (0o755, before));
    assert_eq!(project.list("tasks").len(), 1);
}

#[test]
fn a_journal_that_is_already_among_other_files_is_kept_and_made_private() {
    let project = Project::new(&format!("{WORKER}monitoring: {{}}\n"));
    project.ok(&["run", "go"]);
    let notes = project.state.join("notes.txt");
    fs::write(&notes, "").unwrap();
    fs::set_permissions(&notes, Permissions::from_mode(0o644)).unwrap();
    [project.state.clone(), project.state.join("logs")].iter().for_each(|folder| open_to_all(folder));
    project.ok(&["run", "again"]).says("t2");
    assert_eq!(readable_by_others(&project.state), [notes]);
}

#[test]
fn no_write_is_sent_once_the_journal_is_gone_or_replaced() {
    let accidents: [fn(&Path); 5] = [
        |state| fs::remove_dir_all(state).unwrap(),
        |state| fs::remove_file(state.join("journal.db")).unwrap(),
        |state| fs::remove_file(state.join("journal.db-wal")).unwrap(),
        |state| fs::write(state.join("journal.db-wal"), "").unwrap(),
        |state| {
            fs::rename(state, state.with_extension("old")).unwrap();
            copy(&state.with_extension("old"), state);
        },
    ];
    for accident in accidents {
        let project = Project::new(&format!("{WORKER}{ALLOW}"));
        let second = json!({"calls": [project.append("two")], "after": project.path("go")});
        let run = project.spawn(&["run", &script([project.append("one"), second])]);
        wait_until("the second request", || project.model.asked().len() == 2);
        accident(&project.state);
        project.write("go", "");
        run.exits(1).says("was deleted or replaced");
        assert_eq!(project.lines(), ["one"]);
    }
}

#[test]
fn a_copy_leaves_the_live_engine_and_its_work_alone() {
    // A long path puts the socket outside the folder.
    for name in ["state".into(), "s".repeat(120)] {
        let mut project = Project::new(WORKER);
        let original = project.state.with_file_name(name);
        project.state = original.clone();
        let engine = serve(&project);
        let [idle, busy] = ["idle", "busy"].map(|name| original.with_file_name(name));
        copy(&original, &idle);
        project.exits(3, &["run", &script([project.append("x")])]);
        copy(&original, &busy);

        project.state = idle;
        project.ok(&["resume"]);
        project.state = busy;
        project.exits(1, &["resume", "--on-ask", "allow"]).says("is a copy of");
        project.state = original;
        project.ok(&["resume", "--on-ask", "allow"]);
        assert_eq!(project.lines(), ["x"]);
        engine.signal(rustix::process::Signal::TERM);
        engine.finish();
    }
}

#[test]
fn an_engine_whose_folder_was_deleted_leaves_the_next_engines_socket() {
    let project = Project::new(WORKER);
    let first = serve(&project);
    fs::remove_dir_all(&project.state).unwrap();
    let _second = serve(&project);
    first.signal(rustix::process::Signal::TERM);
    first.finish();
    assert!(project.state.join("control.json").exists());
    project.ok(&["run", "go"]);
}

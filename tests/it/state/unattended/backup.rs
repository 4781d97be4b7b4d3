//! `backup`.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::*;

#[test]
fn a_backup_of_a_live_folder_is_whole_private_and_repeats_no_write() {
    let mut project = Project::new(PRICED);
    project.exits(1, &["backup", "copy"]).says("nothing to back up");
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.url();
    project.ok(&["run", &"long ".repeat(1000)]);
    project.exits(3, &["run", &script([project.append("once")])]);
    project.ok(&["backup", "backups/copy"]);
    project.exits(1, &["backup", "backups/copy"]).says("not empty");
    assert_eq!(project.dir.join("backups").read_dir().unwrap().count(), 1);

    let (tasks, token) = (project.list("tasks"), std::fs::read_to_string(project.state.join("token")).ok());
    project.state = project.dir.join("backups/copy");
    assert_eq!(project.state.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_eq!((project.list("tasks"), project.read("backups/copy/token")), (tasks, token));
    project.exits(1, &["resume", "--on-ask", "allow"]).says("is still running");
    server.kill();
    project.exits(3, &["resume", "--on-ask", "allow"]);
    assert!(project.lines().is_empty());
    project.ok(&["approve", "c1"]);
    project.ok(&["resume"]);
    assert_eq!(project.lines(), ["once"]);
}

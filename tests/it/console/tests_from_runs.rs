//! Saving a run as a test, and opening a failed test, in a terminal. The model is scripted.

use super::{binary::*, pty::Pty};
use crate::support::*;

#[test]
fn a_key_saves_the_run_and_its_failure_opens_at_the_step_that_differs() {
    let project = Project::new("agents: { lead: { instructions: Be careful. } }");
    let mut console = open(&project);
    start(&mut console, "Say it");
    console.sees("Answer · lead t1").press("T").sees("save as a test").sees("holds all that the agents read");
    console.press("my job\r").sees("a case's name is made of").press("\x7f\x7f\x7f\x7f-job\r").sees("Wrote");
    assert_eq!(console.press("q").finish(), 0);

    let mut passing = Pty::spawn(&project.command(&["test", "my-job", "--offline"]), (100, 30));
    passing.receives("0/1").sees("1 passed");

    project.configure("agents: { lead: { instructions: Be quick. } }");
    let mut failing = Pty::spawn(&project.command(&["test", "--offline", "--open"]), (100, 40));
    failing.sees("it has left the recording").sees("+Be quick.").sees("w rewind");
    assert_eq!(failing.press("q").finish(), 1);
}

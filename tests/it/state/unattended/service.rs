//! `service`.

use crate::support::*;

#[test]
fn service_files_quote_paths_and_hold_no_key() {
    let mut project = Project::new(TEAM);
    project.env.push(("MODEL_KEY".into(), "sk-0123456789abcdef".into()));
    let file = "50% \"R&D\" $x/flightdeck.yaml";
    project.write(file, &project.read("flightdeck.yaml").unwrap());
    let [unit, plist] =
        ["systemd", "launchd"].map(|manager| project.ok(&["-c", file, "service", manager, "--listen", "7500"]));
    unit.says(r#"/50%% \"R&D\" $$x/flightdeck.yaml" "--state-dir""#).says(r#""serve" "--listen" "127.0.0.1:7500""#);
    plist.says("/50% \"R&amp;D\" $x/flightdeck.yaml</string>").says("<string>127.0.0.1:7500</string>");
    assert!(unit.stdout.starts_with("[Unit]\n") && plist.stdout.ends_with("</plist>\n"));
    assert!(!(unit.stdout + &plist.stdout).contains("sk-0123"));
}

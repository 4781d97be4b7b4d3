use super::*;
use crate::support::*;

#[test]
fn a_damaged_export_is_refused_with_its_name() {
    let project = Project::new(TEAM);
    let work = [project.append("a"), call("publish_artifact", json!({"name": "a", "content": "x".repeat(600)}))];
    project.ok(&["run", &script([delegate("worker", work)]), "--on-ask", "allow"]);
    project.ok(&["export", "t1", "-o", "whole.jsonl"]);
    let mut lines: Vec<Value> =
        project.read("whole.jsonl").unwrap().lines().map(|line| line.parse().unwrap()).collect();
    // Without its last line no file is whole, so none opens a console.
    lines.pop();
    for_any(60, (misshapen(lines.clone().into()), any::<[Index; 2]>()), |(changed, [dropped, doubled])| {
        let mut changed = changed.as_array().filter(|lines| lines.len() > 1).unwrap_or(&lines).clone();
        changed.remove(dropped.index(changed.len()));
        changed.push(doubled.get(&changed).clone());
        project.write("damaged.jsonl", &changed.iter().map(|line| format!("{line}\n")).collect::<String>());
        project.exits(2, &["replay", "damaged.jsonl"]).says("damaged.jsonl: ");
    });
}

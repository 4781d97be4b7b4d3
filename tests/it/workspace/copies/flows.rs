//! Flows whose nodes work in a private copy.

use super::*;

fn with_flow(flow: &Value) -> Vec<Project> {
    let projects = projects(&format!("{CLUSTER}  job: {{ flow: flow.yaml, isolation: copy, subagents: [coder] }}\n"));
    for project in &projects {
        project.write("flow.yaml", &flow.to_string());
    }
    projects
}

fn shell_node(command: &str, needs: &[&str]) -> Value {
    json!({"tool": "workspace__shell", "arguments": {"command": command}, "needs": needs})
}

#[test]
fn the_nodes_and_sub_agents_of_a_flow_share_its_copy_and_one_review() {
    let flow = json!({"nodes": {
        "edit": shell_node("sed -i s/^1$/one/ a.txt", &[]),
        "each": {"tool": "workspace__write_file", "for_each": ["x", "y"], "arguments": {"path": "{{ item }}", "content": "new"}},
        "fix": {"agent": "coder", "needs": ["edit", "each"], "description": "{{ input }}"},
        "show": shell_node("cat x y b.txt", &["fix"]),
    }});
    for project in with_flow(&flow) {
        project.exits(3, &["run", &script([shell("head -1 a.txt > b.txt")]), "--agent", "job"]);
        assert_eq!((project.read("a.txt").unwrap().as_str(), project.read("x")), (LINES, None));
        project.ok(&["approve", &waiting_review(&project)]);
        project.ok(&["resume"]).says("newnewone");
        assert_eq!(["b.txt", "x", "y"].map(|file| project.read(file).unwrap()), ["one\n", "new", "new"]);
    }
}

#[test]
fn a_failed_flow_applies_nothing_and_its_fork_goes_on_with_its_files() {
    let flow = |last: &str| json!({"nodes": {"edit": shell_node("echo once >> a.txt", &[]), "last": shell_node(last, &["edit"])}});
    for project in with_flow(&flow("false")) {
        project.exits(1, &["run", "go", "--agent", "job"]);
        assert_eq!(project.read("a.txt").unwrap(), LINES);
        project.ok(&["diff", "t1"]).says("+once");

        project.write("flow.yaml", &flow("true").to_string());
        project.ok(&["fork", "t1"]);
        project.ok(&["resume", "--on-ask", "allow"]);
        assert_eq!(project.read("a.txt").unwrap(), format!("{LINES}once\n"));
    }
}

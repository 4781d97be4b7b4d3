//! The daily and monthly budgets.

use super::*;

fn with_budget(budget: &str) -> String {
    format!("{PRICED}budget: {budget}\n")
}

#[test]
fn work_waits_behind_one_item_and_an_approval_grants_one_more_budget() {
    let project = Project::new(&with_budget("{ monthly: { max_cost: 1.5 } }"));
    project.ok(&["run", "one"]);
    project.ok(&["run", "two"]);
    // Dropping history frees no budget.
    project.ok(&["prune", "--older-than", "0"]).says("Dropped 1 run");
    project.exits(3, &["run", "three"]).says("the monthly budget is used up").says("$2.00 was spent this month");
    project.exits(3, &["run", "four", "--on-ask", "allow"]);
    assert_eq!(project.column("inbox", "held_tasks"), [r#"["t3","t4"]"#]);
    assert_eq!(project.model.asked().len(), 2);

    project.ok(&["approve", "c1", "--resume"]).says("Released 2 tasks");
    project.exits(3, &["run", "five"]).says("$4.00 was spent");
    project.ok(&["deny", "c2"]);
    assert_eq!(project.task("t5")["code"], "budget");
    assert_eq!(project.model.asked().len(), 4);
}

#[test]
fn a_run_is_held_between_its_steps_and_goes_on_in_a_new_period() {
    let project = Project::new(&with_budget("{ daily: { max_tokens: 1 } }"));
    let prompt = crate::support::script([project.append("once"), "finished".into()]);
    project.exits(3, &["run", &prompt, "--on-ask", "allow"]).says("budget.daily.max_tokens");
    project.exits(3, &["resume"]);
    backdate(&project, 2);
    project.ok(&["resume"]).says("finished");
    assert_eq!(project.lines(), ["once"]);
}

#[test]
fn raising_the_budget_releases_work_in_a_running_engine() {
    let project = Project::new(&with_budget("{ monthly: { max_cost: 0.5 } }"));
    let mut server = project.spawn(&["serve", "--listen", "127.0.0.1:0"]);
    server.url();
    project.ok(&["run", "one"]);
    project.exits(3, &["run", "two"]);
    project.configure(&with_budget("{ monthly: { max_cost: 5 } }"));
    project.ok(&["reload"]).says("budget");
    project.await_task("t2", "state", "completed");
    assert!(project.list("inbox").is_empty());
}

#[test]
fn a_budget_that_cannot_be_kept_is_refused() {
    let project = Project::new(PRICED);
    for (budget, error) in
        [("{}", "has no limit"), ("{ max_cost: -1 }", "more than 0"), ("{ max_cost: 1 }", "no price")]
    {
        project.configure(&format!("agents: {{ a: {{}} }}\nbudget: {{ daily: {budget} }}"));
        project.exits(2, &["check", "--offline"]).says(error);
    }
}

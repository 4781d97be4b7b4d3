//! The Changes view: on a running task, on one step, and as a review from the inbox.

use std::sync::Arc;

use flightdeck::protocol::*;
use serde_json::{Value, json};

use super::{scene::*, stage::Stage};

const CART: &str = "diff --git a/shop/cart.py b/shop/cart.py\n--- a/shop/cart.py\n+++ b/shop/cart.py\n\
    @@ -3,3 +3,3 @@\n def total(items):\n-    return sum(items) - 1\n+    return sum(items)\n \n\
    @@ -40,2 +40,3 @@\n def tax(amount):\n+    amount = round(amount, 2)\n     return amount * RATE\n";
const OTHERS: &str = "diff --git a/logo.png b/logo.png\nnew file mode 100644\nGIT binary patch\nliteral 1\nIcmZ?d\n\n\
    diff --git a/old notes.md b/old notes.md\ndeleted file mode 100644\n--- a/old notes.md\n+++ /dev/null\n\
    @@ -1 +0,0 @@\n-gone \x1b[2J\n";

fn copy_state(files: &str) -> CopyState {
    CopyState { base: Hash::of(b"base"), files: Hash::of(files.as_bytes()) }
}

fn working(width: u16, height: u16) -> Stage {
    let mut stage = Stage::new(width, height);
    stage.create(NewTask { is_isolated: true, ..new_task(1, None, "lead", "Fix the cart") });
    stage.emit(EventKind::CopyRecorded { task: TaskId(1), state: copy_state("base") });
    stage
}

/// With the review of c1 in the inbox.
fn proposed(width: u16, height: u16) -> (Stage, Seq) {
    let mut stage = working(width, height);
    stage.step(1, "Fixed.", Vec::new());
    let call = new_call(1, APPLY_CHANGES, json!({}));
    stage.emit(EventKind::ApplyBegun { task: TaskId(1), call, result: text("Fixed.") });
    let changes = ProposedChanges {
        state: copy_state("new"),
        patch: stage.blob(&format!("{CART}{OTHERS}")),
        paths: ["shop/cart.py", "logo.png", "old notes.md"].map(Into::into).into(),
        added: 2,
        removed: 2,
        protected: None,
        check: Some(CheckOutcome { command: "pytest -q".into(), passed: false, output: text("1 failed, 4 passed") }),
    };
    stage.emit(EventKind::ChangesProposed { call: CallId(1), changes: Arc::new(changes) });
    let raised = stage.ask(1, 1);
    stage.settle();
    (stage, raised)
}

/// The decision that these keys send from the review.
fn decision(keys: &str) -> InboxDecision {
    let (mut stage, at) = proposed(80, 24);
    match stage.press("a⏎").press(keys).sent().as_slice() {
        [Command::Resolve { item: CallId(1), raised, decision, .. }] if *raised == at => decision.clone(),
        other => panic!("{other:?}"),
    }
}

fn approval(choice: Value) -> InboxDecision {
    InboxDecision::Approve { arguments: Some(choice) }
}

#[test]
fn a_review_at_both_sizes() {
    for (width, height) in [(80, 24), (160, 45)] {
        let (mut stage, _) = proposed(width, height);
        stage.press("a").shows("failed: pytest -q").shows("3 files");
        insta::assert_snapshot!(format!("review_at_{width}"), stage.press("⏎ ]").screen());
    }
}

#[test]
fn all_or_some_of_the_changes_are_applied_or_committed() {
    assert_eq!(decision("y"), InboxDecision::Approve { arguments: None });
    assert_eq!(decision("] y"), approval(json!({"hunks": {"shop/cart.py": [2]}})));
    assert_eq!(decision("f⇥⇥ y"), approval(json!({"files": ["shop/cart.py", "old notes.md"]})));
    assert_eq!(decision("]] [[ y"), approval(json!({"files": ["logo.png"], "hunks": {"shop/cart.py": [1]}})));
    assert_eq!(decision("fBfix/cart⏎"), approval(json!({"files": ["shop/cart.py"], "branch": "fix/cart"})));
}

#[test]
fn a_comment_goes_back_with_its_line() {
    let answer = |text: &str| InboxDecision::Answer { text: text.into() };
    assert_eq!(decision("]jjcWhy?⏎"), answer("On shop/cart.py:41:\n> amount = round(amount, 2)\nWhy?"));
    assert_eq!(decision("jjcKeep⏎"), answer("On shop/cart.py:4, which you removed:\n> return sum(items) - 1\nKeep"));
    let sent = proposed(80, 24).0.press("aeAdd a test⏎").sent();
    assert!(matches!(&sent[..], [Command::Resolve { decision, .. }] if *decision == answer("Add a test")), "{sent:?}");
}

#[test]
fn nothing_is_decided_on_a_patch_that_was_not_drawn_and_the_review_closes_with_its_item() {
    let (mut stage, _) = proposed(80, 24);
    assert_eq!(stage.press("a").burst("⏎y").sent(), []);
    stage.press("v").shows("1 failed, 4 passed").press("⎋⇥⇥").shows("-gone ␛[2J");
    stage.end_call(1, CallState::Denied, "no").lacks("Review ·");
}

#[test]
fn the_view_follows_a_running_task_and_shows_one_step() {
    let mut stage = working(80, 24);
    stage.step(1, "Editing.", Vec::new()).lacks("Changes of lead").press("C").shows("No files have changed.");
    stage.changes = [(None, format!("{CART}{OTHERS}")), (Some(1), CART.into())].into();
    stage.emit(EventKind::CopyRecorded { task: TaskId(1), state: copy_state("new") });
    assert_eq!(stage.shows("3 files +2 −2").shows("hunk 1/2").press("]").shows("hunk 2/2").press("y").sent(), []);
    stage.press("⎋4").shows("Changes of lead").press("⏎").shows("3 files");
    stage.press("⎋]C").shows("lead t1, step 1").shows("1 file +2 −1");
}

#[test]
fn the_view_fits_any_screen() {
    for (width, height) in [(1, 1), (12, 5), (40, 10), (120, 4)] {
        proposed(width, height).0.press("a⏎]]]G[[⇥ v").screen();
    }
    proposed(40, 12).0.press("a⏎").shows("cart.py");
}

#[test]
fn changes_that_were_taken_back_are_no_longer_accepted() {
    let (mut stage, _) = proposed(160, 45);
    stage.end_call(1, CallState::Ok, "Applied.").end(1, TaskState::Completed, "Fixed.").press("4").shows("accepted");
    stage.create(new_task(2, Some(1), "lead", "Undo"));
    stage.step(2, "", vec![NewCall { undoes: Some(CallId(1)), ..new_call(2, APPLY_CHANGES, json!({})) }]);
    stage.end_call(2, CallState::Ok, "Applied.").shows("undone").lacks("accepted");
}

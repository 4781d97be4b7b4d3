//! The conversation view and its composer, on scripted events.

use crossterm::event::{Event as Input, KeyCode, KeyModifiers};
use flightdeck::protocol::*;
use serde_json::json;

use super::{scene::*, stage::Stage};

fn answered(answer: &str) -> Stage {
    let mut stage = Stage::new(80, 24);
    stage.create(new_task(1, None, "lead", "First question")).step(1, answer, vec![]);
    stage.end(1, TaskState::Completed, answer);
    stage
}

fn fork(task: u32, parent: Option<u32>, agent: &str, from: u32, keeps: u32) -> NewTask {
    let (from, keep) = (TaskId(from), (1..=keeps).collect());
    let (adopts, corrections, ask_again) = Default::default();
    let fork = Fork { from, replaces: from, keep, adopts, model: None, corrections, ask_again };
    NewTask { fork: Some(fork), ..new_task(task, parent, agent, "First question") }
}

fn follow_up(task: u32, at: u32, text: &str) -> Command {
    let spec = ForkSpec { task: TaskId(task), at: Some(at), note: Some(text.into()), ..ForkSpec::default() };
    Command::Fork { spec, confirmed: Vec::new(), undo: false }
}

fn approves(commands: &[Command]) -> bool {
    commands.iter().any(|command| matches!(command, Command::Resolve { .. }))
}

#[test]
fn a_sub_agent_is_entered_and_its_calls_unfold_and_lead_to_the_inspector() {
    let mut stage = Stage::sales_report(160, 45);
    stage.press("⏎").shows("Conversation · lead t1").shows("I will split this five ways.").shows("promos t4");
    stage.press("kkk⏎").shows("lead t1 › promos t4").shows("connection refused").shows("HTTP 503 four times");
    stage.lacks("summer,15%").press("kkkk⏎").shows("summer,15%").press("v").shows("Step 1 of 3");
    stage.press("⎋ ").lacks("summer,15%").press("⎋").shows("I will split this five ways.");
}

#[test]
fn a_reply_is_rendered_while_it_streams_and_its_reasoning_is_folded() {
    let (mut stage, task) = (Stage::new(80, 24), TaskId(1));
    stage.create(new_task(1, None, "lead", "Go")).emit(EventKind::StepBegun { task, context_tokens: 1, window: 9 });
    stage.press("⏎").shows("waiting for the model");
    stage.app.signal(LiveUpdate::Delta { task, step: 1, text: "It is **bold**.\n\n- one".into() });
    stage.shows("It is bold.").shows("• one");
    let (reasoning, usage) = (Some(text("Let me think.\nA second thought.")), Usage::default());
    stage.emit(EventKind::Replied {
        task,
        text: text("Done."),
        reasoning,
        extra: None,
        usage,
        calls: vec![],
        model: None,
        cut_off: false,
    });
    stage.shows("▸ Reasoning").lacks("A second thought.").press("kk ").shows("A second thought.");
}

#[test]
fn a_write_unfolds_to_its_diff_and_is_listed_with_the_answer() {
    let edit = json!({ "path": "a.txt", "old_string": "two", "new_string": "2" });
    let mut stage = Stage::with_calls(vec![new_call(1, "workspace__edit_file", edit)]);
    stage.emit(EventKind::CallStarted { call: CallId(1), writes: true });
    let restore = Some(text(&json!({ "path": "a.txt", "content": "one\ntwo\n" }).to_string()));
    let output = CallOutput { text: text("Updated."), restore, ..CallOutput::default() };
    stage.emit(EventKind::CallEnded { call: CallId(1), state: CallState::Ok, output });
    stage.step(1, "It is **done**.", vec![]).end(1, TaskState::Completed, "It is **done**.");
    stage.shows("Answer · lead t1").shows("│ It is done.").shows("Changed   a.txt").shows("4 Artifacts");
    stage.press("⏎kkk⏎").shows(" one").shows("-two").shows("+2");
}

#[test]
fn an_approval_is_answered_in_place_but_not_by_a_stray_key() {
    let waiting = || {
        let mut stage = Stage::with_calls(vec![new_call(1, "send", json!({ "to": "all" }))]);
        stage.press("⏎").ask(1, 1);
        stage.shows("lead wants to call send").shows("\"all\"");
        stage
    };
    assert!(!approves(&waiting().wait(50).press("y").shows("only just appeared").sent()));
    for words in ["python", "say", "key", "really", "my yes⏎"] {
        let mut stage = waiting();
        stage.wait(1000);
        for key in words.chars() {
            stage.wait(180).press(&key.to_string());
        }
        assert!(!approves(&stage.sent()), "{words}");
    }
    assert!(approves(&waiting().wait(1000).press("y").sent()));
}

#[test]
fn the_composer_answers_only_a_question_that_was_on_view_before_the_typing_began() {
    let mut stage = Stage::with_calls(vec![new_call(1, "ask", json!({}))]);
    let raised = stage.press("mhur").raise(1, 1, ItemKind::Question, "Which quarter?", None);
    assert_eq!(stage.press("ry⏎").sent(), [Command::Steer { task: TaskId(1), text: "hurry".into() }]);
    let decision = InboxDecision::Answer { text: "Q3".into() };
    let answer = Command::Resolve { item: CallId(1), raised, decision, by_person: true };
    assert_eq!(stage.press("⎋m").shows("Your answer").press("Q3⏎").sent(), [answer]);
}

#[test]
fn follow_ups_are_one_conversation_and_one_row_and_a_retried_attempt_folds_away() {
    let mut stage = answered("First answer");
    assert_eq!(stage.press("mSecond question⏎").sent(), [follow_up(1, 1, "Second question")]);
    assert_eq!(stage.press("too soon⏎").shows("still on its way").sent(), []);
    let (task, from) = (TaskId(2), Participant::Operator);
    stage.create(fork(2, None, "lead", 1, 1));
    let (message, text) = (MessageKind::Steer, text("Second question"));
    stage.emit(EventKind::MessageSent { task, message, from, to: Participant::Task(task), text, notice: None });
    stage.step(2, "Wrong answer", vec![]).shows("First answer").shows("Second question").lacks("Earlier attempt");
    stage.press("⎋⎋").shows("lead 2 turns").shows("1/1").lacks("steer");

    stage.end(2, TaskState::Failed, "it broke").create(fork(3, None, "lead", 2, 1)).step(3, "Right answer", vec![]);
    stage.shows("lead attempt 2").shows("1/1").press("l").shows("2/2").press("h").shows("1/1");
    stage.press("⏎").shows("Earlier attempt lead t2, failed: it broke").shows("Right answer").lacks("Wrong answer");
    stage.press("kkk⏎").shows("Wrong answer").shows("replaced by t3");
}

#[test]
fn a_message_that_is_refused_or_left_unsent_is_not_lost_and_earlier_ones_can_be_recalled() {
    let mut stage = answered("Yes.");
    stage.refusal = Some("not now".into());
    stage.press("mmy words⏎").shows("not now").shows("› my words").press("⎋1m").shows("› my words");
    stage.chord(KeyModifiers::NONE, KeyCode::Up).shows("› First question");
    stage.chord(KeyModifiers::NONE, KeyCode::Down).shows("› my words").sent();
    stage.refusal = None;
    assert_eq!(stage.press("⏎").sent(), [follow_up(1, 1, "my words")]);
}

#[test]
fn the_composer_completes_skills_files_and_artifacts_and_names_a_pasted_image() {
    let mut stage = Stage::sales_report(80, 24);
    stage.press("m/ch").shows("Draws charts").press("⇥@promo").shows("data/promos.csv").press("⏎@notes⇥@stats⇥");
    stage.input(Input::Paste("'/shop/a b.png'".into())).lacks("Copy the image");
    let text = "Use the skill charts: @data/promos.csv @\"my notes.md\" artifact a1 (stats.json) @\"/shop/a b.png\" ";
    assert_eq!(stage.press("⏎").sent(), [Command::Steer { task: TaskId(1), text: text.into() }]);
    stage.end_call(9, CallState::Denied, "no").input(Input::Paste("/elsewhere/b.png".into())).shows("Copy the image");
}

#[test]
fn a_long_answer_opens_at_its_start_and_every_line_can_be_reached_in_both_directions() {
    let answer: String = (1..=60).map(|number| format!("line {number}.\n")).collect();
    for (down, up) in [(KeyCode::Down, KeyCode::Up), (KeyCode::PageDown, KeyCode::PageUp)] {
        let mut stage = answered(&answer);
        stage.shows("read all of it").press("⏎").shows("line 1.").shows("more below");
        for key in [down, up] {
            let seen: String =
                (0..30).map(|_| stage.screen() + &stage.chord(KeyModifiers::NONE, key).screen()).collect();
            assert!(answer.lines().all(|line| seen.contains(line)), "{key}");
        }
        stage.shows("First question");
    }
}

#[test]
fn only_the_steps_on_view_are_fetched() {
    let mut stage = Stage::new(80, 24);
    stage.create(new_task(1, None, "lead", "Go"));
    for number in 1..=2000 {
        let (task, text) = (TaskId(1), stage.blob(&format!("Reply {number}.")));
        if (50..1950).contains(&number) {
            // The stage panics if the console asks for one of these.
            stage.blobs.remove(&text.hash());
        }
        stage.emit(EventKind::StepBegun { task, context_tokens: 1, window: 9 });
        let usage = Usage::default();
        stage.emit(EventKind::Replied {
            task,
            text,
            reasoning: None,
            extra: None,
            usage,
            calls: vec![],
            model: None,
            cut_off: false,
        });
    }
    stage.press("⏎").shows("Reply 2000.").press("g").shows("Reply 1.").press("⇟").lacks("Reply 1.");
    stage.press("G").shows("Reply 2000.");
}

#[test]
fn the_top_line_does_not_count_tasks_that_wait_for_the_operator_as_working() {
    let mut stage = Stage::with_calls(vec![new_call(1, "task", json!({}))]);
    stage
        .create(new_task(2, Some(1), "mailer", "Send"))
        .emit(EventKind::Delegated { call: CallId(1), child: TaskId(2) });
    stage.step(2, "", vec![new_call(2, "send", json!({}))]).shows("2 working").ask(2, 2);
    stage.shows("1 needs you").lacks("working");
}

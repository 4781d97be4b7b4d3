//! Decides whether a model's answer is its task's result: it must fit the output schema, and satisfy the reviewer.

use serde_json::{Value, json};

use super::new_call;
use crate::{
    config::{Agent, CompiledSchema, Reviewer},
    engine::{
        Context, Result,
        task::{end, limits},
    },
    protocol::{json::Exact, *},
};

const REVIEW: &str = include_str!("../../../assets/prompts/review.md");
const APPROVAL: &str = "APPROVED";

/// For a task whose last step is an answer. It ends the task, starts a review, or tells the model what to fix.
pub fn check_answer(cx: &mut Context, agent: &Agent, id: TaskId) -> Result {
    let task = &cx.state.tasks[&id];
    let Some((step, reply)) = task.steps.last().and_then(|step| Some((step, step.reply.as_ref()?))) else {
        return Ok(());
    };
    if task.limit.is_some() {
        return limits::finish_early(cx, id);
    }
    let (answer, review) = (reply.text.clone(), step.calls.first().copied());
    let mut result = answer.clone();
    if agent.has_json_output() {
        match validate_output(agent, &cx.journal.text(&answer)?) {
            Ok(output) => result = cx.journal.store(&output),
            Err(error) => {
                ask_for_repair(cx, agent, id, &error);
                return Ok(());
            }
        }
    }
    match (&agent.reviewer, review) {
        (Some(reviewer), None) => begin_review(cx, id, reviewer, &answer)?,
        (Some(reviewer), Some(review)) if !passes_review(cx, agent, id, reviewer, review)? => {}
        _ => end::complete(cx, id, result),
    }
    Ok(())
}

fn ask_for_repair(cx: &mut Context, agent: &Agent, id: TaskId, error: &str) {
    let task = &cx.state.tasks[&id];
    let answers = task.steps[task.kept_steps()..].iter().filter(|step| step.calls.is_empty()).count();
    if answers > agent.max_repairs {
        let reason =
            format!("its result still does not fit after {} repair(s) (max_repairs): {error}", agent.max_repairs);
        end::fail(cx, id, FailureCode::Output, &reason);
    } else {
        let text = format!("That is not a valid result: {error}. Reply with only the corrected JSON.");
        cx.steer(id, Participant::Engine, &text);
    }
}

fn begin_review(cx: &mut Context, id: TaskId, reviewer: &Reviewer, answer: &Payload) -> Result {
    let artifacts: String =
        cx.state.outputs(id).iter().map(|made| format!("\n- artifact {} {}", made.id, made.name)).collect();
    let (work, answer) = (cx.journal.text(&cx.state.tasks[&id].description)?, cx.journal.text(answer)?);
    let criteria = reviewer.criteria.trim();
    let description = format!("{REVIEW}\n# Criteria\n{criteria}\n\n# Task\n{work}\n\n# Result\n{answer}{artifacts}");
    let arguments = json!({"agent": reviewer.agent, "description": cx.secrets.redact(&description)});
    let call = new_call(cx, "review", &arguments.to_string());
    cx.emit(id, EventKind::ReviewBegun { task: id, call });
    Ok(())
}

fn passes_review(cx: &mut Context, agent: &Agent, id: TaskId, reviewer: &Reviewer, review: CallId) -> Result<bool> {
    let task = &cx.state.tasks[&id];
    let Some((output, failed)) = cx.state.result_for(task, &cx.state.calls[&review]) else { return Ok(false) };
    let verdict = cx.journal.text(&output.text)?;
    let rounds = task.steps[task.kept_steps()..].iter().filter(|step| step.reviewed).count();
    if failed {
        let reason = format!("its review could not be made: {}", summary_line(&verdict, 500));
        end::fail(cx, id, FailureCode::Review, &reason);
    } else if approves(&verdict) {
        return Ok(true);
    } else if rounds >= reviewer.max_rounds.get() as usize {
        let (name, verdict) = (&reviewer.agent, summary_line(&verdict, 500));
        let reason = format!("was not approved by {name} in {rounds} round(s) (reviewer.max_rounds): {verdict}");
        limits::stop_at_limit(cx, agent, id, FailureCode::Review, &reason);
    } else {
        let text = format!("The reviewer asks for changes. Make them, and give your whole result again.\n\n{verdict}");
        cx.steer(id, cx.state.calls[&review].child.into(), &text);
    }
    Ok(false)
}

/// The first line must be the word alone: "not approved" and "approved, but" are not approvals.
fn approves(verdict: &str) -> bool {
    let first_line = verdict.trim().lines().next().unwrap_or_default();
    first_line.trim_matches(|c: char| !c.is_alphanumeric()).eq_ignore_ascii_case(APPROVAL)
}

/// The result as compact JSON with only the chosen fields, or why it does not fit.
pub fn validate_output(agent: &Agent, text: &str) -> Result<String, String> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| Some(rest.strip_suffix("```")?.split_once('\n')?.1));
    let mut output = Exact::parse(fenced.unwrap_or(text)).map_err(|error| format!("it is not JSON ({error})"))?;
    check_schema(agent.output_schema.as_ref(), &output)?;
    keep_fields(&mut output, &agent.output_fields)?;
    Ok(output.to_string())
}

/// The description that a task is given, once its structured input has been checked and narrowed.
pub fn validate_input(agent: &Agent, description: &str, input: Option<Value>) -> Result<String, String> {
    let (words, input) = match input {
        Some(input) => (description, Exact::parse(&input.to_string())),
        None if agent.has_json_input() => ("", Exact::parse(description)),
        None => return Ok(description.into()),
    };
    let mut input = input.map_err(|_| format!("`{}` takes its input as JSON", agent.name))?;
    keep_fields(&mut input, &agent.input_fields)?;
    check_schema(agent.input_schema.as_ref(), &input)
        .map_err(|errors| format!("the input does not fit the `input_schema` of `{}`: {errors}", agent.name))?;
    let takes_only_json = agent.flow.is_some() || (agent.a2a.is_some() && agent.has_json_input());
    Ok(if words.is_empty() || takes_only_json { input.to_string() } else { format!("{words}\n\nInput:\n{input}") })
}

/// A schema is checked against 64-bit numbers. What is passed on keeps every digit.
fn check_schema(schema: Option<&CompiledSchema>, value: &Exact) -> Result<(), String> {
    let Some(schema) = schema else { return Ok(()) };
    schema.check(&serde_json::to_value(value).map_err(|error| error.to_string())?)
}

fn keep_fields(value: &mut Exact, fields: &[String]) -> Result<(), String> {
    match value {
        _ if fields.is_empty() => {}
        Exact::Object(all) => all.retain(|key, _| fields.contains(key)),
        _ => return Err("it is not a JSON object".into()),
    }
    Ok(())
}

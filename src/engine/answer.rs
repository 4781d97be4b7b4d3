//! Decides whether a model's answer is its task's result: it must fit the output schema, and satisfy the reviewer.

use serde_json::{Value, json};

use super::{Engine, Result};
use crate::{
    config::{Agent, Reviewer},
    protocol::{json::Exact, *},
};

const REVIEW: &str = include_str!("../../assets/prompts/review.md");
const APPROVAL: &str = "APPROVED";

impl Engine {
    /// For a task whose last step is an answer. It ends the task, starts a review, or tells the model what to mend.
    pub(super) fn weigh_answer(&mut self, id: TaskId) -> Result {
        let task = &self.state.tasks[&id];
        let last = task.steps.last().and_then(|step| Some((step, step.reply.as_ref()?.text.clone())));
        let Some((agent, (step, answer))) = self.seats.get(&id).map(|seat| seat.agent.clone()).zip(last) else {
            return Ok(());
        };
        if task.limit.is_some() {
            return self.finish_early(id);
        }
        let review = step.calls.first().copied();
        let mut result = answer.clone();
        if agent.has_json_output() {
            match shape_output(&agent, &self.journal.text(&answer)?) {
                Ok(shaped) => result = self.journal.store(&shaped),
                Err(fault) => {
                    self.ask_for_repair(id, &agent, &fault);
                    return Ok(());
                }
            }
        }
        match (&agent.reviewer, review) {
            (Some(reviewer), None) => self.begin_review(id, reviewer, &answer)?,
            (Some(reviewer), Some(review)) if !self.passes_review(id, reviewer, review)? => {}
            _ => self.complete(id, result),
        }
        Ok(())
    }

    fn ask_for_repair(&mut self, id: TaskId, agent: &Agent, fault: &str) {
        let task = &self.state.tasks[&id];
        let answers = task.steps[task.kept_steps()..].iter().filter(|step| step.calls.is_empty()).count();
        if answers > agent.max_repairs {
            let reason =
                format!("its result still does not fit after {} repair(s) (max_repairs): {fault}", agent.max_repairs);
            self.fail(id, FailureCode::Output, &reason);
        } else {
            self.tell(
                id,
                Participant::Engine,
                &format!("That is not a valid result: {fault}. Reply with only the corrected JSON."),
            );
        }
    }

    fn begin_review(&mut self, id: TaskId, reviewer: &Reviewer, answer: &Payload) -> Result {
        let task = &self.state.tasks[&id];
        let artifacts: String =
            self.state.outputs(id).iter().map(|made| format!("\n- artifact {} {}", made.id, made.name)).collect();
        let (work, answer) = (self.journal.text(&task.description)?, self.journal.text(answer)?);
        let description = format!(
            "{REVIEW}\n# Criteria\n{}\n\n# Task\n{work}\n\n# Result\n{answer}{artifacts}",
            reviewer.criteria.trim()
        );
        let arguments = json!({"agent": reviewer.agent, "description": self.secrets.redact(&description)});
        let call = self.new_call("review", &arguments.to_string());
        self.emit(id, EventKind::ReviewBegun { task: id, call });
        Ok(())
    }

    fn passes_review(&mut self, id: TaskId, reviewer: &Reviewer, review: CallId) -> Result<bool> {
        let task = &self.state.tasks[&id];
        let Some((output, failed)) = self.state.result_for(task, &self.state.calls[&review]) else { return Ok(false) };
        let verdict = self.journal.text(&output.text)?;
        let rounds = task.steps[task.kept_steps()..].iter().filter(|step| step.reviewed).count();
        if failed {
            self.fail(
                id,
                FailureCode::Review,
                &format!("its review could not be made: {}", summary_line(&verdict, 500)),
            );
        } else if approves(&verdict) {
            return Ok(true);
        } else if rounds >= reviewer.max_rounds.get() as usize {
            let reason = format!(
                "was not approved by {} in {rounds} round(s) (reviewer.max_rounds): {}",
                reviewer.agent,
                summary_line(&verdict, 500)
            );
            self.at_limit(id, FailureCode::Review, &reason, false);
        } else {
            let from = self.state.calls[&review].child.into();
            self.tell(
                id,
                from,
                &format!("The reviewer asks for changes. Make them, and give your whole result again.\n\n{verdict}"),
            );
        }
        Ok(false)
    }
}

/// Only the word itself, first: "not approved" and "approved, but" are not approvals.
fn approves(verdict: &str) -> bool {
    let first_line = verdict.trim().lines().next().unwrap_or_default();
    first_line.trim_matches(|letter: char| !letter.is_alphanumeric()).eq_ignore_ascii_case(APPROVAL)
}

/// The result as compact JSON with only the chosen fields, or why it does not fit.
pub fn shape_output(agent: &Agent, text: &str) -> Result<String, String> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| Some(rest.strip_suffix("```")?.split_once('\n')?.1));
    let mut output = Exact::parse(fenced.unwrap_or(text)).map_err(|error| format!("it is not JSON ({error})"))?;
    agent.output_schema.as_ref().map_or(Ok(()), |schema| schema.check(&rounded(&output)?))?;
    pick(&mut output, &agent.output_fields)?;
    Ok(output.to_string())
}

/// The description that a task is given, once its structured input has been checked and narrowed.
pub fn shape_input(agent: &Agent, description: &str, input: Option<Value>) -> Result<String, String> {
    let (words, input) = match input {
        Some(input) => (description, Exact::parse(&input.to_string())),
        None if agent.has_json_input() => ("", Exact::parse(description)),
        None => return Ok(description.into()),
    };
    let mut input = input.map_err(|_| format!("`{}` takes its input as JSON", agent.name))?;
    pick(&mut input, &agent.input_fields)?;
    let unfit = |faults| format!("the input does not fit the `input_schema` of `{}`: {faults}", agent.name);
    agent.input_schema.as_ref().map_or(Ok(()), |schema| schema.check(&rounded(&input)?)).map_err(unfit)?;
    Ok(if words.is_empty() || agent.flow.is_some() || (agent.a2a.is_some() && agent.has_json_input()) {
        input.to_string()
    } else {
        format!("{words}\n\nInput:\n{input}")
    })
}

/// A schema is checked against 64-bit numbers. What is passed on keeps every digit.
fn rounded(value: &Exact) -> Result<Value, String> {
    serde_json::to_value(value).map_err(|error| error.to_string())
}

fn pick(value: &mut Exact, fields: &[String]) -> Result<(), String> {
    match value {
        _ if fields.is_empty() => {}
        Exact::Object(all) => all.retain(|key, _| fields.contains(key)),
        _ => return Err("it is not a JSON object".into()),
    }
    Ok(())
}

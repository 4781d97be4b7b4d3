//! Reads a batch file on a thread of its own, a little ahead of the runs, and works out what each line needs.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::plan::Plan;
use crate::{
    batch::{Fault, Ids, Input, Line, Mark, Score},
    cli::{Failure, Outcome},
    protocol::Usage,
};

const READ_AHEAD: usize = 16;

pub enum Job {
    /// Comes first: how many lines there are, if the file can be read twice, and what earlier commands spent.
    Survey(Option<u64>, Usage),
    Refused(Fault),
    /// Its result stands.
    Done(Score),
    Open(Box<OpenLine>),
}

pub struct OpenLine {
    pub prompt: String,
    pub agent: Option<String>,
    pub mark: Mark,
    /// From the result that it has, if that is unfinished or to be retried.
    pub earlier: Option<Score>,
}

pub async fn aside<T: Send + 'static>(work: impl FnOnce() -> Outcome<T> + Send + 'static) -> Outcome<T> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::refused)?
}

pub fn read(plan: Arc<Plan>, input: Input) -> mpsc::Receiver<Outcome<Job>> {
    let (sender, jobs) = mpsc::channel(READ_AHEAD);
    std::thread::spawn(move || {
        if let Err(failure) = send_all(&plan, input, |job| sender.blocking_send(Ok(job)).is_ok()) {
            let _ = sender.blocking_send(Err(failure));
        }
    });
    jobs
}

fn send_all(plan: &Plan, mut input: Input, send: impl Fn(Job) -> bool) -> Outcome<()> {
    let no_room = |error| Failure::refused(format!("cannot keep the batch's ids in the temporary folder: {error}"));
    let ids = Ids::new(plan.folder.ignores_case()).map_err(no_room)?;
    let mut job = survey(plan)?;
    while send(job) {
        job = match input.read().map_err(Failure::refused)? {
            None => break,
            Some(Err(fault)) => Job::Refused(fault),
            Some(Ok(line)) => {
                let (number, first) = (line.number, ids.first_use(&line.id, line.number).map_err(no_room)?);
                let sorted = if first == number {
                    sort(plan, line)
                } else {
                    Err(format!("duplicate id `{}`, first used on line {first}", line.id))
                };
                sorted.unwrap_or_else(|cause| Job::Refused(Fault { number, cause }))
            }
        };
    }
    Ok(())
}

fn survey(plan: &Plan) -> Outcome<Job> {
    let mut total = None;
    // Opening /dev/stdin again may share its position in the file.
    if plan.file.is_file() && !plan.file.starts_with("/dev") {
        let (mut input, count) = (plan.reopen()?, total.insert(0));
        while input.read().map_err(Failure::refused)?.is_some() {
            *count += 1;
        }
    }
    Ok(Job::Survey(total, if plan.has_budget() { plan.folder.spent()? } else { Usage::default() }))
}

fn sort(plan: &Plan, mut line: Line) -> Result<Job, String> {
    if plan.secrets.found_in(line.id.as_bytes()) {
        return Err("its `id` holds a secret".into());
    }
    line.data.values_mut().for_each(|value| value.rewrite(&|text| plan.secrets.redact(text).into_owned()));
    line.agent = line.agent.or_else(|| plan.agent.clone());
    let mark = plan.folder.mark(&line);
    let stands = |score: &Score| match score.state {
        crate::protocol::TaskState::Completed => true,
        state => state.has_ended() && !plan.settings.retry_failed,
    };
    Ok(match plan.folder.score(&mark)? {
        Some(score) if stands(&score) => Job::Done(score),
        earlier => Job::Open(Box::new(OpenLine { prompt: line.prompt, agent: line.agent, mark, earlier })),
    })
}

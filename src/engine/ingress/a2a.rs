//! Takes an A2A caller's message: as a new run, as the answer to a question, or as a message to a task at work.

use std::collections::BTreeSet;

use crate::{
    a2a::redact_attachment,
    engine::{
        Context, Result,
        builtins::answer_question,
        refuse,
        scheduler::RunTracker,
        step::final_answer::validate_input,
        task::{create, end},
    },
    executor::Executor,
    gate::ToolKind,
    journal::{Journal, message_key},
    protocol::*,
};

const MAX_SHOWN_MESSAGE_BYTES: u64 = 1 << 20;

/// The run that answers for a message that is sent again.
pub fn run_of_message(cx: &mut Context<Journal>, origin: &MessageOrigin) -> Result<Option<RunId>> {
    // Only a message that starts a task has a suffix for that task's id.
    match cx.journal.run_that_received(message_key(origin))? {
        Some(run) if origin.id_suffix.is_some() && may_start_again(cx, run)? => Ok(None),
        run => Ok(run),
    }
}

/// The run that has this message already. One from before digests were recorded is compared with the journal.
fn run_of_repeat(cx: &mut Context<Journal>, message: &InboundMessage) -> Result<Option<RunId>> {
    if let Some(run) = run_of_message(cx, &message.origin)? {
        return Ok(Some(run));
    }
    let Some((run, earlier)) = cx.journal.read(|reader| reader.message_without_digest(&message.origin))? else {
        return Ok(None);
    };
    let mut contents = vec![Hash::of(cx.secrets.redact(&message.text).as_bytes())];
    contents.extend(message.files.iter().map(|file| Hash::of(&file.bytes.0)));
    Ok((contents == earlier && message.run.is_none_or(|to| to == run)).then_some(run))
}

pub fn receive(cx: &mut Context<Journal>, runs: &mut RunTracker, mut message: InboundMessage) -> Result<CommandOutput> {
    if [&message.origin.context, &message.origin.message_id].iter().any(|id| cx.secrets.found_in(id.as_bytes())) {
        return Err(EngineError::Invalid("the message id or the context id holds a secret".into()));
    }
    let files = std::mem::take(&mut message.files).into_iter().map(|file| redact_attachment(file, &cx.secrets));
    message.files = files.collect::<Result<_, _>>().map_err(EngineError::Invalid)?;
    if message.deduplicate
        && let Some(run) = run_of_repeat(cx, &message)?
    {
        return Ok(CommandOutput { task: Some(run), message: format!("{run} has that message already.") });
    }
    let run = match message.run {
        Some(run) => continue_run(cx, run, &message)?,
        None => start_run(cx, runs, &message)?,
    };
    Ok(CommandOutput { task: Some(run), message: format!("{run} has the message.") })
}

/// Whether the message that started this run is a new request if it comes again.
///
/// A caller that answered or canceled the task knew its id, so it is not retrying after a lost reply. Even so, a run
/// that is open or may have written is never started twice.
fn may_start_again(cx: &mut Context, run: RunId) -> Result<bool> {
    cx.load_task(run)?;
    let (state, run) = (&cx.state, &cx.state.runs[&run]);
    let from_caller = run.messages.iter().filter(|message| message.from == Participant::Caller(run.id));
    let canceled = state.tasks[&run.root].end.as_ref().is_some_and(|end| end.cause == Some(EndCause::CallerCanceled));
    let mut calls = run.calls.iter().map(|call| &state.calls[call]);
    let may_have_written = calls.any(|call| call.writes || call.was_unknown || !call.triggered.is_empty());
    Ok((canceled || from_caller.count() > 1) && !run.is_open() && !may_have_written)
}

fn start_run(cx: &mut Context, runs: &mut RunTracker, message: &InboundMessage) -> Result<RunId> {
    let agent = cx.agent(&message.origin.agent)?;
    let mut description = validate_input(&agent, &message.text, None).map_err(EngineError::Invalid)?;
    let takes_messages = agent.driver().capabilities().takes_messages;
    if takes_messages || !agent.has_json_input() {
        description += &appendix(cx, message, takes_messages);
    }
    let root = create::new_task(cx, &agent, description.trim_start(), None);
    let run = create::create_run(cx, root, message.trace);
    record_message(cx, run, message);
    runs.drive(run);
    Ok(run)
}

fn continue_run(cx: &mut Context, run: RunId, message: &InboundMessage) -> Result<RunId> {
    let run = cx.load_task(run)?.run;
    let root = &cx.state.tasks[&cx.state.runs[&run].root];
    let reject = |reason: &str| Err(EngineError::TaskTakesNoMessage(format!("task {run} {reason}")));
    if cx.state.runs[&run].caller.as_ref() != Some(&message.origin.caller) || !root.is_live() {
        return reject("has ended; send a new message in its context");
    }
    let (task, takes_messages) = (root.id, root.driver.capabilities().takes_messages);
    let question = root.open.questions.iter().copied().find(|call| cx.state.calls[call].for_caller);
    if question.is_none() && !takes_messages {
        return reject("asks nothing now, and takes no other messages");
    }
    let text = format!("{}{}", message.text, appendix(cx, message, takes_messages));
    record_message(cx, task, message);
    match question {
        Some(question) => answer_question(cx, question, Participant::Caller(run), &text),
        None => cx.steer(task, Participant::Caller(run), &text),
    }
    Ok(run)
}

/// Lists the artifacts that the message's files are about to become. A model is also told the message's background.
fn appendix(cx: &Context, message: &InboundMessage, with_background: bool) -> String {
    let (mut text, mut id) = (String::new(), cx.state.last_ids.artifact);
    for Attachment { name, media_type, bytes } in &message.files {
        let (id, name) = (id.advance(), summary_line(name, 200));
        text += &format!("\n[attached: artifact {id}, {name}, {media_type}, {} bytes]", bytes.0.len());
    }
    if with_background {
        text += &message.background;
    }
    text
}

fn record_message(cx: &mut Context, task: TaskId, message: &InboundMessage) {
    let text = cx.store_redacted(&message.text);
    cx.emit(task, EventKind::A2aMessageReceived { task, origin: Box::new(message.origin.clone()), text });
    for file in &message.files {
        let artifact = Artifact {
            id: cx.ids().artifact.advance(),
            task,
            call: CallId::default(),
            name: summary_line(&file.name, 200).into(),
            media_type: file.media_type.as_str().into(),
            summary: "Sent by the caller".into(),
            content: cx.journal.store_bytes(&file.bytes.0),
            auxiliary: true,
        };
        cx.emit(task, EventKind::ArtifactPublished(Box::new(artifact)));
    }
}

/// Cancels the task that now does a caller's work, whichever fork that is.
pub fn cancel(cx: &mut Context, run: RunId) -> Result<String> {
    cx.load_task(run)?;
    let root = cx.load_live_task(cx.state.latest_fork(run))?.id;
    let canceled = end::TaskOutcome::canceled("its caller canceled it");
    end::finish(cx, root, end::TaskOutcome { cause: Some(EndCause::CallerCanceled), ..canceled });
    Ok(format!("Canceled {root} and all below it."))
}

/// What an agent's card says.
pub fn profile(cx: &Context, executor: &Executor, name: &str) -> Result<AgentProfile> {
    let agent = cx.cluster.agent(name).map_err(EngineError::Invalid)?;
    let (mut seen, mut next, mut may_write) = (BTreeSet::from([name]), vec![agent], false);
    while let Some(agent) = next.pop() {
        let tools = executor.known_tools(agent);
        let writes = |spec: &ToolSpec| match tools.get(&spec.name).map(|tool| &tool.kind) {
            Some(ToolKind::Mcp(tool)) => !tool.read_only,
            kind => matches!(kind, Some(ToolKind::Skill { runs_script: true, .. })),
        };
        // What cannot be seen from here may write: an outside agent, or a server that has not listed its tools.
        let is_unseen = |server: &String| {
            executor.host.known_tools(server).is_none()
                && !cx.cluster.servers.get(server).is_some_and(|server| server.read_only)
        };
        may_write |= agent.driver().capabilities().is_external
            || agent.driver().capabilities().has_own_model
            || agent.mcp_servers.iter().any(is_unseen)
            || tools.allowed().any(writes);
        let below = agent.subagents.iter().chain(agent.reviewer.as_ref().map(|reviewer| &reviewer.agent));
        next.extend(below.filter(|name| seen.insert(name)).filter_map(|name| cx.cluster.agents.get(name)));
    }
    let (offered, redact) = (executor.skill_offer(agent), |text: &str| cx.secrets.redact(text).into_owned());
    let skills = offered.iter().flat_map(|offered| offered.skills());
    let skills = skills.map(|skill| (skill.name.clone(), redact(&skill.description)));
    Ok(AgentProfile { description: redact(&agent.description), skills: skills.collect(), may_write })
}

/// The message of an event, as A2A states it.
pub fn message_json(cx: &mut Context, task: TaskId, seq: Seq) -> Result<serde_json::Value> {
    let run = cx.load_task(task)?.run;
    let Some(message) = cx.state.runs[&run].messages.iter().find(|message| message.seq == seq && message.task == task)
    else {
        return refuse(format!("event {seq} is not a message of {task}"));
    };
    if message.text.bytes() > MAX_SHOWN_MESSAGE_BYTES {
        return refuse("it is over 1 MiB; `flightdeck messages --json` prints it");
    }
    Ok(serde_json::json!(crate::a2a::message(&cx.state, run, message, &cx.journal.text(&message.text)?)))
}

//! Takes a caller's A2A message: as a new run, as the answer to a question, or as a word to a task at work.

use std::collections::{BTreeSet, HashMap};

use super::{Engine, Result, answer::shape_input, refuse, remote::without_secrets};
use crate::{
    gate::{ToolKind, ToolRegistry},
    protocol::*,
};

#[derive(Default)]
pub struct Arrivals {
    /// The messages that the journal's index may not have yet.
    uncommitted: HashMap<MessageKey, (Seq, RunId)>,
    /// For the run that the command in hand makes.
    pub trace: Option<TraceParent>,
}

/// Caller, agent and message id, and the digest of the content.
type MessageKey = ([Text; 3], Option<Hash>);

fn key_of(origin: &MessageOrigin) -> MessageKey {
    ([origin.caller.clone(), origin.agent.clone(), origin.message_id.clone()], origin.digest)
}

impl Engine {
    pub(super) fn run_of_message(&self, origin: &MessageOrigin) -> Result<Option<RunId>> {
        match self.arrivals.uncommitted.get(&key_of(origin)) {
            Some((_, run)) => Ok(Some(*run)),
            None => Ok(self.journal.read(|reader| reader.run_of_message(origin))?),
        }
    }

    /// The run that has this message already. One from before digests were recorded is compared with the journal.
    fn run_of_repeat(
        &self,
        origin: &MessageOrigin,
        to: Option<RunId>,
        text: &str,
        files: &[Attachment],
    ) -> Result<Option<RunId>> {
        if let Some(run) = self.run_of_message(origin)? {
            return Ok(Some(run));
        }
        let Some((run, earlier)) = self.journal.read(|reader| reader.message_without_digest(origin))? else {
            return Ok(None);
        };
        let mut contents = vec![Hash::of(self.secrets.redact(text).as_bytes())];
        contents.extend(files.iter().map(|file| Hash::of(&file.bytes.0)));
        Ok((contents == earlier && to.is_none_or(|to| to == run)).then_some(run))
    }

    pub(super) fn receive(&mut self, inbound: InboundMessage) -> Result<CommandOutput> {
        let InboundMessage { origin, run, text, files, background, trace, deduplicate } = inbound;
        if [&origin.context, &origin.message_id].iter().any(|id| self.secrets.found_in(id.as_bytes())) {
            return Err(EngineError::Invalid("the message id or the context id holds a secret".into()));
        }
        let committed = self.journal.committed();
        self.arrivals.uncommitted.retain(|_, (seq, _)| *seq > committed);
        let files: Result<Vec<_>, _> = files.into_iter().map(|file| without_secrets(file, &self.secrets)).collect();
        let files = files.map_err(EngineError::Invalid)?;
        if deduplicate && let Some(run) = self.run_of_repeat(&origin, run, &text, &files)? {
            return Ok(CommandOutput { task: Some(run), message: format!("{run} has that message already.") });
        }
        let mut next = self.state.last_ids.artifact;
        let listed = files.iter().map(|Attachment { name, media_type, bytes }| {
            format!(
                "\n[attached: artifact {}, {}, {media_type}, {} bytes]",
                next.advance(),
                summary_line(name, 200),
                bytes.0.len()
            )
        });
        let listed: String = listed.collect();
        let for_model = format!("{listed}{background}");

        let task = match run {
            None => {
                let agent = self.cluster.agent(&origin.agent).map_err(EngineError::Invalid)?;
                let added = if agent.driver() == DriverKind::Model { &for_model } else { &listed };
                let added = if agent.has_json_input() && agent.driver() != DriverKind::Model { "" } else { added };
                let description = shape_input(agent, &text, None).map_err(EngineError::Invalid)? + added;
                self.journal_definitions()?;
                self.arrivals.trace = trace;
                let task = self.accept(&origin.agent, &crate::a2a::request(description.trim_start()), None)?;
                self.activity.drive(task);
                task
            }
            Some(run) => {
                self.recall(run)?;
                self.state.runs[&run].root
            }
        };
        let (starts, run) = (run.is_none(), self.state.tasks[&task].run);
        let root = &self.state.tasks[&task];
        let question = root.open.questions.iter().copied().find(|call| self.state.calls[call].for_caller);
        let is_model = root.driver == DriverKind::Model;
        if !starts {
            if self.state.runs[&run].caller.as_ref() != Some(&origin.caller) || !root.is_live() {
                return refuse(format!("task {run} has ended; send a new message in its context"));
            }
            if question.is_none() && !is_model {
                return refuse(format!("task {run} asks nothing now, and takes no other messages"));
            }
        }
        let (key, stored) = (key_of(&origin), self.take_in(&text));
        self.emit(task, EventKind::A2aMessageReceived { task, origin: Box::new(origin), text: stored });
        self.arrivals.uncommitted.insert(key, (self.journal.last(), run));
        for Attachment { name, media_type, bytes } in files {
            let artifact = Artifact {
                id: self.state.last_ids.artifact.advance(),
                task,
                call: CallId::default(),
                name: summary_line(&name, 200).into(),
                media_type: media_type.into(),
                summary: "Sent by the caller".into(),
                content: self.journal.store_bytes(&bytes.0),
                auxiliary: true,
            };
            self.emit(task, EventKind::ArtifactPublished(Box::new(artifact)));
        }
        let text = text + if is_model { &for_model } else { &listed };
        match question {
            _ if starts => {}
            Some(question) => self.answer_question(question, Participant::Caller(run), &text),
            None => self.tell(task, Participant::Caller(run), &text),
        }
        Ok(CommandOutput { task: Some(run), message: format!("{run} has the message.") })
    }

    /// The caller that a task works for, if it is the root of a caller's run.
    pub(super) fn caller_of(&self, id: TaskId) -> Option<Participant> {
        let run = &self.state.runs[&self.state.tasks[&id].run];
        (run.caller.is_some() && run.root == id).then_some(Participant::Caller(run.id))
    }

    /// Cancels the task that now does a caller's work, whichever fork that is.
    pub(super) fn cancel_for_caller(&mut self, run: RunId) -> Result<String> {
        self.recall(run)?;
        let root = self.recall_live(self.state.latest_fork(run))?.id;
        self.cancel(root, "its caller canceled it");
        Ok(format!("Canceled {root} and all below it."))
    }

    pub(super) fn profile(&mut self, name: &str) -> Result<AgentProfile> {
        self.refresh_skills();
        let agent = self.cluster.agent(name).map_err(EngineError::Invalid)?.clone();
        let (mut seen, mut next, mut may_write) = (BTreeSet::from([name]), vec![&agent], false);
        while let Some(agent) = next.pop() {
            let listed = agent.mcp_servers.iter().filter_map(|server| self.site.host.known_tools(server)).collect();
            let kit = ToolRegistry::new(&self.cluster, agent, &listed, self.site.skill_offer(agent));
            let writes = |spec: &ToolSpec| match kit.get(&spec.name).map(|tool| &tool.kind) {
                Some(ToolKind::Mcp(tool)) => !tool.read_only,
                route => matches!(route, Some(ToolKind::Skill { runs_script: true, .. })),
            };
            // What cannot be seen from here may write: a remote agent, or a server that has not listed its tools.
            let unseen = |server: &String| {
                self.site.host.known_tools(server).is_none()
                    && !self.cluster.servers.get(server).is_some_and(|it| it.read_only)
            };
            may_write |= agent.a2a.is_some() || agent.mcp_servers.iter().any(unseen) || kit.allowed().any(writes);
            let below = agent.subagents.iter().chain(agent.reviewer.as_ref().map(|reviewer| &reviewer.agent));
            next.extend(below.filter(|name| seen.insert(name)).filter_map(|name| self.cluster.agents.get(name)));
        }
        let (offer, redacted) = (self.site.skill_offer(&agent), |text: &str| self.secrets.redact(text).into_owned());
        let skills =
            offer.iter().flat_map(|offer| offer.skills()).map(|it| (it.name.clone(), redacted(&it.description)));
        Ok(AgentProfile { description: redacted(&agent.description), skills: skills.collect(), may_write })
    }
}

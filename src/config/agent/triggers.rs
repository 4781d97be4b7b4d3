//! Finds a cluster's schedules and incoming webhooks by name, and checks them against the rest of the cluster.

use std::{collections::HashSet, time::Duration};

use super::{Agent, IncomingWebhook, Schedule, Subscription, Timing};
use crate::{
    config::{Cluster, DEFAULT_CALLER, EnvExpander, check::NAME_HINT, is_valid_name, suggest},
    protocol::Text,
};

const MIN_INTERVAL: Duration = Duration::from_millis(100);

pub struct NamedSchedule<'a> {
    pub name: Text,
    pub agent: &'a Agent,
    pub schedule: &'a Schedule,
    /// Its position under the agent's `on`.
    index: usize,
}

impl Cluster {
    /// A schedule with no `name` has its agent's, and an agent's further ones end in `-2`, `-3` and so on.
    pub fn schedules(&self) -> Vec<NamedSchedule<'_>> {
        let mut found = Vec::new();
        for agent in self.agents.values() {
            let mut unnamed = 0;
            for (index, on) in agent.on.iter().enumerate() {
                let Subscription::Schedule(schedule) = on else { continue };
                unnamed += usize::from(schedule.name.is_none());
                let name = match &schedule.name {
                    Some(name) => name.as_str().into(),
                    None if unnamed == 1 => agent.name.clone(),
                    None => format!("{}-{unnamed}", agent.name).into(),
                };
                found.push(NamedSchedule { name, agent, schedule, index });
            }
        }
        found
    }

    pub fn incoming_webhooks(&self) -> Vec<(&Agent, &IncomingWebhook)> {
        let mut found = Vec::new();
        for agent in self.agents.values() {
            for on in &agent.on {
                if let Subscription::Webhook(webhook) = on {
                    found.push((&**agent, webhook));
                }
            }
        }
        found
    }

    pub fn incoming_webhook(&self, name: &str) -> Option<(&Agent, &IncomingWebhook)> {
        self.incoming_webhooks().into_iter().find(|(_, webhook)| webhook.name == name)
    }

    /// Unless the webhook lists its callers, it takes every token that is not limited to other agents.
    pub fn may_post(&self, caller: &str, agent: &Agent, webhook: &IncomingWebhook) -> bool {
        match &webhook.callers {
            Some(callers) => callers.iter().any(|own| own == caller),
            None => self.serve.grants(caller, &agent.name),
        }
    }

    pub(in crate::config) fn check_triggers(&self, expander: &EnvExpander) {
        let mut names = HashSet::new();
        for NamedSchedule { name, agent, schedule, index } in self.schedules() {
            let index = index.to_string();
            let report = |cause: String, hint: &str| {
                expander.source.report(&["agents", &agent.name, "on", &index], cause, hint);
            };
            if !is_valid_name(&name) {
                report(format!("`{name}` cannot be a schedule's name"), NAME_HINT);
            }
            if !names.insert(name.clone()) {
                report(format!("two schedules are named `{name}`"), "give this one another `name`");
            }
            if matches!(schedule.timing, Timing::Interval(interval) if interval < MIN_INTERVAL) {
                report("`every_seconds` is less than 0.1".into(), "give the time between two runs");
            }
            if agent.has_json_input() && serde_json::from_str::<serde_json::Value>(&schedule.prompt).is_err() {
                report(format!("`{}` takes its input as JSON", agent.name), "write the `prompt` as JSON, in quotes");
            }
        }
        let mut names = HashSet::new();
        for agent in self.agents.values() {
            for (index, on) in agent.on.iter().enumerate() {
                if let Subscription::Webhook(webhook) = on {
                    let keys = ["agents", &agent.name, "on", &index.to_string()];
                    if !names.insert(&webhook.name) {
                        let cause = format!("two webhooks are named `{}`", webhook.name);
                        expander.source.report(&keys, cause, "a request starts one run, so give each its own name");
                    }
                    self.check_webhook(agent, webhook, &keys, expander);
                }
            }
        }
    }

    fn check_webhook(&self, agent: &Agent, webhook: &IncomingWebhook, keys: &[&str], expander: &EnvExpander) {
        let source = expander.source;
        if !is_valid_name(&webhook.name) || webhook.name.starts_with('.') {
            source.report(keys, format!("`{}` cannot be a webhook's name", webhook.name), NAME_HINT);
        }
        if webhook.prompt.is_some() && agent.has_json_input() && !agent.driver().capabilities().takes_messages {
            let cause = format!("`{}` takes only JSON, so it cannot be given a `prompt` before the body", agent.name);
            source.report(keys, cause, "remove `prompt`");
        }
        for caller in webhook.callers.iter().flatten() {
            if caller != DEFAULT_CALLER && !self.serve.tokens.contains_key(caller) {
                let cause = format!("there is no caller `{caller}` under `serve.tokens`");
                source.report(keys, cause, suggest(caller, self.serve.tokens.keys()));
            }
        }
        // Like a token, it need only be set where the cluster is served, but it is a secret everywhere.
        if let Some(variable) = &webhook.github_secret_env {
            expander.record_variable(&["incoming webhooks"], variable);
            if let Some(secret) = webhook.github_secret(expander.secrets) {
                expander.secrets.register(&secret);
            }
        }
    }
}

impl IncomingWebhook {
    /// `None` if the webhook takes no signature, or its variable is empty.
    pub fn github_secret(&self, secrets: &crate::secrets::Secrets) -> Option<String> {
        let secret = secrets.variable(self.github_secret_env.as_ref()?)?;
        if secret.trim().is_empty() { None } else { Some(secret.trim().into()) }
    }
}

//! An agent's `a2a` key, which makes it a remote agent.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de};
use smart_default::SmartDefault;

use crate::config::{EnvExpander, Seconds, http_url, text_or_keys::TextOrKeys};

#[derive(Debug, Clone, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Remote", transform = crate::config::editor_schema::allow_string)]
pub struct RemoteAgentConfig {
    /// The URL of the agent, or of its card.
    pub url: String,
    /// HTTP headers for the origin of `url`. They are never sent to any other origin.
    pub headers: BTreeMap<String, String>,
    /// Who answers the remote agent's questions: the `operator` in the inbox, or the `parent` task's model.
    #[default(AnsweredBy::Operator)]
    pub questions: AnsweredBy,
    /// Lets its files on other origins, and its card's endpoint on another host, be at private addresses.
    pub allow_private: bool,
    /// How long the remote agent may be unreachable during a task before the operator is told.
    #[default(Seconds(Duration::from_secs(30)))]
    pub reconnect_seconds: Seconds,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AnsweredBy {
    Operator,
    Parent,
}

impl TextOrKeys for RemoteAgentConfig {
    const EXPECTED: &str = "a URL, or keys such as `url` and `headers`";

    fn from_text<E: de::Error>(text: &str) -> Result<Self, E> {
        Ok(Self { url: text.into(), ..Self::default() })
    }
}

impl RemoteAgentConfig {
    pub(in crate::config) fn resolve(&mut self, agent: &str, expander: &EnvExpander) {
        let keys = ["agents", agent, "a2a"];
        if expander.expand(&keys, &mut self.url) && http_url(&self.url).is_none() {
            let hint = "give a URL that starts with http:// or https://";
            expander.source.report(&keys, "`a2a` has no web address", hint);
        }
        expander.expand_headers(&keys, &mut self.headers);
    }
}

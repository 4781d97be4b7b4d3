//! `search_tools` and `find_agents`: how an agent finds a tool or a peer that its prompt does not list.

use std::cmp::Reverse;

use serde::Deserialize;
use serde_json::{Value, json};

use super::BuiltinResult;
use crate::{
    config::Agent,
    engine::{
        Context,
        task::{PreparedAgent, create::check_delegation},
    },
    protocol::*,
};

const MAX_RESULTS: usize = 6;

#[derive(Deserialize)]
pub struct SearchRequest {
    #[serde(default)]
    query: String,
}

pub fn search_tools(prepared: &PreparedAgent, SearchRequest { query }: SearchRequest) -> BuiltinResult {
    let tools = prepared.tools.searchable().map(|spec| (spec.name.clone(), spec.description.clone(), json!(spec)));
    Ok(best_matches(&query, tools).or_else(|| Some("No tool matches. Try other words.".into())))
}

pub fn find_agents(cx: &Context, agent: &Agent, call: CallId, SearchRequest { query }: SearchRequest) -> BuiltinResult {
    let task = cx.state.calls[&call].task;
    let peers = cx.cluster.agents.values().filter(|peer| check_delegation(cx, agent, task, &peer.name).is_ok());
    let cards = peers.map(|peer| {
        let input = peer.input_schema.as_ref().map(|schema| &schema.source);
        let card = json!({"name": peer.name, "description": peer.description, "skills": peer.skills, "input": input});
        (peer.name.to_string(), format!("{} {}", peer.description, peer.skills.join(" ")), card)
    });
    Ok(best_matches(&query, cards)
        .or_else(|| Some("No agent that could take work from you matches. Try other words, or none.".into())))
}

/// Each entry has a name, a description and what to show. A word of the query counts most as a word of the name.
fn best_matches(query: &str, entries: impl Iterator<Item = (String, String, Value)>) -> Option<String> {
    let query = query.to_lowercase();
    let words: Vec<&str> = query.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let mut found = Vec::new();
    for (name, description, shown) in entries {
        let (name, description) = (name.to_lowercase(), description.to_lowercase());
        let score_of = |word: &&str| {
            2 * usize::from(name.split(['_', '-']).any(|part| part == *word))
                + 2 * usize::from(name.contains(word))
                + usize::from(description.contains(word))
        };
        let score: usize = words.iter().map(score_of).sum();
        if score > 0 || words.is_empty() {
            found.push((score, shown.to_string()));
        }
    }
    found.sort_by_key(|(score, _)| Reverse(*score));
    found.into_iter().take(MAX_RESULTS).map(|(_, shown)| shown).reduce(|all, next| format!("{all}\n{next}"))
}

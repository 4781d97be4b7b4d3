//! The first stage of loading: a line for each skill in the prompt, within a budget, and search for the rest.

use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::Skill;
use crate::protocol::summary_line;

const INTRODUCTION: &str = "## Skills\nWhen a task matches a skill, call load_skill first and follow what it says.\n";
const MAX_SUMMARY_BYTES: usize = 1500;
/// The length of each summary when the whole ones do not fit.
const SHORT_SUMMARY: usize = 200;
const MAX_MATCHES: usize = 8;
const MAX_QUERY_WORDS: usize = 32;

/// Returns the catalogue, and whether it has every skill with its whole summary.
pub fn write(skills: &[&Arc<Skill>], budget: usize) -> (String, bool) {
    if skills.is_empty() {
        return (String::new(), true);
    }
    let fill = |longest, budget| {
        let mut text = INTRODUCTION.to_owned();
        let mut lines = skills.iter().map(|skill| line(skill, longest)).peekable();
        while let Some(line) = lines.next_if(|line| text.len() + line.len() <= budget) {
            text += &line;
        }
        (text, lines.len())
    };
    let rest = |count| format!("{count} more are not listed: find them with search_skills.\n");
    match fill(MAX_SUMMARY_BYTES, budget) {
        (text, 0) => (text, true),
        _ => match fill(SHORT_SUMMARY, budget.saturating_sub(rest(skills.len()).len())) {
            (text, 0) => (text, false),
            (text, left_out) => (text + &rest(left_out), false),
        },
    }
}

/// The best matches, as lines. A rare word counts for more, and so does one in a name; ties keep the order of `skills`.
pub fn search(skills: &[&Arc<Skill>], query: &str) -> String {
    let texts: Vec<_> =
        skills.iter().map(|skill| (skill.name.to_lowercase(), skill.summary().to_lowercase())).collect();
    let mut scores = vec![0.0; skills.len()];
    // Chinese has no spaces, so each of its characters is a word here.
    for word in query.to_lowercase().unicode_words().take(MAX_QUERY_WORDS) {
        let stem = word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word);
        let weights: Vec<u8> = texts
            .iter()
            .map(|(name, summary)| {
                2 * u8::from(has_word_starting_with(name, stem)) + u8::from(has_word_starting_with(summary, stem))
            })
            .collect();
        let holders = weights.iter().filter(|weight| **weight > 0).count().max(1);
        let rarity = (1.0 + skills.len() as f64 / holders as f64).ln();
        for (score, weight) in scores.iter_mut().zip(weights) {
            *score += rarity * f64::from(weight);
        }
    }
    let mut matches: Vec<(f64, _)> = scores.into_iter().zip(skills).filter(|(score, _)| *score > 0.0).collect();
    matches.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    if matches.is_empty() {
        return "No skill matches. Try other words.".into();
    }
    matches.iter().take(MAX_MATCHES).map(|(_, skill)| line(skill, MAX_SUMMARY_BYTES)).collect()
}

fn has_word_starting_with(text: &str, stem: &str) -> bool {
    text.match_indices(stem)
        .any(|(at, _)| !stem.is_ascii() || !text[..at].ends_with(|c: char| c.is_ascii_alphanumeric()))
}

fn line(skill: &Skill, longest: usize) -> String {
    format!("- {}: {}\n", skill.name, summary_line(&skill.summary(), longest))
}

//! What the `:` line offers for what has been typed: commands and their arguments, matched loosely.

use super::commands::{COMMANDS, ConsoleCommand, matching};
use crate::console::{panes::calls::CallOrder, prelude::*};

/// Lower is a better match: a prefix, then a substring, then the same characters in order.
pub fn distance(typed: &str, word: &str) -> Option<u8> {
    let (typed, word) = (typed.to_lowercase(), word.to_lowercase());
    let mut characters = word.chars();
    match word.find(&typed) {
        Some(at) => Some(u8::from(at > 0)),
        None => typed.chars().all(|character| characters.any(|own| own == character)).then_some(2),
    }
}

fn nearest<T>(all: impl IntoIterator<Item = T>, distance: impl Fn(&T) -> Option<u8>) -> Vec<T> {
    let mut near: Vec<_> = all.into_iter().filter_map(|each| Some((distance(&each)?, each))).collect();
    near.sort_by_key(|(distance, _)| *distance);
    near.into_iter().map(|(_, each)| each).collect()
}

/// The commands that Enter could run. If there are none, those with a similar name or description.
pub fn commands(line: &str) -> Vec<&'static ConsoleCommand> {
    let (sure, typed) = (matching(line), line.split_whitespace().next().unwrap_or_default().to_lowercase());
    let by_help = |entry: &ConsoleCommand| entry.help.to_lowercase().contains(&typed).then_some(3);
    if sure.is_empty() { nearest(COMMANDS, |entry| distance(&typed, entry.name).or(by_help(entry))) } else { sure }
}

/// Suggestions for the last word of a line that already names its command.
pub fn arguments(line: &str, cx: &Context) -> Vec<String> {
    let (Some((_, typed)), [entry]) = (line.trim_start().rsplit_once(' '), &matching(line)[..]) else { return vec![] };
    let (servers, mut words) = (cx.live.servers().iter(), Vec::<String>::new());
    let takes = |word| entry.usage.contains(word);
    let position = line.split_whitespace().count() - usize::from(!typed.is_empty());
    match (position, line.split_whitespace().nth(1)) {
        (1, _) if takes("SERVER") => words.extend(servers.map(|server| server.status.name.clone())),
        (1, _) if takes("KEY") => words.extend(CallOrder::NAMES.iter().map(ToString::to_string)),
        (1, _) if takes("CALL") => words.extend(cx.store.inbox.keys().map(CallId::to_string)),
        (2, first) if takes("TOOL") => {
            let own = servers.filter(|server| !takes("SERVER") || Some(&*server.status.name) == first);
            words.extend(own.flat_map(|server| &server.tools).map(|tool| tool.spec.name.clone()));
        }
        (1 | 2, _) if takes("AGENT") => words.extend(cx.cluster.agents.iter().map(|agent| agent.name.clone())),
        _ => {}
    }
    nearest(words, |word| distance(typed, word))
}

/// The line with its last word completed.
pub fn complete(line: &str, cx: &Context) -> Option<String> {
    match line.trim_start().rsplit_once(' ') {
        None => Some(format!("{} ", commands(line).first()?.name)),
        Some((before, _)) => Some(format!("{before} {} ", arguments(line, cx).first()?)),
    }
}

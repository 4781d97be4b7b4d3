//! Names that every provider accepts: letters, digits, `_` and `-`, at most 64, and never two alike.

use itertools::Itertools;

use crate::protocol::{Hash, truncate};

const MAX_NAME_BYTES: usize = 64;
const MAX_PREFIX_BYTES: usize = 32;
const HASH_DIGITS: usize = 8;

/// A prefix for each server. None holds `__` or ends in `_`, so two servers' tools cannot get the same name.
pub fn prefixes(servers: &[&str]) -> Vec<String> {
    distinct(servers, MAX_PREFIX_BYTES, |name| {
        let name = sanitize(name).split('_').filter(|word| !word.is_empty()).join("_");
        if name.is_empty() || name.starts_with(char::is_alphabetic) { name } else { format!("_{name}") }
    })
}

/// `prefix__tool` for each of one server's tools.
pub fn tool_names(prefix: &str, tools: &[&str]) -> Vec<String> {
    let names = distinct(tools, MAX_NAME_BYTES - prefix.len() - 2, sanitize);
    names.iter().map(|name| format!("{prefix}__{name}")).collect()
}

pub fn sanitize(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// A name that is too long, or that `clean` makes like another, ends in its own hash, so order plays no part.
fn distinct(names: &[&str], max_bytes: usize, clean: impl Fn(&str) -> String) -> Vec<String> {
    let cleaned: Vec<String> = names.iter().map(|name| clean(name)).collect();
    let uses = cleaned.iter().counts();
    let unique = |(name, cleaned): (&&str, &String)| {
        if (1..=max_bytes).contains(&cleaned.len()) && (name == cleaned || uses[&cleaned] == 1) {
            return cleaned.clone();
        }
        let start = truncate(cleaned, max_bytes - HASH_DIGITS - 1).trim_end_matches('_');
        format!("{start}_{}", truncate(&Hash::of(name.as_bytes()).to_string(), HASH_DIGITS))
    };
    names.iter().zip(&cleaned).map(unique).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn awkward_names_become_acceptable_and_stay_apart() {
        let long = "x".repeat(90);
        let names = ["a", "a_", "a__b", "a b", "a.b", "b", "_b", "b__b", "查询", "搜索", "1st", &long, &long[1..]];
        let all: Vec<String> = prefixes(&names).iter().flat_map(|prefix| tool_names(prefix, &names)).collect();
        let acceptable = regex::Regex::new("^[a-zA-Z_][a-zA-Z0-9_-]{0,63}$").unwrap();
        assert_eq!(all.iter().find(|name| !acceptable.is_match(name)), None);
        assert_eq!(all.iter().collect::<BTreeSet<_>>().len(), names.len() * names.len());
    }

    #[test]
    fn a_name_changes_only_as_far_as_it_must() {
        assert_eq!(prefixes(&["git", "@acme/My Files"]), ["git", "acme_My_Files"]);
        assert_eq!(tool_names("s", &["a.b", "a_b", "c.d"])[1..], ["s__a_b", "s__c_d"]);
    }
}

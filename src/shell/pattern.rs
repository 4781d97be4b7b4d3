//! A pattern over one simple command, such as `pytest *`.

use regex::Regex;

use super::SimpleCommand;

/// Stands between words while matching. No command can hold it, so a quoted space cannot pass for the end of a word.
const SEPARATOR: &str = "\0";

/// `*` matches any text, and a last ` *` also matches no arguments. Quotes and backslashes work as in the shell.
#[derive(Debug, Clone)]
pub struct CommandPattern {
    by_word: Regex,
    /// Takes a space within a word for the end of one.
    by_text: Regex,
    /// Whether it is meant for programs that are named by a path.
    takes_path: bool,
}

impl CommandPattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let mut words = word_regexes(pattern)?;
        let takes_path = words.first().is_some_and(|name| name.contains('/') || name.starts_with(".*"));
        let takes_more = words.len() > 1 && words.pop_if(|last| last == ".*").is_some();
        let compile = |separator: &str| {
            let rest = if takes_more { format!("(?:{separator}.*)?") } else { String::new() };
            Regex::new(&format!("(?s)^{}{rest}$", words.join(separator))).map_err(|error| error.to_string())
        };
        Ok(Self { by_word: compile(SEPARATOR)?, by_text: compile(" ")?, takes_path })
    }

    /// For a rule that allows. `pytest*` does not match `pytest/../other`, which is another program.
    pub fn matches_strictly(&self, command: &SimpleCommand) -> bool {
        let has_path = command.words.first().is_some_and(|name| name.text.contains('/'));
        (self.takes_path || !has_path) && self.by_word.is_match(&command.joined(SEPARATOR))
    }

    /// For a rule that restricts.
    pub fn matches_loosely(&self, text: &str) -> bool {
        self.by_text.is_match(text)
    }

    /// The pattern for a word that matches only that word.
    pub fn escape(word: &str) -> String {
        let mut escaped = String::new();
        for c in word.chars() {
            if c.is_whitespace() || "*'\"\\".contains(c) {
                escaped.push('\\');
            }
            escaped.push(c);
        }
        if escaped.is_empty() { "''".into() } else { escaped }
    }
}

fn word_regexes(pattern: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    let (mut word, mut quote) = (None::<String>, None);
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        if quote.is_none() && c.is_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match c {
            '\'' | '"' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            '*' if word.ends_with(".*") && !word.ends_with("\\.*") => {}
            '*' => *word += ".*",
            '\\' if quote != Some('\'') => *word += &regex::escape(&chars.next().unwrap_or(c).to_string()),
            _ => *word += &regex::escape(&c.to_string()),
        }
    }
    if let Some(quote) = quote {
        return Err(format!("the command pattern `{pattern}` has no closing {quote}"));
    }
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shell::CommandLine;

    #[test]
    fn a_star_matches_any_text_but_a_word_is_a_word() {
        let cases = [
            ("pytest *", "pytest", true),
            ("pytest *", "pytest tests/a.py -k 'a b'", true),
            ("pytest *", "pytest-watch", false),
            ("pytest*", "pytest tests/a.py", true),
            ("pytest*", "pytest/../other", false),
            ("pytest *", "'pytest /../other'", false),
            ("git status", "git  \"status\"", true),
            ("git status", "git status -s", false),
            ("git commit -m \"fix: *\"", "git commit -m 'fix: a/b'", true),
            ("./scripts/* *", "./scripts/test.sh", true),
            ("ls \\*", "ls a", false),
            ("**", "/bin/ls a", true),
        ];
        for (pattern, source, expected) in cases {
            let command = &CommandLine::parse(source).commands[0];
            assert_eq!(
                CommandPattern::new(pattern).unwrap().matches_strictly(command),
                expected,
                "{pattern}: {source}"
            );
        }
    }
}

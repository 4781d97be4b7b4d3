//! A pattern over one simple command, such as `pytest *`.

use regex::Regex;

use super::SimpleCommand;

/// Stands between words while matching. No command can hold it, so a quoted space cannot pass for the end of a word.
const SEPARATOR: &str = "\0";
/// The gap between two words, with any options in it, each of which may have a value.
const OPTIONS: &str = "\0(?:-[^\0]*\0(?:[^-\0][^\0]*\0)?)*";
const ANY_WORDS: &str = "\0(?:.*\0)?";

/// `*` matches any text, and a last ` *` also matches no arguments. Quotes and backslashes work as in the shell.
#[derive(Debug, Clone)]
pub struct CommandPattern {
    by_word: Regex,
    /// Takes a space within a word for the end of one.
    by_text: Regex,
    /// Looks past options between the pattern's words, and finds an option of the pattern anywhere.
    past_options: Regex,
    /// Whether the pattern names paths, none of which has `..`.
    stays_inside: bool,
    /// Whether it is meant for programs that are named by a path.
    takes_path: bool,
}

impl CommandPattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let mut words = word_regexes(pattern)?;
        let takes_path = words.first().is_some_and(|name| name.contains('/') || name.starts_with(".*"));
        let takes_more = words.len() > 1 && words.pop_if(|last| last == ".*").is_some();
        let compile = |body: String, separator: &str| {
            let rest = if takes_more { format!("(?:{separator}.*)?") } else { String::new() };
            Regex::new(&format!("(?s)^{body}{rest}$")).map_err(|error| error.to_string())
        };
        let mut spread = words.first().cloned().unwrap_or_default();
        for word in words.iter().skip(1) {
            spread += if word.starts_with("\\-") { ANY_WORDS } else { OPTIONS };
            spread += word;
        }
        Ok(Self {
            by_word: compile(words.join(SEPARATOR), SEPARATOR)?,
            by_text: compile(words.join(" "), " ")?,
            past_options: compile(spread, SEPARATOR)?,
            stays_inside: pattern.contains('/') && !pattern.contains(".."),
            takes_path,
        })
    }

    /// For a rule that allows. `pytest*` does not match `pytest/../other`, which is another program.
    pub fn matches_strictly(&self, command: &SimpleCommand) -> bool {
        let has_path = command.words.first().is_some_and(|name| name.text.contains('/'));
        let climbs = command.words.iter().any(|word| word.text.split('/').any(|part| part == ".."));
        (self.takes_path || !has_path)
            && !(self.stays_inside && climbs)
            && self.by_word.is_match(&command.joined(SEPARATOR))
    }

    /// For a rule that restricts.
    pub fn matches_loosely(&self, text: &str) -> bool {
        self.by_text.is_match(text)
    }

    /// For a rule that restricts: `git push *` covers `git -C app push`.
    pub fn matches_past_options(&self, command: &SimpleCommand) -> bool {
        self.past_options.is_match(&command.joined(SEPARATOR))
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
    fn a_rule_that_restricts_looks_past_options() {
        let cases = [
            ("git push *", "git -C . push", true),
            ("git push *", "git --no-pager -c a.b=c push origin", true),
            ("git reset --hard *", "git reset -q HEAD --hard", true),
            ("git push --force *", "git push origin main --force", true),
            ("git push *", "git stash push", false),
            ("git push *", "git commit -m push", false),
            ("git reset --hard *", "git reset --soft HEAD", false),
        ];
        for (pattern, source, expected) in cases {
            let command = &CommandLine::parse(source).commands[0];
            assert_eq!(CommandPattern::new(pattern).unwrap().matches_past_options(command), expected, "{source}");
        }
    }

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
            ("rm build/*", "rm build/../src", false),
            ("./scripts/* *", "./scripts/../other", false),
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

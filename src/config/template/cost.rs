//! Tells from a template's text whether it is safe to compile or run in the engine's own process.
//!
//! Both tests err towards "no", which only means that the work is done in a subprocess.

use serde_json::Value;

use super::JINJA;

/// In all the tags of a template. This also bounds how deeply its expressions nest.
const MAX_TOKENS: usize = 300;
const MAX_COMPILED_BYTES: usize = 4096;
const MAX_COMPILED_BRANCHES: usize = 20;
/// Their work and their results are proportional to their input, or are charged to the fuel as they go.
const LINEAR_FILTERS: [&str; 20] = [
    "abs", "bool", "code", "count", "counted", "d", "default", "first", "float", "int", "join", "last", "length",
    "lines", "list", "lower", "string", "tojson", "trim", "upper",
];

/// Whether the template only substitutes, compares and branches, so that its cost is proportional to what it reads.
pub fn is_simple(template: &Value) -> bool {
    let mut tokens_left = MAX_TOKENS;
    strings(template).into_iter().all(|text| scan_text(text, &mut tokens_left).is_some())
}

pub fn is_simple_expression(expression: &str) -> bool {
    let mut tokens_left = MAX_TOKENS;
    scan_tag(&format!("{expression} }}}}"), "}}", &mut tokens_left) == Some("")
}

/// The compiler recurses on `elif` and on operators, and works out constant expressions with no limit.
pub fn is_cheap_to_compile(text: &str) -> bool {
    let mut tokens_left = MAX_TOKENS;
    if scan_text(text, &mut tokens_left).is_some() {
        return true;
    }
    // A quote in a comment or a raw block can hide the operators after it from `is_too_long`.
    text.len() <= MAX_COMPILED_BYTES
        && !text.contains("{#")
        && !text.contains("endraw")
        && text.matches("elif").count() <= MAX_COMPILED_BRANCHES
        && !may_repeat_constant_list(text)
}

/// As in `[0] * 99999999`. A variable or a text on the other side of the `*` rules it out.
fn may_repeat_constant_list(text: &str) -> bool {
    text.match_indices('*').any(|(at, _)| {
        let (left, right) = (text[..at].trim_end(), text[at + 1..].trim_start());
        (left.ends_with([']', ')']) && !right.starts_with(char::is_alphabetic))
            || (right.starts_with(['[', '(']) && !left.ends_with(['"', '\'']))
    })
}

pub fn strings(template: &Value) -> Vec<&str> {
    match template {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

pub fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Moves past the closing `quote` of a string literal. Returns `None` if there is none.
pub fn skip_string(chars: &mut std::str::Chars, quote: char) -> Option<()> {
    loop {
        match chars.next()? {
            '\\' => chars.next()?,
            c if c == quote => return Some(()),
            _ => continue,
        };
    }
}

/// The word that the text starts with, and what follows it.
fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_word_char(c)).unwrap_or(text.len()))
}

fn scan_text(mut text: &str, tokens_left: &mut usize) -> Option<()> {
    while let Some((_, after)) = text.split_once('{') {
        text = if let Some(tag) = after.strip_prefix('{') {
            scan_tag(tag, "}}", tokens_left)?
        } else if let Some(tag) = after.strip_prefix('%') {
            let (statement, rest) = split_word(tag.trim_start_matches(['-', '+']).trim_start());
            if !["if", "elif", "else", "endif"].contains(&statement) {
                return None;
            }
            scan_tag(rest, "%}", tokens_left)?
        } else if after.starts_with('#') {
            return None;
        } else {
            after
        };
    }
    Some(())
}

/// Returns the text after the tag, or `None` if the tag has anything that could loop or multiply a value.
fn scan_tag<'a>(mut tag: &'a str, end: &str, tokens_left: &mut usize) -> Option<&'a str> {
    loop {
        *tokens_left = tokens_left.checked_sub(1)?;
        tag = tag.trim_start();
        if let Some(rest) = tag.strip_prefix(end) {
            return Some(rest);
        }
        let mut chars = tag.chars();
        let c = chars.next()?;
        let next = chars.as_str().trim_start();
        tag = match c {
            '"' | '\'' => {
                skip_string(&mut chars, c)?;
                chars.as_str()
            }
            '|' => {
                let (filter, rest) = split_word(next);
                // The argument of `tojson` is an indent of any width, and a dot would go on with the filter's name.
                let is_indented = filter == "tojson" && rest.trim_start().starts_with('(');
                if !LINEAR_FILTERS.contains(&filter) || is_indented || rest.trim_start().starts_with('.') {
                    return None;
                }
                rest
            }
            // With only literals after them, these cannot put a large value into a list twice.
            ',' | '+' if next.starts_with(|first: char| first.is_ascii_digit() || first == '"' || first == '\'') => {
                // A literal can also be the start of `1 and large`.
                let (_, after) = split_word(next);
                let after = match after.chars().next() {
                    Some(quote @ ('"' | '\'')) => {
                        after[1..].split_once(quote).filter(|(text, _)| !text.contains('\\'))?.1
                    }
                    _ => after,
                };
                if c == ',' && !after.trim_start().starts_with([',', ']', ')']) {
                    return None;
                }
                next
            }
            '.' | '[' | ']' | '(' | ')' | '=' | '!' | '<' | '>' | '~' | '-' | ':' => next,
            _ if is_word_char(c) => {
                let (word, rest) = split_word(tag);
                if JINJA.globals().any(|(function, _)| function == word) {
                    return None;
                }
                rest
            }
            _ => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn substitutions_and_branches_are_simple() {
        for text in [
            "plain { text } with 2 * 3",
            "{{ input }} and {{ nodes.a.json['rows'][0] | tojson }}",
            "{%- if previous and index + 1 > 2 %}{{ item | join('; ') }}{% else %}}}{% endif %}",
            "{{ 'a' if (input.kind in ['x', 'y']) else 'b' }}",
        ] {
            assert!(is_simple(&text.into()), "{text}");
        }
    }

    #[test]
    fn what_can_loop_or_grow_is_not() {
        for text in [
            "{% for a in input %}{% endfor %}",
            "{% set a = input %}",
            "{{ (range)(9) }}",
            "{{ input * 9 }}",
            "{{ [input, input] }}",
            "{{ [input, 1 and input] }}",
            "{{ input + input }}",
            "{{ input | tojson (99999) }}",
            "{{ '}}' ~ input | replace('', input) }}",
            "{# {{ \" #}{{ input * 9 }}{# \" }} #}",
        ] {
            assert!(!is_simple(&text.into()), "{text}");
        }
        assert!(!is_simple_expression("1 }} [0] * 9"));
    }
}

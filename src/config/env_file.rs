//! Reads the `.env` beside a cluster file, which supplies the variables that the cluster names.
//!
//! Values are taken literally. dotenvy would replace `$NAME` in them, which spoils passwords, and would let the file
//! read variables that the user was never asked to trust it with.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use regex::Regex;

use super::read_text;
use crate::{protocol::Hash, secrets::Secrets};

/// Gives `secrets` the variables of the file in `folder`, if there is one. Returns warnings, which hold no value.
pub(super) fn load_env_file(folder: &Path, secrets: &Secrets) -> Vec<String> {
    let path = folder.join(".env");
    // A Python environment is often a folder of this name.
    let text = if path.is_file() { read_text(&path) } else { Ok(String::new()) };
    let (variables, warnings) = match text {
        Ok(text) => {
            let (variables, bad_lines) = parse(&text);
            let warning = |line| format!("{}:{line}: skipped, because it is not NAME=value", path.display());
            (variables, bad_lines.into_iter().map(warning).collect())
        }
        Err(error) => (BTreeMap::new(), vec![format!("cannot read {}: {error}", path.display())]),
    };
    secrets.set_file_variables(variables);
    warnings
}

/// An unset variable hashes like an empty one.
pub(super) fn hash_used_variables(secrets: &Secrets) -> BTreeMap<String, Hash> {
    let mut hashes = BTreeMap::new();
    for name in secrets.used_variables() {
        let value = secrets.variable(&name).unwrap_or_default();
        hashes.insert(name, Hash::of(value.trim().as_bytes()));
    }
    hashes
}

/// The variables, and the numbers of the lines that could not be read.
fn parse(text: &str) -> (BTreeMap<String, String>, Vec<usize>) {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_.]*)";
        let value = r#"[ \t]*"((?s:[^"\\]|\\.)*)"|[ \t]*'([^']*)'|[ \t]*?([^\s"'].*?)??"#;
        let comment = r"(?:[ \t]+#.*|[ \t]*)";
        Regex::new(&format!(r"\A[ \t]*(?:#.*|{name}[ \t]*=(?:{value}){comment})?(?:\n|\z)")).expect("it is valid")
    });
    let text = text.replace("\r\n", "\n");
    let (mut variables, mut bad_lines) = (BTreeMap::new(), Vec::new());
    let (mut rest, mut line) = (text.as_str(), 1);
    while !rest.is_empty() {
        let length = match ENTRY.captures(rest) {
            Some(entry) => {
                if let Some(name) = entry.get(1) {
                    let literal = entry.get(3).or(entry.get(4)).map_or("", |value| value.as_str());
                    let value = entry.get(2).map_or_else(|| literal.into(), |quoted| unescape(quoted.as_str()));
                    variables.insert(name.as_str().into(), value);
                }
                entry[0].len()
            }
            None => {
                bad_lines.push(line);
                rest.find('\n').map_or(rest.len(), |end| end + 1)
            }
        };
        line += rest[..length].matches('\n').count();
        rest = &rest[length..];
    }
    (variables, bad_lines)
}

fn unescape(quoted: &str) -> String {
    let parts = quoted.split(r"\\").map(|part| part.replace(r"\n", "\n").replace("\\\"", "\"").replace(r"\$", "$"));
    parts.collect::<Vec<_>>().join(r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_people_write_them() {
        for (text, value) in [
            ("A=b", "b"),
            ("\r\n# note\r\n  export A = b c  \r\n\r\n", "b c"),
            ("A=b # note", "b"),
            ("A=b#c=d", "b#c=d"),
            ("A=#b", "#b"),
            ("A= # note", ""),
            ("A=\nB=c", ""),
            ("A=pa$HOME${HOME}", "pa$HOME${HOME}"),
            ("A='b \\n # \"c\"' # note", "b \\n # \"c\""),
            (r#"A="b\n\"c\" \\n""#, "b\n\"c\" \\n"),
            ("A=\"one\r\ntwo\"\r\n", "one\ntwo"),
            ("A=old\nA=新", "新"),
        ] {
            let (variables, bad_lines) = parse(text);
            assert_eq!((variables["A"].as_str(), bad_lines), (value, Vec::new()), "{text}");
        }
    }

    #[test]
    fn a_bad_line_is_named_and_the_rest_is_read() {
        let (variables, bad_lines) = parse("A='1\n2'\njust words\nB=\"open\nC=3");
        assert_eq!((variables.keys().cloned().collect::<String>(), bad_lines), ("AC".into(), vec![3, 4]));
    }
}

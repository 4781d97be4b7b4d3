//! Proposes the standing rules that would settle calls like one that waits. The console and the CLI share it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    protocol::{Action, Condition, Rule},
    shell::{CommandLine, CommandPattern, DEFAULT_TIMEOUT, SHELL_TOOL, SimpleCommand, extra_access},
};

/// Programs that do very different things by their first argument, so a rule names that too.
const WITH_SUBCOMMAND: &[&str] = &[
    "apt",
    "apt-get",
    "aws",
    "az",
    "brew",
    "bun",
    "bundle",
    "cargo",
    "composer",
    "conda",
    "deno",
    "docker",
    "dotnet",
    "gcloud",
    "gem",
    "gh",
    "git",
    "go",
    "gradle",
    "gradlew",
    "helm",
    "just",
    "kubectl",
    "make",
    "mvn",
    "mvnw",
    "npm",
    "pip",
    "pip3",
    "pnpm",
    "podman",
    "poetry",
    "rake",
    "rustup",
    "systemctl",
    "terraform",
    "uv",
    "uvx",
    "yarn",
];
/// Of those, the ones with two levels, as in `gh pr view`.
const WITH_TWO_SUBCOMMANDS: &[&str] = &["aws", "az", "gcloud", "gh"];
/// Programs that run the script or module that they are given, so a rule names that too.
const INTERPRETERS: &[&str] = &["java", "lua", "node", "perl", "php", "python", "Rscript", "ruby", "source", "."];
/// Programs that can destroy or send anything, so a rule keeps all their arguments.
const EXACT_ONLY: &[&str] = &[
    "awk",
    "chmod",
    "chown",
    "cp",
    "curl",
    "dd",
    "kill",
    "ln",
    "mv",
    "rm",
    "rmdir",
    "rsync",
    "scp",
    "sed",
    "shred",
    "ssh",
    "tee",
    "truncate",
    "wget",
    "tar",
    "unzip",
    "zip",
    "psql",
    "mysql",
    "mariadb",
    "sqlite3",
    "duckdb",
    "mongosh",
    "redis-cli",
    "http",
    "nc",
];
/// The same for subcommands.
const EXACT_SUBCOMMANDS: &[(&str, &[&str])] = &[
    ("gh", &["api"]),
    ("git", &["branch", "checkout", "clean", "config", "push", "remote", "reset", "restore", "rm", "stash", "tag"]),
];

/// A rule's condition for each named argument.
type Conditions = BTreeMap<String, Condition>;

/// One way to widen a call into rules.
#[derive(Debug, Clone, PartialEq)]
pub struct RuleProposal {
    /// Which calls it covers, such as `under docs/`.
    pub label: String,
    tool: String,
    /// One set of conditions for each rule. A line with several commands needs a rule for each.
    conditions: Vec<Conditions>,
}

impl RuleProposal {
    /// The narrowest useful proposal comes first, and the last covers every call of the tool.
    pub fn for_call(tool: &str, arguments: &Value) -> Vec<Self> {
        let mut proposals = Vec::new();
        let mut add = |label: String, conditions: Vec<Conditions>| {
            proposals.push(Self { label, tool: literal(tool), conditions });
        };
        let glob = |name: &str, pattern: String| Conditions::from([(name.into(), Condition::Glob(pattern))]);
        let text = |name: &str| arguments[name].as_str();
        if let Some(source) = text("command") {
            if tool == SHELL_TOOL
                && let Some(patterns) = command_patterns(source)
            {
                add(patterns.join(", "), patterns.into_iter().map(|pattern| glob("command", pattern)).collect());
            }
            let exact = Conditions::from([("command".into(), Condition::Equals { equals: source.into() })]);
            add("this command alone".into(), vec![exact]);
        } else if let Some(path) = text("path") {
            if let Some(folder) = folder_of(path) {
                add(format!("under {folder}/"), vec![glob("path", literal(&folder) + "/**")]);
            }
            add(format!("on {path} alone"), vec![glob("path", literal(path))]);
        } else if let Some(url) = text("url").and_then(|url| url::Url::parse(url).ok()).filter(url::Url::has_host) {
            let site = format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort]);
            add(format!("at {site}"), vec![glob("url", literal(&site) + "/**")]);
        } else if let Some(agent) = text("agent").filter(|_| tool == "task") {
            add(format!("to {agent}"), vec![glob("agent", literal(agent))]);
        } else if let (Some(from), Some(to)) = (text("from"), text("to"))
            && tool == "workspace__move_file"
        {
            let [from, to] =
                [from, to].map(|path| folder_of(path).map_or_else(|| literal(path), |folder| literal(&folder) + "/**"));
            let both = glob("from", from.clone()).into_iter().chain(glob("to", to.clone())).collect();
            add(format!("from {from} to {to}"), vec![both]);
        }
        add("with any arguments".into(), vec![Conditions::new()]);
        if tool == SHELL_TOOL {
            for proposal in &mut proposals {
                proposal.name_extra_access(arguments);
            }
        }
        proposals
    }

    /// A rule gives a command the network or more time only if it names that argument.
    fn name_extra_access(&mut self, arguments: &Value) {
        for (name, words) in extra_access(arguments, false, DEFAULT_TIMEOUT) {
            self.label += &format!(", with {words}");
            for conditions in &mut self.conditions {
                conditions.insert(name.into(), Condition::Equals { equals: arguments[name].clone() });
            }
        }
    }

    /// With no `agent`, the rules hold for every agent.
    pub fn rules(&self, action: Action, agent: Option<&str>) -> Vec<Rule> {
        let rule = |args: &Conditions| Rule {
            tool: self.tool.clone(),
            agent: agent.map(literal),
            under: None,
            args: args.clone(),
            action,
        };
        self.conditions.iter().map(rule).collect()
    }
}

/// A glob that matches only this text, because a name that a model chose must not widen the rule.
fn literal(text: &str) -> String {
    globset::escape(text).replace('\\', "\\\\")
}

fn folder_of(path: &str) -> Option<String> {
    let mut parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.len() < 2 || parts.contains(&"..") {
        return None;
    }
    parts.pop();
    Some(format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/")))
}

/// `None` if no patterns could allow the line.
fn command_patterns(source: &str) -> Option<Vec<String>> {
    let line = CommandLine::parse(source);
    if line.hazard.is_some() {
        return None;
    }
    let mut patterns = Vec::new();
    for command in &line.commands {
        let kept = words_to_keep(command);
        let words = command.words.iter().take(kept.unwrap_or(usize::MAX));
        let mut pattern = words.map(|word| CommandPattern::escape(&word.text)).collect::<Vec<_>>().join(" ");
        if kept.is_some() {
            pattern += " *";
        }
        if !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    Some(patterns)
}

/// How many words say what a command does, so that the rest may vary. `None` if none may.
fn words_to_keep(command: &SimpleCommand) -> Option<usize> {
    let program = command.program();
    let word = |index: usize| command.words.get(index).map(|word| word.text.as_str());
    let is_exact = |(name, subcommands): &(&str, &[&str])| {
        *name == program && word(1).is_some_and(|subcommand| subcommands.contains(&subcommand))
    };
    if command.runs_other_commands() || EXACT_ONLY.contains(&program) || EXACT_SUBCOMMANDS.iter().any(is_exact) {
        return None;
    }
    let without_version = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let kept = if INTERPRETERS.contains(&program) || INTERPRETERS.contains(&without_version) {
        if word(1) == Some("-m") { 3 } else { 2 }
    } else if WITH_TWO_SUBCOMMANDS.contains(&program) || matches!(word(1), Some("run" | "exec" | "compose")) {
        3
    } else if WITH_SUBCOMMAND.contains(&program) {
        2
    } else {
        return Some(1);
    };
    let last = command.words.get(kept - 1)?;
    (!last.is_computed && !last.text.starts_with('-')).then_some(kept)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_first_proposal_is_the_narrowest_that_is_of_use() {
        let cases = [
            ("echo hello", "echo *"),
            ("pytest -q tests/a.py", "pytest *"),
            ("cd app && git status -s | head", "cd *, git status *, head *"),
            ("npm run build -- --watch", "npm run build *"),
            ("python3.12 -m pytest -q", "python3.12 -m pytest *"),
            ("python -c 'print(1)'", "python -c print(1)"),
            ("git -C app push", "git -C app push"),
            ("rm -r build/*", "rm -r build/\\*"),
            ("sh -c 'a b'", "sh -c a\\ b"),
            ("sqlite3 a.db .tables", "sqlite3 a.db .tables"),
            ("gh api repos/x", "gh api repos/x"),
            ("git branch", "git branch"),
            ("make > log", "this command alone"),
        ];
        for (command, label) in cases {
            assert_eq!(RuleProposal::for_call(SHELL_TOOL, &json!({ "command": command }))[0].label, label);
        }
        let first =
            |arguments| RuleProposal::for_call("t", &arguments)[0].rules(Action::Allow, Some("a"))[0].to_string();
        assert_eq!(first(json!({"path": "./docs/a.md"})), "allow t for a where path is docs/**");
        assert_eq!(
            first(json!({"url": "https://a.invalid:8/x?y"})),
            "allow t for a where url is https://a.invalid:8/**"
        );
        assert_eq!(first(json!({"line": "x"})), "allow t for a");
    }
}

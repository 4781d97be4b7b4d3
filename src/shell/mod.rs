//! Reads a Bash command line into the simple commands that it runs, so that rules can judge each one. It runs nothing.

mod access;
mod parse;
mod pattern;
mod word;
mod wrappers;

pub use access::{DEFAULT_TIMEOUT, extra_access};
use itertools::Itertools;
pub use pattern::CommandPattern;
pub use word::Word;

/// The name by which agents and rules know the bundled shell tool.
pub const SHELL_TOOL: &str = "workspace__shell";

#[derive(Debug, Default)]
pub struct CommandLine {
    pub source: String,
    /// Every simple command that the shell itself starts, those in pipelines and substitutions included.
    pub commands: Vec<SimpleCommand>,
    /// What those commands start in turn, such as the `rm` in `env rm x`, `/bin/rm x` or `sh -c 'rm x'`.
    pub wrapped: Vec<SimpleCommand>,
    /// The files that output is redirected to.
    pub written_files: Vec<Word>,
    /// The text of each here-document and here-string.
    inputs: Vec<Word>,
    /// The substitutions in here-documents, which the grammar does not always find.
    substitutions: Vec<Word>,
    /// Set if the line can do more than its commands show, so that no command pattern may allow it.
    pub hazard: Option<Hazard>,
}

/// A program and its arguments. It is shown with one space between words, and quotes only where they are needed.
#[derive(Debug, Clone, Default, PartialEq, derive_more::Display)]
#[display("{}", words.iter().join(" "))]
pub struct SimpleCommand {
    pub words: Vec<Word>,
}

/// A reason why the commands of a line do not tell all that it does.
#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
pub enum Hazard {
    #[strum(to_string = "it is not a valid command line")]
    Unparsable,
    /// Reading it was given up, so it may hold any command.
    #[strum(to_string = "it is too long or too deeply nested to check")]
    TooComplex,
    #[strum(to_string = "it uses shell syntax that rules cannot check")]
    UnsupportedSyntax,
    #[strum(to_string = "the name of a command is computed")]
    ComputedName,
    #[strum(to_string = "it sets a variable")]
    SetsVariable,
    #[strum(to_string = "it redirects output to a file")]
    WritesFile,
}

impl CommandLine {
    pub fn parse(source: &str) -> Self {
        let mut line = parse::parse(source);
        if wrappers::unwrap_all(&mut line).is_err() {
            line.hazard = Some(Hazard::TooComplex);
        }
        line
    }
}

impl SimpleCommand {
    /// The program's name without its folder.
    pub fn program(&self) -> &str {
        let name = self.words.first().map_or("", |word| &word.text);
        name.rsplit('/').next().unwrap_or(name)
    }

    /// Its words without their quotes, with one space between them.
    pub fn unquoted(&self) -> String {
        self.joined(" ")
    }

    fn joined(&self, separator: &str) -> String {
        self.words.iter().map(|word| &word.text).join(separator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(commands: &[SimpleCommand]) -> Vec<String> {
        commands.iter().map(SimpleCommand::to_string).collect()
    }

    #[test]
    fn ordinary_lines_are_read_into_their_commands() {
        let cases: &[(&str, &[&str])] = &[
            ("pytest -q tests/a.py", &["pytest -q tests/a.py"]),
            ("rm victim.txt #/../git status", &["rm victim.txt"]),
            ("a | b && c || d; e & f\ng", &["a", "b", "c", "d", "e", "f", "g"]),
            ("echo $(a 1) `b` <(c)", &["echo $(a 1) `b` <(c)", "a 1", "b", "c"]),
            ("g\"i\"t  'status' \\\n  -s", &["git status -s"]),
            ("git commit -m \"one\n\n two \\\"x\\\"\"", &["git commit -m 'one\n\n two \"x\"'"]),
            ("cargo test 2>&1 >/dev/null | tail -n 5", &["cargo test", "tail -n 5"]),
            ("wc -l < a.txt; cat <<< x", &["wc -l", "cat"]),
            ("(cd src && ls *.rs); { ! true; }", &["cd src", "ls *.rs", "true"]),
            ("for f in a b; do wc \"$f\" ${HOME}; done", &["wc $f ${HOME}"]),
            ("if a; then b; else c; fi", &["a", "b", "c"]),
            ("find . -name '*.py' -exec wc {} \\;", &["find . -name *.py -exec wc {} ';'"]),
            ("grep -E \"a|b$\" x; git log --format=%h -3", &["grep -E 'a|b$' x", "git log --format=%h -3"]),
        ];
        for (source, commands) in cases {
            let line = CommandLine::parse(source);
            assert_eq!((texts(&line.commands), line.hazard), (texts_of(commands), None), "{source}");
        }
    }

    fn texts_of(commands: &[&str]) -> Vec<String> {
        commands.iter().map(|command| command.to_string()).collect()
    }

    #[test]
    fn a_line_that_can_do_more_than_its_commands_has_a_hazard() {
        let cases: &[(Hazard, &[&str])] = &[
            (Hazard::Unparsable, &["echo 'a", "a &&", "", "# only a comment"]),
            (Hazard::ComputedName, &["$X a", "$(echo rm) a", "r? a", "\"$@\""]),
            (Hazard::SetsVariable, &["A=1 ls", "export A=1; ls", "PATH=.; ls", "printf -v PATH .; ls"]),
            (Hazard::SetsVariable, &["for PATH in .; do ls; done", "read PATH; ls"]),
            (Hazard::WritesFile, &["ls > a", "ls >> a", "ls &> a", "ls >& a", "ls 2>a", "ls >| a", "ls > $A"]),
            (Hazard::UnsupportedSyntax, &["echo $((_))", "echo ${a@P}", "f() { a; }", "cat <<E\n`a`\nE", "a\\\nb"]),
            (Hazard::UnsupportedSyntax, &["ls\rrm", "echo `a \\`b\\``", "test -v 'a[$(b)]'"]),
        ];
        for (hazard, sources) in cases {
            for source in *sources {
                assert_eq!(CommandLine::parse(source).hazard, Some(*hazard), "{source:?}");
            }
        }
    }

    #[test]
    fn commands_are_found_behind_paths_and_wrappers() {
        let sources = [
            "/bin/rm -r x",
            "env -u B A=1 rm -r x",
            "sudo -u root nice -n 5 timeout -s KILL 10 rm -r x",
            "ls | xargs -n 1 -I{} rm -r x",
            "bash -ec 'cd a && command rm -r x'",
            "sh -c \"eval 'rm -r x'\"",
            "find . -exec rm -r x \\; -print",
            "env -S 'rm -r x'",
            "uv run --frozen rm -r x",
            "bash <<EOF\nrm -r x\nEOF",
            "sudo sh <<< 'rm -r x'",
            "trap 'rm -r x' EXIT",
            "cat > notes <<EOF\nTo clean up, run `rm -r x` first.\nEOF",
            "cat <<-EOF\n\t$(echo \"$(rm -r x)\")\n\tEOF",
            "sh -c 'cat <<EOF\n`rm -r x`\nEOF'",
        ];
        for source in sources {
            assert!(texts(&CommandLine::parse(source).wrapped).contains(&"rm -r x".into()), "{source}");
        }
        for text in ["<<EOF\nrm -r x", "<<'EOF'\n`rm -r x` $(rm -r x)", "<<EOF\n\\`rm -r x\\` \\$(rm -r x)"] {
            assert!(CommandLine::parse(&format!("cat > notes {text}\nEOF")).wrapped.is_empty(), "{text}");
        }
        assert_eq!(texts(&CommandLine::parse("xargs grep rm x").wrapped), ["grep rm x"]);
        assert_eq!(texts(&CommandLine::parse("git >/dev/null push").commands), ["git push"]);
    }

    #[test]
    fn huge_lines_are_read_or_given_up() {
        assert_eq!(CommandLine::parse(&["true"; 5000].join(" && ")).commands.len(), 5000);
        let nested = format!("{}a{}", "a $(".repeat(20_000), ")".repeat(20_000));
        for source in [nested, "env ".repeat(30_000), "a".repeat(1 << 20)] {
            assert_eq!(CommandLine::parse(&source).hazard, Some(Hazard::TooComplex));
        }
    }
}

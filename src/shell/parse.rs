//! Walks the syntax tree of a command line.
//!
//! The grammar was made for editors, and is more forgiving than Bash. So only the forms listed here are trusted, and the
//! text of each is checked too. Anything else is a [`Hazard`], though the commands in it are still collected.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::{CommandLine, Hazard, SimpleCommand, Word};

/// The shell tool takes no longer line.
const MAX_SOURCE_BYTES: usize = 128 << 10;
/// A substitution is part of each word around it, so the words of a line can be much longer than the line.
const MAX_WORD_BYTES: usize = 1 << 20;
/// The parser reports its progress once in a hundred steps. A valid line of the greatest length needs fewer.
const MAX_PROGRESS_REPORTS: usize = 10_000;

/// Forms that only arrange the commands in them.
const GROUPINGS: &[&str] = &[
    "program",
    "list",
    "pipeline",
    "subshell",
    "compound_statement",
    "negated_command",
    "redirected_statement",
    "if_statement",
    "elif_clause",
    "else_clause",
    "while_statement",
    "do_group",
    "process_substitution",
];
const TOKENS: &[&str] = &[
    ";", "&", "&&", "||", "|", "|&", "!", "(", ")", "{", "}", "if", "then", "elif", "else", "fi", "while", "until",
    "for", "in", "do", "done", "\"", "$", "$(", "${", "`", "<(", ">(", "<", "<<<", "<&", "<&-", ">", ">>", ">|", ">&",
    ">&-", "&>", "&>>",
];
/// Built-in commands that set a variable, or change what a later name runs.
const SETTERS: &[&str] = &[
    "alias",
    "declare",
    "enable",
    "export",
    "getopts",
    "hash",
    "let",
    "local",
    "mapfile",
    "read",
    "readarray",
    "readonly",
    "shopt",
    "trap",
    "typeset",
    "unset",
];
/// Words that Bash reads as syntax at the start of a command.
const KEYWORDS: &[&str] = &[
    "!", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select", "then",
    "until", "while", "}", "]]",
];

pub fn parse(source: &str) -> CommandLine {
    let mut walker = Walker { source, line: CommandLine::default(), word_bytes: 0, last_command: None };
    walker.line.source = source.into();
    match syntax_tree(source) {
        Some(tree) => walker.walk(tree.root_node()),
        None => walker.flag(Hazard::TooComplex),
    }
    if walker.line.commands.is_empty() {
        walker.flag(Hazard::Unparsable);
    }
    walker.line
}

fn syntax_tree(source: &str) -> Option<Tree> {
    if source.len() > MAX_SOURCE_BYTES {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut reports = 0;
    let mut on_progress = |_: &ParseState| {
        reports += 1;
        if reports > MAX_PROGRESS_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut read = |offset: usize, _| source.as_bytes().get(offset..).unwrap_or_default();
    parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut on_progress)))
}

struct Walker<'a> {
    source: &'a str,
    line: CommandLine,
    word_bytes: usize,
    /// The end and the index of the command that ends last so far.
    last_command: Option<(usize, usize)>,
}

impl<'a> Walker<'a> {
    fn flag(&mut self, hazard: Hazard) {
        self.line.hazard.get_or_insert(hazard);
    }

    fn require(&mut self, is_supported: bool) {
        if !is_supported {
            self.flag(Hazard::UnsupportedSyntax);
        }
    }

    fn text(&self, node: Node) -> &'a str {
        &self.source[node.byte_range()]
    }

    fn walk(&mut self, root: Node) {
        if root.has_error() {
            self.flag(Hazard::Unparsable);
        }
        let outside = [&self.source[..root.start_byte()], &self.source[root.end_byte()..]];
        self.require(outside.iter().all(|text| is_blank(text, true)));
        let mut cursor = root.walk();
        let mut stack = vec![root];
        while let Some(node) = stack.pop() {
            if self.word_bytes > MAX_WORD_BYTES {
                self.line.hazard = Some(Hazard::TooComplex);
                return;
            }
            let children: Vec<Node> = node.children(&mut cursor).collect();
            self.visit(node, &children);
            stack.extend(children.into_iter().rev());
        }
    }

    fn visit(&mut self, node: Node, children: &[Node]) {
        let text = self.text(node);
        match node.kind() {
            "command" => self.visit_command(node, children),
            "file_redirect" => self.visit_redirect(node, children),
            "herestring_redirect" => {
                self.check_gaps(node, children, false);
                let input = self.words(children.iter().filter(|child| child.is_named()));
                self.line.inputs.extend(input);
            }
            "heredoc_redirect" => {
                self.flag(Hazard::UnsupportedSyntax);
                // Quotes around the end marker turn substitutions off.
                let marker = children.iter().find(|child| child.kind() == "heredoc_start");
                if let Some(marker) = marker.filter(|marker| !self.text(**marker).contains(['\'', '"', '\\'])) {
                    let body = &self.source[marker.end_byte()..node.end_byte()];
                    self.line.substitutions.extend(substitutions_in(body).into_iter().map(Word::literal));
                }
            }
            "heredoc_body" => {
                self.flag(Hazard::UnsupportedSyntax);
                self.line.inputs.push(Word::literal(text));
            }
            "variable_assignment" | "variable_assignments" | "declaration_command" | "unset_command" => {
                self.flag(Hazard::SetsVariable)
            }
            "for_statement" => {
                // The variables that change how programs start, such as `PATH`, all have capital letters.
                let variable = node.child_by_field_name("variable").map_or("", |name| self.text(name));
                if variable.contains(char::is_uppercase) {
                    self.flag(Hazard::SetsVariable);
                }
                self.check_gaps(node, children, true);
            }
            "command_substitution" => {
                // Bash ends backquotes at the next one, even within quotes, and removes backslashes before it parses.
                let backquoted = text.trim_start().strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
                self.require(backquoted.is_none_or(|inner| !inner.contains(['`', '\\', '#'])));
                self.require(!text.trim_start().starts_with("$(("));
                self.check_gaps(node, children, true);
            }
            "subshell" if text.starts_with("((") => self.flag(Hazard::UnsupportedSyntax),
            "command_name" | "concatenation" => {
                self.require(children.windows(2).all(|pair| pair[0].end_byte() == pair[1].start_byte()))
            }
            "string" => self.visit_string(node, children),
            "word" | "number" => self.require(children.is_empty() && is_plain_word(text)),
            "simple_expansion" | "expansion" => self.require(is_plain_variable(text.trim_start())),
            "raw_string" => self.require(text.starts_with('\'') && text.matches('\'').count() == 2),
            "file_descriptor" => self.require(text.bytes().all(|byte| byte.is_ascii_digit())),
            "comment" => {
                let before = &self.source[..node.start_byte()];
                let starts_word = before.is_empty() || before.ends_with([' ', '\t', '\n', ';']);
                self.require(starts_word && text.starts_with('#') && !text.contains('\n'));
            }
            // The nodes around these have checked their text.
            "string_content" | "variable_name" | "special_variable_name" => {}
            kind if GROUPINGS.contains(&kind) => self.check_gaps(node, children, true),
            kind => self.require(TOKENS.contains(&kind) && text.trim() == kind),
        }
    }

    /// The grammar skips some text that Bash does not, such as a carriage return or an escaped space.
    fn check_gaps(&mut self, node: Node, children: &[Node], may_end_line: bool) {
        let mut position = node.start_byte();
        for child in children {
            self.require(is_blank(&self.source[position..child.start_byte()], may_end_line));
            position = child.end_byte();
        }
        self.require(is_blank(&self.source[position..node.end_byte()], may_end_line));
    }

    fn visit_command(&mut self, node: Node, children: &[Node]) {
        self.check_gaps(node, children, false);
        let is_word = |child: &&Node| {
            !matches!(child.kind(), "variable_assignment" | "file_redirect" | "herestring_redirect" | "comment")
        };
        self.require(children.iter().all(|child| !matches!(child.kind(), "subshell" | "comment")));
        let words = self.words(children.iter().filter(is_word));
        match words.split_first() {
            Some((name, _)) if name.is_computed => self.flag(Hazard::ComputedName),
            Some((name, arguments)) => self.check_builtin(&name.text, arguments),
            None => self.flag(Hazard::Unparsable),
        }
        self.last_command = self.last_command.max(Some((node.end_byte(), self.line.commands.len())));
        self.line.commands.push(SimpleCommand { words });
    }

    /// Some built-in commands take the name of a variable, and Bash runs the substitutions in such a name.
    fn check_builtin(&mut self, name: &str, arguments: &[Word]) {
        let may_name_variable = |word: &Word| word.is_computed || word.text.starts_with("-v");
        match name {
            "printf" if arguments.first().is_some_and(may_name_variable) => self.flag(Hazard::SetsVariable),
            "test" | "[" => self.require(!arguments.iter().any(may_name_variable)),
            "wait" => self.require(arguments.iter().all(|word| !word.is_computed && !word.text.starts_with('-'))),
            _ if SETTERS.contains(&name) => self.flag(Hazard::SetsVariable),
            _ => self.require(!KEYWORDS.contains(&name) && !name.contains('=')),
        }
    }

    /// Nodes that touch are one word.
    fn words<'t: 'n, 'n>(&mut self, nodes: impl Iterator<Item = &'n Node<'t>>) -> Vec<Word> {
        let mut words: Vec<Word> = Vec::new();
        let mut end = None;
        for node in nodes {
            if end != Some(node.start_byte()) {
                words.push(Word::default());
            }
            if let Some(word) = words.last_mut() {
                word.append(*node, self.source);
            }
            // `{NAME}>file` sets a variable, and a lone `$` can begin an expansion that the grammar has missed.
            let after = &self.source[node.end_byte()..];
            self.require(!(self.text(*node).ends_with('}') && after.starts_with(['<', '>'])));
            self.require(!self.text(*node).ends_with('$') || after.is_empty() || after.starts_with([' ', '\n']));
            self.word_bytes += node.byte_range().len();
            end = Some(node.end_byte());
        }
        words
    }

    fn visit_redirect(&mut self, node: Node, children: &[Node]) {
        self.check_gaps(node, children, false);
        let Some(index) = children.iter().position(|child| !child.is_named()) else { return };
        let operator = children[index].kind();
        let mut words = self.words(children[index + 1..].iter());
        if !operator.ends_with('-') && !words.is_empty() {
            let target = words.remove(0);
            let is_descriptor = target.text == "-" || target.text.parse::<u8>().is_ok();
            match operator {
                "<" => self.require(
                    !target.is_computed
                        && !["/dev/tcp/", "/dev/udp/"].iter().any(|device| target.text.starts_with(device)),
                ),
                "<&" | ">&" if is_descriptor => {}
                _ if target == Word::literal("/dev/null") => {}
                _ => {
                    self.flag(Hazard::WritesFile);
                    self.line.written_files.push(target);
                }
            }
        }
        // In `git >/dev/null push`, the grammar takes `push` for a second file.
        if let Some((_, command)) = self.last_command
            && !words.is_empty()
        {
            self.flag(Hazard::UnsupportedSyntax);
            self.line.commands[command].words.append(&mut words);
        }
    }

    /// Between the expansions that the grammar found, there must be none that it missed.
    fn visit_string(&mut self, node: Node, children: &[Node]) {
        let text = self.text(node);
        if !(text.len() >= 2 && text.starts_with('"') && text.ends_with('"')) {
            return self.flag(Hazard::UnsupportedSyntax);
        }
        let mut position = node.start_byte() + 1;
        for expansion in children.iter().filter(|child| child.is_named() && child.kind() != "string_content") {
            let before = &self.source[position..expansion.start_byte()];
            self.require(is_plain_string(before) && !before.ends_with('$'));
            position = expansion.end_byte();
        }
        self.require(self.source.get(position..node.end_byte() - 1).is_some_and(is_plain_string));
    }
}

/// The script of each outermost `$(…)`, and of each pair of backquotes.
fn substitutions_in(text: &str) -> Vec<&str> {
    let (mut scripts, mut chars) = (Vec::new(), text.char_indices());
    while let Some((index, c)) = chars.next() {
        let (start, end) = match c {
            '\\' => {
                chars.next();
                continue;
            }
            '`' => (index + 1, chars.find(|(_, c)| *c == '`')),
            '$' if text[index + 1..].starts_with('(') => {
                let mut depth = 0;
                let closes = |(_, c): &(usize, char)| {
                    depth += i32::from(*c == '(') - i32::from(*c == ')');
                    depth == 0
                };
                (index + 2, chars.find(closes))
            }
            _ => continue,
        };
        scripts.push(&text[start..end.map_or(text.len(), |(end, _)| end)]);
    }
    scripts
}

/// A backslash and a line end join two lines, which separates words only if there is a space as well.
fn is_blank(text: &str, may_end_line: bool) -> bool {
    let joined = text.replace("\\\n", "");
    let is_space = |c: char| c == ' ' || c == '\t' || (may_end_line && c == '\n');
    joined.chars().all(is_space) && (text.is_empty() || !joined.is_empty())
}

fn is_plain_word(text: &str) -> bool {
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        let is_plain = match c {
            '\\' => chars.next().is_some_and(|escaped| escaped != '\n'),
            _ => !c.is_whitespace() && !c.is_control() && !"'\"`$;&|<>()".contains(c),
        };
        if !is_plain {
            return false;
        }
    }
    !text.is_empty() && !text.starts_with('#')
}

fn is_plain_string(text: &str) -> bool {
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let is_plain = match c {
            '\\' => chars.next().is_some(),
            '$' => chars.peek().is_none_or(|next| !"({[\\".contains(*next)),
            _ => c != '`' && c != '"',
        };
        if !is_plain {
            return false;
        }
    }
    true
}

/// `$NAME`, `${NAME}` or `$?`. The other forms can assign, or run what a value holds.
fn is_plain_variable(text: &str) -> bool {
    let braced = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let name = braced.or(text.strip_prefix('$')).unwrap_or_default();
    name == "?" || (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))
}

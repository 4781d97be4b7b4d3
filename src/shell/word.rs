//! One word of a command, with its quotes removed.

use std::fmt;

use tree_sitter::Node;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Word {
    /// Variables, substitutions and wildcards stay as they were written.
    pub text: String,
    /// The shell expands it, so what the program gets is not known beforehand.
    pub is_computed: bool,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { text: text.into(), is_computed: false }
    }

    /// Adds the text of a node that is a word or a part of one.
    pub(super) fn append(&mut self, node: Node, source: &str) {
        let text = &source[node.byte_range()];
        match node.kind() {
            "command_name" | "concatenation" => {
                for part in node.children(&mut node.walk()) {
                    self.append(part, source);
                }
            }
            "word" | "number" if node.child_count() == 0 => self.append_unquoted(text),
            "raw_string" => self.text += text.trim_matches('\''),
            "string" if text.len() >= 2 && text.ends_with('"') => {
                self.is_computed |= node.named_children(&mut node.walk()).any(|part| part.kind() != "string_content");
                self.append_double_quoted(&text[1..text.len() - 1]);
            }
            _ => {
                self.text += text;
                self.is_computed = true;
            }
        }
    }

    fn append_unquoted(&mut self, text: &str) {
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            if c == '\\' {
                self.text.extend(chars.next());
            } else {
                self.is_computed |= "*?[{".contains(c);
                self.text.push(c);
            }
        }
    }

    fn append_double_quoted(&mut self, text: &str) {
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match chars.next_if(|next| c == '\\' && "$`\"\\\n".contains(*next)) {
                Some('\n') => {}
                Some(escaped) => self.text.push(escaped),
                None => self.text.push(c),
            }
        }
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_special = |c: char| c.is_whitespace() || "'\"\\;&|<>()`$#".contains(c);
        if self.is_computed || !(self.text.is_empty() || self.text.contains(is_special)) {
            f.write_str(&self.text)
        } else {
            write!(f, "'{}'", self.text.replace('\'', "'\\''"))
        }
    }
}

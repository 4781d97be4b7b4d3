//! A rule's condition on the `command` of the bundled shell, tested on one simple command at a time.

use super::CompiledCondition;
use crate::shell::{CommandLine, CommandPattern, Hazard, SimpleCommand};

const MAX_COMMANDS_FOR_LACKS: usize = 100;

/// One simple command, with the line that it is in.
#[derive(Clone, Copy)]
pub struct ShellCommand<'a> {
    pub line: &'a CommandLine,
    pub command: &'a SimpleCommand,
    /// Another command starts it, and not the shell.
    pub is_wrapped: bool,
}

impl ShellCommand<'_> {
    /// What concerns the whole line is tested with its first command only, so that a long line is read once.
    fn is_first(&self) -> bool {
        self.line.commands.first().is_none_or(|first| std::ptr::eq(first, self.command))
    }
}

pub(super) type CommandTest = CompiledCondition<CommandPattern>;

impl CommandTest {
    pub fn allows(&self, subject: ShellCommand) -> bool {
        let ShellCommand { line, command, .. } = subject;
        match self {
            // Whoever wrote the whole line into a rule has seen all that it does.
            Self::Equals(expected) if *expected == line.source => true,
            _ if line.hazard.is_some() => false,
            Self::Equals(expected) => *expected == command.to_string(),
            Self::Glob(pattern) => pattern.matches_strictly(command),
            Self::Matches(regex) => regex.is_match(&command.to_string()),
            // Looking at the whole line for each command takes time in the square of its length.
            Self::Lacks(_) if line.commands.len() + line.wrapped.len() > MAX_COMMANDS_FOR_LACKS => false,
            Self::Lacks(regex) => {
                let mut all = line.commands.iter().chain(&line.wrapped);
                !regex.is_match(&line.source) && !all.any(|command| regex.is_match(&command.unquoted()))
            }
        }
    }

    /// A condition that was written for a whole line, such as one that looks for `| sh`, applies to that too.
    pub fn restricts(&self, subject: ShellCommand) -> bool {
        let ShellCommand { line, command, is_wrapped } = subject;
        let spellings = [command.unquoted(), command.to_string()];
        let mut texts = spellings.iter().chain(subject.is_first().then_some(&line.source));
        match self {
            _ if line.hazard == Some(Hazard::TooComplex) => true,
            Self::Equals(expected) => texts.any(|text| expected == text),
            Self::Glob(pattern) => {
                pattern.matches_past_options(command) || texts.any(|text| pattern.matches_loosely(text))
            }
            Self::Matches(regex) => texts.any(|text| regex.is_match(text)),
            Self::Lacks(regex) => !is_wrapped && !regex.is_match(&spellings[1]),
        }
    }
}

//! Finds the command that another one starts, such as the `rm` in `sudo rm x`.
//!
//! Any program can start another, so this knows only the common ones. It guards against mistakes, not against intent.

use super::{CommandLine, Hazard, SimpleCommand, Word, parse::parse};

const MAX_DEPTH: usize = 12;

/// A program whose last arguments are a command.
struct Wrapper {
    /// With its subcommand, if it needs one.
    name: &'static [&'static str],
    /// The options that take the next word as their value.
    options_with_value: &'static [&'static str],
    /// How many other words come before the command.
    operands: usize,
}

const fn wrapper(
    name: &'static [&'static str],
    options_with_value: &'static [&'static str],
    operands: usize,
) -> Wrapper {
    Wrapper { name, options_with_value, operands }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper(&["builtin"], &[], 0),
    wrapper(&["bundle", "exec"], &[], 0),
    wrapper(&["busybox"], &[], 0),
    wrapper(&["chroot"], &[], 1),
    wrapper(&["command"], &[], 0),
    wrapper(&["coproc"], &[], 0),
    wrapper(&["doas"], &["-u", "-C"], 0),
    wrapper(&["env"], &["-u", "--unset", "-C", "--chdir"], 0),
    wrapper(&["exec"], &["-a"], 0),
    wrapper(&["flock"], &["-w", "--timeout", "-E"], 1),
    wrapper(&["ionice"], &["-c", "--class", "-n", "--classdata"], 0),
    wrapper(&["nice"], &["-n", "--adjustment"], 0),
    wrapper(&["nohup"], &[], 0),
    wrapper(&["npx"], &["-p", "--package"], 0),
    wrapper(&["parallel"], &["-j", "--jobs"], 0),
    wrapper(&["poetry", "run"], &[], 0),
    wrapper(&["setsid"], &[], 0),
    wrapper(&["stdbuf"], &["-i", "-o", "-e"], 0),
    wrapper(&["strace"], &["-e", "-o"], 0),
    wrapper(&["sudo"], &["-u", "--user", "-g", "--group", "-C", "-D", "-h", "-p", "-R", "-T"], 0),
    wrapper(&["taskset"], &[], 1),
    wrapper(&["time"], &["-f", "--format", "-o", "--output"], 0),
    wrapper(&["timeout"], &["-s", "--signal", "-k", "--kill-after"], 1),
    wrapper(&["uv", "run"], &["--with", "--python", "-p", "--project", "--directory", "--extra", "--group"], 0),
    wrapper(&["watch"], &["-n", "--interval"], 0),
    wrapper(&["xargs"], &["-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s", "--max-args", "--max-procs"], 0),
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh", "su"];
const FIND_ACTIONS: &[&str] = &["-exec", "-execdir", "-ok", "-okdir"];

/// The commands are wrapped more deeply than is checked.
pub struct TooDeep;

impl SimpleCommand {
    /// Whether its arguments are themselves a command or a script.
    pub fn runs_other_commands(&self) -> bool {
        let program = self.program();
        SHELLS.contains(&program) || matches!(program, "eval" | "find" | "trap") || wrapper_of(self).is_some()
    }
}

/// Adds to `line.wrapped` every command that the line's commands start.
pub fn unwrap_all(line: &mut CommandLine) -> Result<(), TooDeep> {
    for command in &line.commands {
        unwrap(command, &mut line.wrapped, 0)?;
    }
    for script in scripts_in_input(line) {
        unwrap(&script, &mut line.wrapped, 0)?;
    }
    Ok(())
}

/// What the line's here-documents run, each as an `eval`. A shell runs all of the text that it is given as input.
fn scripts_in_input(line: &CommandLine) -> Vec<SimpleCommand> {
    let has_shell = line.commands.iter().chain(&line.wrapped).any(|command| SHELLS.contains(&command.program()));
    let scripts = line.substitutions.iter().chain(line.inputs.iter().filter(|_| has_shell));
    scripts.map(|script| SimpleCommand { words: vec![Word::literal("eval"), script.clone()] }).collect()
}

fn unwrap(command: &SimpleCommand, found: &mut Vec<SimpleCommand>, depth: usize) -> Result<(), TooDeep> {
    let Some((name, arguments)) = command.words.split_first() else { return Ok(()) };
    if depth == MAX_DEPTH {
        return Err(TooDeep);
    }
    if name.text != command.program() {
        found.push(SimpleCommand { words: [&[Word::literal(command.program())], arguments].concat() });
    }
    for inner in started_by(command, arguments)? {
        unwrap(&inner, found, depth + 1)?;
        found.push(inner);
    }
    Ok(())
}

fn started_by(command: &SimpleCommand, arguments: &[Word]) -> Result<Vec<SimpleCommand>, TooDeep> {
    match command.program() {
        "eval" => commands_in(arguments),
        "trap" => commands_in_first_operand(arguments),
        "find" => {
            let actions = arguments.split(|word| FIND_ACTIONS.contains(&word.text.as_str())).skip(1);
            let until_end = |action: &[Word]| SimpleCommand {
                words: action.iter().take_while(|word| word.text != ";" && word.text != "+").cloned().collect(),
            };
            Ok(actions.map(until_end).collect())
        }
        shell if SHELLS.contains(&shell) => {
            let is_script_option =
                |word: &Word| is_option(word) && !word.text.starts_with("--") && word.text.contains('c');
            let start = arguments.iter().position(is_script_option).unwrap_or(arguments.len());
            commands_in_first_operand(&arguments[start..])
        }
        _ => match wrapper_of(command).map(|wrapper| wrapper.inner_words(&command.words)) {
            None | Some([]) => Ok(Vec::new()),
            // `env -S`, `watch` and `flock -c` take a whole line as one word.
            Some(words) if words[0].text.contains(' ') => commands_in(words),
            Some(words) => Ok(vec![SimpleCommand { words: words.to_vec() }]),
        },
    }
}

fn commands_in_first_operand(arguments: &[Word]) -> Result<Vec<SimpleCommand>, TooDeep> {
    match arguments.iter().find(|word| !is_option(word)) {
        Some(script) => commands_in(std::slice::from_ref(script)),
        None => Ok(Vec::new()),
    }
}

fn commands_in(script: &[Word]) -> Result<Vec<SimpleCommand>, TooDeep> {
    let line = parse(&SimpleCommand { words: script.to_vec() }.unquoted());
    if line.hazard == Some(Hazard::TooComplex) {
        return Err(TooDeep);
    }
    Ok([scripts_in_input(&line), line.commands].concat())
}

fn wrapper_of(command: &SimpleCommand) -> Option<&'static Wrapper> {
    let subcommand = command.words.get(1).map(|word| word.text.as_str());
    let fits = |wrapper: &&Wrapper| {
        wrapper.name[0] == command.program() && wrapper.name.get(1).is_none_or(|needed| subcommand == Some(needed))
    };
    WRAPPERS.iter().find(fits)
}

fn is_option(word: &Word) -> bool {
    word.text.starts_with('-')
}

impl Wrapper {
    fn inner_words<'a>(&self, words: &'a [Word]) -> &'a [Word] {
        let (mut index, mut operands) = (self.name.len(), self.operands);
        while let Some(word) = words.get(index) {
            let is_assignment = word.text.split_once('=').is_some_and(|(name, _)| !name.contains([' ', '/']));
            if self.options_with_value.contains(&word.text.as_str()) {
                index += 1;
            } else if !is_option(word) && !is_assignment {
                if operands == 0 {
                    return &words[index..];
                }
                operands -= 1;
            }
            index += 1;
        }
        &[]
    }
}

//! Jinja templates inside JSON values. What a template is given stays data: it is never rendered again.

use std::{collections::BTreeSet, io, sync::LazyLock};

use minijinja::{Environment, UndefinedBehavior, Value as Context};
use serde_json::Value;

use crate::protocol::counted;

/// Instructions that one template may run: a few seconds' worth.
const FUEL: u64 = 50_000_000;
/// As much as a call's arguments may hold.
const LONGEST_OUTPUT: usize = 64 << 20;
/// Jinja limits how deep brackets nest, but compiles `a + b + c + …` by recursion with no limit.
const LONGEST_CHAIN: usize = 500;

static JINJA: LazyLock<Environment> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    // Only then does an error name the value that is undefined. By default it is off in release builds.
    jinja.set_debug(true);
    jinja.set_fuel(Some(FUEL));
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .keep_trailing_newline(true)
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build();
    jinja.set_syntax(syntax.expect("the default delimiters are valid"));
    jinja.add_filter("code", code);
    jinja.add_filter("counted", counted);
    jinja
});

/// Any text as one Markdown code span, where nothing in it is read as markup.
fn code(text: &str) -> String {
    let text = crate::protocol::inert_line(text);
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0) + 1);
    let gap = if text.is_empty() || text.starts_with(['`', ' ']) || text.ends_with('`') { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// Renders every string in `template`. A string that is one `{{ expression }}` keeps the expression's type.
pub fn render(template: &Value, context: &Context) -> Result<Value, String> {
    Ok(match template {
        Value::String(text) => match sole_expression(text) {
            Some(expression) => {
                serde_json::to_value(evaluate(expression, context)?).map_err(|error| error.to_string())?
            }
            None => render_text(text, context)?.into(),
        },
        Value::Array(items) => items.iter().map(|item| render(item, context)).collect::<Result<_, _>>()?,
        Value::Object(fields) => Value::Object(
            fields
                .iter()
                .map(|(key, value)| Ok((key.clone(), render(value, context)?)))
                .collect::<Result<_, String>>()?,
        ),
        plain => plain.clone(),
    })
}

pub fn evaluate(expression: &str, context: &Context) -> Result<Context, String> {
    let value =
        JINJA.compile_expression(expression).and_then(|compiled| compiled.eval(context.clone())).map_err(describe)?;
    if value.is_undefined() { Err(format!("`{}` is not defined", expression.trim())) } else { Ok(value) }
}

/// An expression, whether or not it was written in `{{ }}`.
pub(super) fn bare_expression(text: &str) -> String {
    sole_expression(text.trim()).unwrap_or(text).trim().into()
}

fn render_text(template: &str, context: &Context) -> Result<String, String> {
    let (template, mut output) = (JINJA.template_from_str(template).map_err(describe)?, Output(Vec::new()));
    template.render_captured_to(context.clone(), &mut output).map_err(|error| match error.kind() {
        minijinja::ErrorKind::WriteFailure => format!("its text is longer than {} MiB", LONGEST_OUTPUT >> 20),
        _ => describe(error),
    })?;
    String::from_utf8(output.0).map_err(|error| error.to_string())
}

struct Output(Vec<u8>);

impl io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LONGEST_OUTPUT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether an expression has too many operators in a row. Each sign and each word such as `and` counts as one.
fn is_too_long(template: &str) -> bool {
    let mut rest = template;
    while let Some((_, after)) = rest.split_once('{') {
        rest = after;
        if !after.starts_with(['{', '%']) {
            continue;
        }
        // The operators since the last comma, in the tag and in each bracket that is open.
        let (mut letters, mut own, mut outer, mut above) = (after[1..].chars(), 0, Vec::new(), 0);
        while let Some(letter) = letters.next() {
            match letter {
                '"' | '\'' => {
                    while let Some(inner) = letters.next().filter(|inner| *inner != letter) {
                        _ = (inner == '\\').then(|| letters.next());
                    }
                }
                '(' | '[' | '{' => {
                    outer.push(own + 1);
                    (above, own) = (above + own + 1, 0);
                }
                ')' | ']' | '}' => {
                    let Some(before) = outer.pop() else { break };
                    (above, own) = (above - before, before);
                }
                ',' => own = 0,
                _ if letter.is_alphanumeric() || letter == '_' => {}
                _ if letter.is_whitespace() => {
                    let word = letters.as_str().split(|next: char| !next.is_alphanumeric()).next().unwrap_or_default();
                    own += usize::from(["and", "or", "if", "is", "in", "not"].contains(&word));
                }
                _ => own += 1,
            }
            if above + own > LONGEST_CHAIN {
                return true;
            }
        }
        rest = letters.as_str();
    }
    false
}

/// The variables that a template reads, as dotted paths; or its syntax error.
pub(super) fn variables(template: &Value) -> Result<BTreeSet<String>, String> {
    let gather = |parts: &mut dyn Iterator<Item = &Value>| {
        parts.map(variables).collect::<Result<Vec<_>, _>>().map(|sets| sets.into_iter().flatten().collect())
    };
    match template {
        Value::String(text) if is_too_long(text) => {
            Err(format!("an expression has more than {LONGEST_CHAIN} operators in a row"))
        }
        Value::String(text) => {
            let is_global = |path: &String| JINJA.globals().any(|(name, _)| name == path);
            let read = JINJA.template_from_str(text).map_err(describe)?.undeclared_variables(true);
            Ok(read.into_iter().filter(|path| !is_global(path)).collect())
        }
        Value::Array(items) => gather(&mut items.iter()),
        Value::Object(fields) => gather(&mut fields.values()),
        _ => Ok(BTreeSet::new()),
    }
}

fn sole_expression(text: &str) -> Option<&str> {
    text.strip_prefix("{{")?
        .strip_suffix("}}")
        .filter(|inner| !inner.contains("{{") && !inner.starts_with('-') && !inner.ends_with('-'))
}

fn describe(error: minijinja::Error) -> String {
    let line =
        error.line().filter(|line| *line > 1).map(|line| format!(" (line {line} of the template)")).unwrap_or_default();
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{}{detail}{line}", error.kind())
}

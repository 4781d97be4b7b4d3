//! Jinja templates inside JSON values. What a template is given stays data: it is never rendered again.

mod cost;
mod json;
mod run;

use std::{collections::BTreeSet, io, sync::LazyLock};

use json::{RenderBudget, UndefinedFields};
use minijinja::{Environment, ErrorKind, UndefinedBehavior, Value as Context};
pub(super) use run::TemplateBatch;
pub use run::{condition_holds, list_items, render, render_any, render_each, with_item};
use serde_json::{Map, Value};

use super::subprocess::{self, SubprocessRequest};
use crate::protocol::pluralize;

/// Instructions that one template may run: a few seconds' worth.
const FUEL: u64 = 50_000_000;
/// What a template may use on the engine's thread. Data is charged too, so this also pays for about a megabyte.
const SMALL_FUEL: u64 = 20_000;
/// As much as a call's arguments may hold.
const MAX_RESULT_BYTES: usize = 64 << 20;
const MAX_RESULT_VALUES: usize = 1_000_000;
/// Jinja limits how deep brackets nest, but compiles `a + b + c + …` by recursion with no limit.
const MAX_OPERATOR_CHAIN: usize = 500;

static JINJA: LazyLock<Environment> = LazyLock::new(|| environment(FUEL));
static SMALL_JINJA: LazyLock<Environment> = LazyLock::new(|| environment(SMALL_FUEL));

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("{0}")]
    Failed(String),
    #[error("it does more than substitute values")]
    NotSimple,
    #[error("it ran out of fuel: it needs more than {FUEL} instructions, or builds too much data")]
    OutOfFuel,
    #[error("its text is longer than {} MiB", MAX_RESULT_BYTES >> 20)]
    TooLong,
    #[error("its result has more than {MAX_RESULT_VALUES} values")]
    TooManyValues,
}

impl TemplateError {
    /// Whether the template may yet succeed under the wider limits of a subprocess.
    pub fn is_over_limit(&self) -> bool {
        !matches!(self, Self::Failed(_))
    }
}

impl From<minijinja::Error> for TemplateError {
    fn from(error: minijinja::Error) -> Self {
        match error.kind() {
            ErrorKind::OutOfFuel => Self::OutOfFuel,
            ErrorKind::WriteFailure => Self::TooLong,
            _ => Self::Failed(describe(error)),
        }
    }
}

fn environment(fuel: u64) -> Environment<'static> {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    // Only then does an error name the value that is undefined. By default it is off in release builds.
    jinja.set_debug(true);
    jinja.set_fuel(Some(fuel));
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .keep_trailing_newline(true)
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build();
    jinja.set_syntax(syntax.expect("the default delimiters are valid"));
    jinja.add_filter("code", code);
    jinja.add_filter("counted", pluralize);
    jinja
}

/// Any text as one Markdown code span, where nothing in it is read as markup.
fn code(text: &str) -> String {
    let text = crate::protocol::escape_control_line(text);
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let gap = if text.is_empty() || text.starts_with(['`', ' ']) || text.ends_with('`') { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}

struct Renderer {
    jinja: &'static Environment<'static>,
    budget: RenderBudget,
}

impl Renderer {
    fn render(&mut self, template: &Value, context: &Context) -> Result<Value, TemplateError> {
        self.budget.spend_values(1)?;
        match template {
            Value::String(text) => match sole_expression(text) {
                Some(expression) => {
                    let value = self.evaluate(expression, context)?;
                    self.budget.convert(&value, UndefinedFields::Null, 0)
                }
                None => self.render_text(text, context).map(Value::String),
            },
            Value::Array(items) => items.iter().map(|item| self.render(item, context)).collect(),
            Value::Object(fields) => {
                let mut rendered = Map::new();
                for (key, value) in fields {
                    self.budget.spend_bytes(key.len())?;
                    rendered.insert(key.clone(), self.render(value, context)?);
                }
                Ok(Value::Object(rendered))
            }
            plain => Ok(plain.clone()),
        }
    }

    fn evaluate(&self, expression: &str, context: &Context) -> Result<Context, TemplateError> {
        let value = self.jinja.compile_expression(expression)?.eval(context.clone())?;
        if value.is_undefined() {
            return Err(TemplateError::Failed(format!("`{}` is not defined", expression.trim())));
        }
        Ok(value)
    }

    fn render_text(&mut self, template: &str, context: &Context) -> Result<String, TemplateError> {
        let mut output = BoundedWriter { text: Vec::new(), budget: &mut self.budget };
        self.jinja.template_from_str(template)?.render_captured_to(context.clone(), &mut output)?;
        String::from_utf8(output.text).map_err(|error| TemplateError::Failed(error.to_string()))
    }
}

/// The expression without its `{{ }}`, which are optional.
pub(super) fn bare_expression(text: &str) -> String {
    sole_expression(text.trim()).unwrap_or(text).trim().into()
}

struct BoundedWriter<'a> {
    text: Vec<u8>,
    budget: &'a mut RenderBudget,
}

impl io::Write for BoundedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.budget.spend_bytes(bytes.len()).map_err(io::Error::other)?;
        self.text.write(bytes)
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
        let (mut chars, mut own, mut outer, mut above) = (after[1..].chars(), 0, Vec::new(), 0);
        while let Some(c) = chars.next() {
            match c {
                '"' | '\'' => {
                    cost::skip_string(&mut chars, c);
                }
                '(' | '[' | '{' => {
                    outer.push(own + 1);
                    above += own + 1;
                    own = 0;
                }
                ')' | ']' | '}' => {
                    let Some(before) = outer.pop() else { break };
                    above -= before;
                    own = before;
                }
                ',' => own = 0,
                _ if cost::is_word_char(c) => {}
                _ if c.is_whitespace() => {
                    let word = chars.as_str().split(|next: char| !next.is_alphanumeric()).next().unwrap_or_default();
                    own += usize::from(["and", "or", "if", "is", "in", "not"].contains(&word));
                }
                _ => own += 1,
            }
            if above + own > MAX_OPERATOR_CHAIN {
                return true;
            }
        }
        rest = chars.as_str();
    }
    false
}

/// The variables that a template reads, as dotted paths; or its syntax error.
pub(super) fn variables(template: &Value) -> Result<BTreeSet<String>, String> {
    let mut variables = BTreeSet::new();
    for text in cost::strings(template) {
        if is_too_long(text) {
            return Err(format!("an expression has more than {MAX_OPERATOR_CHAIN} operators in a row"));
        }
        variables.extend(if cost::is_cheap_to_compile(text) {
            compile_variables(text)?
        } else {
            subprocess::call_blocking(&SubprocessRequest::Variables(text.into()))
                .map_err(|error| format!("the template cannot be compiled: {error}"))?
        });
    }
    Ok(variables)
}

pub(super) fn compile_variables(text: &str) -> Result<Vec<String>, String> {
    let is_global = |path: &String| JINJA.globals().any(|(name, _)| name == path);
    let read = JINJA.template_from_str(text).map_err(describe)?.undeclared_variables(true);
    Ok(read.into_iter().filter(|path| !is_global(path)).collect())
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

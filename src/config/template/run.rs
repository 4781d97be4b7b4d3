//! Runs templates without endangering the engine: simple ones in place with little fuel, and the rest in a subprocess.

use minijinja::{Value as Context, context, value::Serde};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    JINJA, MAX_RESULT_BYTES, MAX_RESULT_VALUES, RenderBudget, Renderer, SMALL_JINJA, TemplateError, UndefinedFields,
    cost,
};
use crate::{
    config::subprocess::{self, SubprocessRequest},
    protocol::summary_line,
};

const MAX_ITEMS: usize = 10_000;
/// For all the items of a node together.
const RESULT_BUDGET: RenderBudget = RenderBudget { bytes: MAX_RESULT_BYTES, values: MAX_RESULT_VALUES };
/// For one result that is worked out on the engine's thread.
const SMALL_BUDGET: RenderBudget = RenderBudget { bytes: 1 << 20, values: 20_000 };
const CONTEXT_BUDGET: RenderBudget = RenderBudget { bytes: 2 * MAX_RESULT_BYTES, values: 2 * MAX_RESULT_VALUES };

#[derive(Serialize, Deserialize)]
enum TemplateJob {
    Render(Value),
    /// Gives `true` or `false`.
    Condition(String),
    /// Gives a list.
    Items(String),
}

/// A job as it is sent to a subprocess.
#[derive(Serialize, Deserialize)]
pub(in crate::config) struct TemplateBatch {
    job: TemplateJob,
    context: Value,
    /// The job runs once for each of these, or once without an item.
    items: Option<Vec<Value>>,
}

/// Renders a simple template at once. For any other, it gives an error that [`TemplateError::is_over_limit`].
pub fn render(template: &Value, context: &Context) -> Result<Value, TemplateError> {
    if !cost::is_simple(template) {
        return Err(TemplateError::NotSimple);
    }
    Renderer { jinja: &SMALL_JINJA, budget: SMALL_BUDGET }.render(template, context)
}

/// Renders every string in `template`. A string that is one `{{ expression }}` keeps the expression's type.
pub async fn render_any(template: &Value, context: &Context) -> Result<Value, String> {
    Ok(run(TemplateJob::Render(template.clone()), context, None).await?.pop().unwrap_or_default())
}

/// Renders the template for each of `items`, which it reads as `item` and `index`.
pub async fn render_each(template: &Value, context: &Context, items: &[Value]) -> Result<Vec<Value>, String> {
    run(TemplateJob::Render(template.clone()), context, Some(items)).await
}

pub async fn condition_holds(expression: &str, context: &Context) -> Result<bool, String> {
    Ok(run(TemplateJob::Condition(expression.into()), context, None).await? == [true])
}

pub async fn list_items(expression: &str, context: &Context) -> Result<Vec<Value>, String> {
    match run(TemplateJob::Items(expression.into()), context, None).await?.pop() {
        Some(Value::Array(items)) => Ok(items),
        _ => Err(format!("`{expression}` is not a list")),
    }
}

pub fn with_item(context: &Context, item: &Value, index: usize) -> Context {
    minijinja::value::merge_maps([context.clone(), context! { item => Serde(item), index }])
}

async fn run(job: TemplateJob, context: &Context, items: Option<&[Value]>) -> Result<Vec<Value>, String> {
    match run_in_place(&job, context, items).await {
        Err(error) if error.is_over_limit() => {}
        outcome => return outcome.map_err(|error| error.to_string()),
    }
    let (context, items) = (context.clone(), items.map(<[Value]>::to_vec));
    let request = move || {
        let mut budget = CONTEXT_BUDGET;
        let context = budget.convert_readable(&context, &job.texts()).map_err(|error| match error {
            TemplateError::Failed(cause) => cause,
            _ => format!("it reads more than {} MiB or {} values", CONTEXT_BUDGET.bytes >> 20, CONTEXT_BUDGET.values),
        })?;
        Ok(SubprocessRequest::Templates(TemplateBatch { job, context, items }))
    };
    subprocess::call(request).await.map_err(|error| error.to_string())
}

async fn run_in_place(
    job: &TemplateJob,
    context: &Context,
    items: Option<&[Value]>,
) -> Result<Vec<Value>, TemplateError> {
    if !job.is_simple() {
        return Err(TemplateError::NotSimple);
    }
    let (mut total, mut results) = (RESULT_BUDGET, Vec::new());
    for context in contexts(context, items) {
        // The engine shares this thread.
        tokio::task::coop::consume_budget().await;
        let mut renderer = Renderer { jinja: &SMALL_JINJA, budget: SMALL_BUDGET };
        results.push(job.run(&mut renderer, &context)?);
        total.spend_bytes(SMALL_BUDGET.bytes - renderer.budget.bytes)?;
        total.spend_values(SMALL_BUDGET.values - renderer.budget.values)?;
    }
    Ok(results)
}

fn contexts<'a>(context: &'a Context, items: Option<&'a [Value]>) -> impl Iterator<Item = Context> + 'a {
    (0..items.map_or(1, <[Value]>::len)).map(move |index| match items {
        Some(items) => with_item(context, &items[index], index),
        None => context.clone(),
    })
}

impl TemplateBatch {
    /// Only a subprocess may call this.
    pub(in crate::config) fn run(self) -> Result<Vec<Value>, String> {
        let context = Context::from(Serde(self.context));
        let mut renderer = Renderer { jinja: &JINJA, budget: RESULT_BUDGET };
        let results = contexts(&context, self.items.as_deref()).map(|context| self.job.run(&mut renderer, &context));
        results.collect::<Result<_, _>>().map_err(|error| error.to_string())
    }
}

impl TemplateJob {
    fn is_simple(&self) -> bool {
        match self {
            Self::Render(template) => cost::is_simple(template),
            Self::Condition(expression) | Self::Items(expression) => cost::is_simple_expression(expression),
        }
    }

    fn texts(&self) -> Vec<&str> {
        match self {
            Self::Render(template) => cost::strings(template),
            Self::Condition(expression) | Self::Items(expression) => vec![expression],
        }
    }

    fn run(&self, renderer: &mut Renderer, context: &Context) -> Result<Value, TemplateError> {
        match self {
            Self::Render(template) => renderer.render(template, context),
            Self::Condition(expression) => Ok(renderer.evaluate(expression, context)?.is_true().into()),
            Self::Items(expression) => {
                let list = renderer.evaluate(expression, context)?;
                let (Ok(each), None) = (list.try_iter(), list.as_str()) else {
                    return Err(TemplateError::Failed(format!("`{expression}` is not a list")));
                };
                let mut items = Vec::new();
                for item in each.checked() {
                    if items.len() == MAX_ITEMS {
                        let list = summary_line(expression, 80);
                        return Err(TemplateError::Failed(format!("`{list}` has more than {MAX_ITEMS} items")));
                    }
                    items.push(renderer.budget.convert(&item?, UndefinedFields::Omit, 0)?);
                }
                Ok(Value::Array(items))
            }
        }
    }
}

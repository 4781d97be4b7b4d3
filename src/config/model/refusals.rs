//! Finds the settings of a request that its model would refuse, so that `check` can report them before a run.

use itertools::Itertools;
use serde_json::Value;
use strum::VariantArray;

use super::{ApiFormat, Effort, ExtraBody, ModelConfig, ModelParameters, SamplingRefusal};

/// The least that Anthropic's `thinking.budget_tokens` may be.
const MIN_THINKING_BUDGET: u64 = 1024;

impl ModelConfig {
    /// A cause and its fix for each refused setting. The arguments are an agent's, and are set over the model's own.
    pub fn refused_settings(&self, parameters: &ModelParameters, extra_body: &ExtraBody) -> Vec<String> {
        let parameters = parameters.or(&self.parameters);
        let extra = |key: &str| extra_body.0.get(key).or(self.extra_body.0.get(key));
        let (name, format) = (&self.name, self.provider.api_format());
        let mut refused = Vec::new();

        let number = |key: &str, own: Option<f64>| extra(key).map_or(own, Value::as_f64);
        for (key, own) in [("temperature", parameters.temperature), ("top_p", parameters.top_p)] {
            // Such models still take the default, which is 1.
            if number(key, own).is_some_and(|value| value != 1.0)
                && let Some(fix) = self.sampling_fix(parameters.reasoning_effort)
            {
                refused.push(format!("{name} does not take `{key}`; {fix}"));
            }
        }
        if format == ApiFormat::Responses && parameters.stop.as_ref().is_some_and(|stop| !stop.is_empty()) {
            refused.push("the Responses protocol has no `stop`; remove it".into());
        }
        if let (Some(known), Some(effort)) = (&self.known, parameters.reasoning_effort)
            && known.refused_efforts.contains(&effort)
        {
            let others = Effort::VARIANTS.iter().filter(|other| !known.refused_efforts.contains(other)).join(", ");
            let fix = if others.is_empty() { "remove it".into() } else { format!("try {others}") };
            refused.push(format!("{name} does not take `reasoning_effort: {effort}`; {fix}"));
        }

        let asked = extra("max_tokens").and_then(Value::as_u64).or(parameters.max_tokens.map(|max| max.get().into()));
        let limit = self.max_output_tokens().map(u64::from);
        if let (Some(asked), Some(limit)) = (asked, limit)
            && asked > limit
        {
            refused.push(format!("`max_tokens` is {asked}, and {name} writes at most {limit} tokens; lower it"));
        }
        if format == ApiFormat::Anthropic
            && let Some(budget) = extra("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64())
        {
            let max = asked.unwrap_or(self.required_max_tokens().into());
            if budget < MIN_THINKING_BUDGET {
                refused.push(format!("the thinking budget is {budget}; raise it to at least {MIN_THINKING_BUDGET}"));
            } else if budget >= max {
                refused.push(format!(
                    "the thinking budget of {budget} must be less than `max_tokens`, which is {max}; \
                     lower `thinking.budget_tokens`, or raise `max_tokens`"
                ));
            }
        }
        refused
    }

    /// What to do about a sampling parameter, if the model refuses one at this effort.
    fn sampling_fix(&self, effort: Option<Effort>) -> Option<&'static str> {
        match (self.known.as_ref()?.refuses_sampling?, effort) {
            (SamplingRefusal::Always, _) => Some("remove it"),
            (_, Some(Effort::None)) | (SamplingRefusal::IfAskedToReason, None) => None,
            _ => Some("remove it, or set `reasoning_effort: none`"),
        }
    }
}

//! `budget`: what all runs together may use in a day and in a month.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cluster, YamlSource, check::PRICE_HINT};
use crate::protocol::BudgetPeriod;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct BudgetConfig {
    /// The budget for each calendar day, in the machine's time zone.
    pub daily: Option<BudgetLimit>,
    /// The budget for each calendar month.
    pub monthly: Option<BudgetLimit>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct BudgetLimit {
    /// The most tokens that may be sent and received in the period.
    pub max_tokens: Option<u64>,
    /// The most that may be spent in the period, in the cluster's currency. Every model needs a price.
    pub max_cost: Option<f64>,
}

impl BudgetConfig {
    pub fn limit(&self, period: BudgetPeriod) -> Option<BudgetLimit> {
        match period {
            BudgetPeriod::Daily => self.daily,
            BudgetPeriod::Monthly => self.monthly,
        }
    }
}

impl Cluster {
    pub(super) fn check_budget(&self, source: &YamlSource) {
        for period in [BudgetPeriod::Daily, BudgetPeriod::Monthly] {
            let Some(BudgetLimit { max_tokens, max_cost }) = self.budget.limit(period) else { continue };
            let keys = ["budget", &period.to_string()];
            if max_tokens.is_none() && max_cost.is_none() {
                source.report(&keys, "this budget has no limit", "give it `max_cost` or `max_tokens`");
            } else if max_tokens == Some(0) || max_cost.is_some_and(|cost| !cost.is_finite() || cost <= 0.0) {
                source.report(&keys, "a budget must be more than 0", "to hold all work, run `flightdeck pause`");
            } else if max_cost.is_some()
                && let Some(model) = self.models.keys().find(|model| !self.is_priced(model))
            {
                let cause =
                    format!("`max_cost` cannot be kept: the model `{model}`, or a fallback of it, has no price");
                source.report(&keys, cause, PRICE_HINT);
            }
        }
    }
}

//! What is known of hosted models: their limits, prices and refused parameters.
//!
//! `assets/models/generate.py` writes the table, with one model on each line. A look-up parses only its own line.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{Effort, ModelPrice, Provider};

const TABLE: &str = include_str!("../../../assets/models/catalogue.jsonl");

/// Where the table is from. This is its first line.
#[derive(Debug, Serialize, Deserialize)]
pub struct CatalogueEdition {
    pub source: String,
    pub date: String,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownModel {
    /// `PROVIDER/NAME`.
    pub model: String,
    /// The most input tokens.
    pub window: u64,
    pub max_output: Option<NonZeroU32>,
    #[serde(default)]
    pub images: bool,
    /// In US dollars, each with the number of input tokens above which it applies, in rising order.
    #[serde(default)]
    pub prices: Vec<(u64, ModelPrice)>,
    pub refuses_sampling: Option<SamplingRefusal>,
    #[serde(default)]
    pub refused_efforts: Vec<Effort>,
    /// The day on which its provider stops serving it, as `YYYY-MM-DD`.
    pub retires: Option<String>,
}

/// When a model refuses `temperature` and `top_p`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SamplingRefusal {
    Always,
    /// It reasons by default.
    UnlessEffortIsNone,
    /// It does not reason by default.
    IfAskedToReason,
}

impl CatalogueEdition {
    pub fn current() -> Self {
        serde_json::from_str(TABLE.lines().next().unwrap_or_default()).expect("the asset is valid")
    }
}

impl KnownModel {
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.lines().skip(1).map(Self::parse)
    }

    pub fn find(provider: Provider, name: &str) -> Option<Self> {
        match provider {
            Provider::OpenaiCompatible | Provider::Ollama => None,
            // The models are the same in China, but their prices are not.
            Provider::QwenChina => Some(Self { prices: Vec::new(), ..Self::find(Provider::Qwen, name)? }),
            _ => {
                let model = format!("{}/{}", provider.name(), name.trim_start_matches("models/"));
                let start = format!("{{\"model\":{},", serde_json::Value::from(model));
                let at = memchr::memmem::find(TABLE.as_bytes(), start.as_bytes())?;
                TABLE[at..].lines().next().map(Self::parse)
            }
        }
    }

    fn parse(line: &str) -> Self {
        serde_json::from_str(line).expect("the asset is valid")
    }

    /// The price of a request with this many input tokens.
    pub fn price_for(&self, input_tokens: u64) -> Option<ModelPrice> {
        let tier = self.prices.iter().rfind(|(above, _)| input_tokens > *above);
        tier.or(self.prices.first()).map(|(_, price)| *price)
    }

    pub fn is_retired(&self) -> bool {
        self.retires.as_ref().is_some_and(|day| *day <= crate::protocol::Time::now().utc_date())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_of_the_table_is_found_under_its_provider() {
        assert!(CatalogueEdition::current().date.parse::<jiff::civil::Date>().is_ok());
        assert!(KnownModel::all().count() > 100);
        for known in KnownModel::all() {
            let (provider, name) = known.model.split_once('/').unwrap();
            let provider = Provider::ALL.iter().find(|one| one.name() == provider).unwrap();
            assert_eq!(KnownModel::find(*provider, name).as_ref(), Some(&known));
            assert!(known.window > 0 && known.prices.is_sorted_by_key(|(above, _)| *above), "{known:?}");
        }
        assert_eq!(KnownModel::find(Provider::Anthropic, "claude"), None);
    }
}

//! `models`: the models that are running on this machine, and those in the catalogue.

use serde::Serialize;

use super::*;
use crate::{
    config::{CatalogueEdition, KnownModel, ModelPrice, Provider},
    model::{LocalModel, local_models},
    outbound::display_url,
};

#[derive(clap::Args)]
pub struct ModelsArgs {
    /// Only the models whose PROVIDER/NAME has this text
    filter: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct ModelRow {
    /// What `init --model` takes.
    model: String,
    base_url: Option<String>,
    context_window: Option<u64>,
    max_output_tokens: Option<u32>,
    /// In US dollars for a million tokens, with a short context.
    price: Option<ModelPrice>,
    /// Its server answered, or its key is set.
    available: bool,
    status: String,
}

impl ModelRow {
    fn from_local(local: LocalModel) -> Self {
        let url = display_url(&local.url);
        Self {
            model: format!("{}/{}", local.provider.name(), local.name),
            status: format!("{} at {url}", local.server),
            base_url: Some(url),
            context_window: local.window,
            max_output_tokens: None,
            price: None,
            available: true,
        }
    }

    fn from_known(known: KnownModel) -> Self {
        let provider = Provider::ALL.iter().find(|provider| known.model.split('/').next() == Some(provider.name()));
        let variable = provider.and_then(|provider| provider.key_variable());
        let available = variable.is_some_and(is_set);
        let status = match variable {
            Some(variable) if available => format!("{variable} is set"),
            Some(variable) => format!("needs {variable}"),
            None => "needs an address and a key".into(),
        };
        Self {
            base_url: None,
            context_window: Some(known.window),
            max_output_tokens: known.max_output.map(u32::from),
            price: known.price_for(0),
            model: known.model,
            available,
            status,
        }
    }

    fn cells(&self) -> Vec<String> {
        let input = or_dash(self.price.map(|price| price.input));
        let output = or_dash(self.price.map(|price| price.output));
        row![self.model, or_dash(self.context_window), or_dash(self.max_output_tokens), input, output, self.status]
    }
}

pub(super) fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !value.trim().is_empty())
}

impl ModelsArgs {
    pub async fn execute(self) -> CliResult<()> {
        let mut rows: Vec<ModelRow> = local_models().await.into_iter().map(ModelRow::from_local).collect();
        rows.extend(KnownModel::all().filter(|known| !known.is_retired()).map(ModelRow::from_known));
        let filter = self.filter.unwrap_or_default().to_lowercase();
        rows.retain(|row| row.model.to_lowercase().contains(&filter));
        rows.sort_by_key(|row| !row.available);
        if self.json {
            return output::json(&rows);
        }
        let titles = ["MODEL", "WINDOW", "MAX OUTPUT", "$ IN", "$ OUT", "STATUS"];
        output::print_table(&titles, rows.iter().map(ModelRow::cells))?;
        let CatalogueEdition { source, date } = CatalogueEdition::current();
        output::eprintln(&format!("Prices are for a million tokens. The catalogue is from {source}, as of {date}."));
        Ok(())
    }
}

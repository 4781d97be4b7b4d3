//! The model for `init` when none is named: one that a local server has, or that of a provider whose key is set.

use std::io::IsTerminal;

use crate::{
    cli::{CliResult, EngineError, commands::models::is_set, example::ModelArgs, output},
    config::Provider,
    model::local_models,
    protocol::escape_control_line,
};

/// The model that is offered for each provider.
const SUGGESTED: [(Provider, &str); 8] = [
    (Provider::Anthropic, "claude-sonnet-5-5"),
    (Provider::Openai, "gpt-6.1-sol"),
    (Provider::Gemini, "gemini-3.8-flash"),
    (Provider::Deepseek, "deepseek-flash"),
    (Provider::Moonshot, "kimi-k3"),
    (Provider::Xai, "grok-4.7"),
    (Provider::Zai, "glm-5.4"),
    (Provider::Groq, "openai/gpt-oss-120b"),
];

struct ModelOffer {
    /// `PROVIDER/NAME`.
    model: String,
    base_url: Option<String>,
    is_local: bool,
    /// Why it is offered.
    reason: String,
}

impl ModelOffer {
    fn flags(&self) -> String {
        let base_url = self.base_url.as_ref().map(|url| format!(" --base-url {url}")).unwrap_or_default();
        escape_control_line(&format!("--model {}{base_url}", self.model))
    }
}

async fn offers() -> Vec<ModelOffer> {
    let mut offers = Vec::new();
    for local in local_models().await {
        let url = crate::outbound::display_url(&local.url);
        offers.push(ModelOffer {
            model: format!("{}/{}", local.provider.name(), local.name),
            base_url: (local.provider.base_url() != Some(url.as_str())).then_some(url),
            is_local: true,
            reason: format!("in {}", local.server),
        });
    }
    for (provider, name) in SUGGESTED {
        if let Some(variable) = provider.key_variable().filter(|variable| is_set(variable)) {
            let (model, reason) = (format!("{}/{name}", provider.name()), format!("{variable} is set"));
            offers.push(ModelOffer { model, base_url: None, is_local: false, reason });
        }
    }
    // The cluster file would read a variable into such a name.
    offers.retain(|offer| !offer.model.contains('$'));
    offers
}

/// `None` keeps the example's own entry, which reads `MODEL_URL` and `MODEL_NAME`.
pub async fn choose_model() -> CliResult<Option<ModelArgs>> {
    if is_set("MODEL_URL") || is_set("MODEL_NAME") {
        return Ok(None);
    }
    let offers = offers().await;
    if offers.is_empty() {
        output::eprintln("No running model server and no key was found. Name a model with `--model PROVIDER/NAME`.");
        return Ok(None);
    }
    output::eprintln("Found:");
    for (number, offer) in (1..).zip(&offers) {
        output::eprintln(&format!("{number:3}  {}  ({})", offer.flags(), offer.reason));
    }
    let chosen = if std::io::stdin().is_terminal() {
        ask(&offers)?
    } else if let Some(local) = offers.iter().find(|offer| offer.is_local) {
        local
    } else {
        // A hosted model costs money and is sent the project's files, so only a person chooses one.
        output::eprintln("None was chosen. To use one, give its `--model`, or edit `models` in the cluster file.");
        return Ok(None);
    };
    output::eprintln(&format!("Using {}", chosen.flags()));
    Ok(Some(ModelArgs { model: Some(chosen.model.clone()), base_url: chosen.base_url.clone() }))
}

fn ask(offers: &[ModelOffer]) -> CliResult<&ModelOffer> {
    loop {
        let answer = output::prompt(&format!("Which model, from 1 to {}? [1]", offers.len()));
        let answer = answer.ok_or_else(|| EngineError::refused("no model was chosen, and nothing was written"))?;
        let number = if answer.is_empty() { Some(1) } else { answer.parse::<usize>().ok() };
        if let Some(offer) = number.and_then(|number| offers.get(number.checked_sub(1)?)) {
            return Ok(offer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SUGGESTED;
    use crate::config::KnownModel;

    #[test]
    fn each_suggested_model_is_in_the_catalogue_with_no_end_date() {
        for (provider, name) in SUGGESTED {
            assert!(KnownModel::find(provider, name).is_some_and(|known| known.retires.is_none()), "{name}");
        }
    }
}

//! What a reply used and cost. Where the server counts nothing, tokens are estimated, so that budgets still bind.

use super::reply::RawReply;
use crate::{
    config::ModelConfig,
    protocol::{Turn, Usage},
};

pub const BYTES_PER_TOKEN: u64 = 4;
/// What stands around each turn on the wire.
const TURN_BYTES: u64 = 40;
/// Providers scale an image to about 1,500 tokens, whatever the size of its file.
const IMAGE_BYTES: u64 = 1500 * BYTES_PER_TOKEN;

/// About how much of a request a turn takes, in bytes of text. `bytes` gives the size of one of its texts.
pub fn turn_bytes<T>(turn: &Turn<T>, bytes: impl Fn(&T) -> u64) -> u64 {
    let content = match turn {
        Turn::User(text) => bytes(text),
        Turn::Assistant { text, extra, calls } => {
            let calls: u64 = calls.iter().map(|call| bytes(&call.arguments) + 2 * TURN_BYTES).sum();
            bytes(text) + extra.as_ref().map_or(0, &bytes) + calls
        }
        Turn::Result { text, images, .. } => bytes(text) + images.len() as u64 * IMAGE_BYTES,
    };
    TURN_BYTES + content
}

pub fn of_reply(answer: &RawReply, sent_tokens: u64, config: &ModelConfig) -> Usage {
    let mut usage = answer.reply.usage;
    if usage.input == 0 {
        usage.input = sent_tokens;
    }
    if usage.output == 0 {
        usage.output = estimate_tokens(answer.bytes as u64);
    }
    usage.cached = usage.cached.min(usage.input);
    // A provider reports its cost in dollars. That is more exact than the catalogue, but the cluster file comes first.
    if let Some(cost) = answer.reported_cost
        && config.price.is_none()
        && !config.has_other_currency
    {
        usage.cost = cost;
    } else if let Some(price) = config.price_for(usage.input) {
        let written = answer.cache_written.min(usage.input - usage.cached);
        let parts = [
            (usage.input - usage.cached - written, price.input),
            (usage.cached, price.cached.unwrap_or(price.input)),
            (written, price.cache_write.unwrap_or(price.input)),
            (usage.output, price.output),
        ];
        usage.cost = parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6;
    }
    usage
}

pub fn estimate_tokens(bytes: u64) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN)
}

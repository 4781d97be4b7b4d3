//! What a reply used and cost. Where the server counts nothing, tokens are estimated, so that budgets still bind.

use crate::{
    config::ModelPrice,
    protocol::{Reply, ToolSpec, Turn},
};

const BYTES_PER_TOKEN: u64 = 4;
/// What a role and its delimiters take.
const FRAME_BYTES: usize = 16;
/// Providers scale images to about 1,500 tokens, whatever the size of the file.
const IMAGE_BYTES: usize = 6000;

/// A whole reply, with the usage that its server reported.
#[derive(Default)]
pub struct RawReply {
    pub reply: Reply,
    /// Those of the input tokens that were written to the provider's cache.
    pub cache_written: u64,
}

impl RawReply {
    pub fn into_reply(self, sent: RequestSize, price: Option<ModelPrice>) -> Reply {
        let Self { mut reply, cache_written } = self;
        let usage = &mut reply.usage;
        if usage.input == 0 {
            usage.input = sent.tokens();
        }
        if usage.output == 0 {
            let calls: usize = reply.calls.iter().map(|call| call.tool.len() + call.arguments.len()).sum();
            usage.output = RequestSize(reply.text.len() + calls + reply.extra.as_ref().map_or(0, String::len)).tokens();
        }
        usage.cached = usage.cached.min(usage.input);
        if let Some(price) = price {
            let written = cache_written.min(usage.input - usage.cached);
            let parts = [
                (usage.input - usage.cached - written, price.input),
                (usage.cached, price.cached.unwrap_or(price.input)),
                (written, price.cache_write.unwrap_or(price.input)),
                (usage.output, price.output),
            ];
            usage.cost = parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6;
        }
        reply
    }
}

/// The size of a request, in bytes of text.
#[derive(Clone, Copy)]
pub struct RequestSize(usize);

impl RequestSize {
    pub fn from_prompt(prompt: &str, tools: &[ToolSpec]) -> Self {
        Self(prompt.len() + serde_json::to_vec(tools).map_or(0, |tools| tools.len()))
    }

    pub fn add(&mut self, turn: &Turn) {
        self.0 += FRAME_BYTES;
        self.0 += match turn {
            Turn::User(text) => text.len(),
            Turn::Assistant { text, extra, calls } => {
                let calls: usize = calls.iter().map(|call| FRAME_BYTES + call.tool.len() + call.arguments.len()).sum();
                text.len() + calls + extra.as_deref().map_or(0, str::len)
            }
            Turn::Result { text, images, .. } => text.len() + images.len() * IMAGE_BYTES,
        };
    }

    pub fn tokens(self) -> u64 {
        (self.0 as u64).div_ceil(BYTES_PER_TOKEN)
    }
}

//! A task's conversation with its model, in a form that no provider owns.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Text;

/// `T` is a [`Payload`](super::Payload) in the state, and the whole text on the way to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Turn<T = Text> {
    User(T),
    Assistant {
        text: T,
        /// JSON that the provider attached to its reply or calls, and wants back.
        extra: Option<T>,
        calls: Vec<TurnCall<T>>,
    },
    /// Follows its assistant turn, one for each call and in their order.
    Result {
        wire_id: Text,
        tool: Text,
        text: T,
        failed: bool,
        images: Vec<Image<T>>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TurnCall<T = Text> {
    /// The provider's id for the call: unique within a reply, and no further.
    pub wire_id: Text,
    pub tool: Text,
    /// Always a JSON object.
    pub arguments: T,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image<T = Text> {
    pub media_type: Text,
    /// Base64 on the way to a model.
    pub data: T,
}

impl<T> Turn<T> {
    pub fn try_map<U, E>(
        self,
        text_of: impl Fn(T) -> Result<U, E>,
        image_of: impl Fn(T) -> Result<U, E>,
    ) -> Result<Turn<U>, E> {
        Ok(match self {
            Self::User(text) => Turn::User(text_of(text)?),
            Self::Assistant { text, extra, calls } => Turn::Assistant {
                text: text_of(text)?,
                extra: extra.map(&text_of).transpose()?,
                calls: (calls.into_iter())
                    .map(|call| {
                        Ok(TurnCall { wire_id: call.wire_id, tool: call.tool, arguments: text_of(call.arguments)? })
                    })
                    .collect::<Result<_, E>>()?,
            },
            Self::Result { wire_id, tool, text, failed, images } => Turn::Result {
                wire_id,
                tool,
                text: text_of(text)?,
                failed,
                images: (images.into_iter())
                    .map(|image| Ok(Image { media_type: image.media_type, data: image_of(image.data)? }))
                    .collect::<Result<_, E>>()?,
            },
        })
    }
}

/// Opens the last section of a system prompt, which has all that depends on the day and the machine.
pub const ENVIRONMENT_HEADING: &str = "\n\n# Environment\n";

/// A system prompt in two parts: what the cluster's files decide, and the section on its environment, if it has one.
pub fn split_environment(prompt: &str) -> (&str, &str) {
    prompt.split_at(prompt.rfind(ENVIRONMENT_HEADING).unwrap_or(prompt.len()))
}

/// A tool as a model is told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// What a model answered, before the gate has seen it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ProposedCall>,
    /// The readable part of what the model thought first.
    pub reasoning: Option<String>,
    /// See [`Turn::Assistant`].
    pub extra: Option<String>,
    pub usage: Usage,
    /// The reply stopped at the model's output limit.
    pub cut_off: bool,
    /// The model that the provider says has answered.
    pub model: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProposedCall {
    /// May be empty or repeated.
    pub wire_id: String,
    pub tool: String,
    /// As the model wrote them: may be empty, or not JSON.
    pub arguments: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Tokens sent, cached ones included.
    pub input: u64,
    pub output: u64,
    pub cached: u64,
    /// In the cluster's currency; zero when the model has no price.
    pub cost: f64,
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// What counts against `max_tokens`. A token read from the cache counts a tenth, which is about what it costs.
    pub fn budget_tokens(&self) -> u64 {
        let cached = self.cached.min(self.input);
        (self.input - cached + cached / 10).saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cached = self.cached.saturating_add(other.cached);
        self.cost += other.cost;
    }
}

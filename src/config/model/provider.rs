//! The providers that a model can name: the protocol each speaks, where it is, and the usual variable for its key.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ApiFormat {
    ChatCompletions,
    Anthropic,
    Responses,
    Gemini,
    Ollama,
}

impl ApiFormat {
    /// In tokens, for a model whose entry gives no `context_window`.
    pub fn default_context_window(self) -> u64 {
        match self {
            Self::ChatCompletions | Self::Responses => 128_000,
            Self::Anthropic => 200_000,
            Self::Gemini => 1_000_000,
            // This is Ollama's smallest default. It silently drops the start of a longer prompt.
            Self::Ollama => 4096,
        }
    }

    /// What an error calls a reply of this protocol.
    pub fn reply_name(self) -> &'static str {
        match self {
            Self::ChatCompletions => "a chat completion",
            Self::Anthropic => "an Anthropic message",
            Self::Responses => "an OpenAI response",
            Self::Gemini => "a Gemini response",
            Self::Ollama => "an Ollama response",
        }
    }

    /// Whether all its current models take images.
    pub fn takes_images(self) -> bool {
        matches!(self, Self::Anthropic | Self::Responses | Self::Gemini)
    }
}

macro_rules! providers {
    ($($variant:ident $name:literal: $format:ident, $url:expr, $key:expr;)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
        pub enum Provider {
            $(#[serde(rename = $name)] $variant,)+
        }

        impl Provider {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            pub fn api_format(self) -> ApiFormat {
                match self { $(Self::$variant => ApiFormat::$format,)+ }
            }

            pub fn base_url(self) -> Option<&'static str> {
                match self { $(Self::$variant => $url,)+ }
            }

            pub fn key_variable(self) -> Option<&'static str> {
                match self { $(Self::$variant => $key,)+ }
            }
        }
    };
}

providers! {
    OpenaiCompatible "openai-compatible": ChatCompletions, None, None;
    Anthropic "anthropic": Anthropic, Some("https://api.anthropic.com"), Some("ANTHROPIC_API_KEY");
    Openai "openai": Responses, Some("https://api.openai.com/v1"), Some("OPENAI_API_KEY");
    Gemini "gemini": Gemini, Some("https://generativelanguage.googleapis.com/v1beta"), Some("GEMINI_API_KEY");
    Ollama "ollama": Ollama, Some("http://localhost:11434"), None;
    Deepseek "deepseek": ChatCompletions, Some("https://api.deepseek.com/v1"), Some("DEEPSEEK_API_KEY");
    Qwen "qwen": ChatCompletions, Some("https://dashscope-intl.aliyuncs.com/compatible-mode/v1"), Some("DASHSCOPE_API_KEY");
    QwenChina "qwen-cn": ChatCompletions, Some("https://dashscope.aliyuncs.com/compatible-mode/v1"), Some("DASHSCOPE_API_KEY");
    Openrouter "openrouter": ChatCompletions, Some("https://openrouter.ai/api/v1"), Some("OPENROUTER_API_KEY");
    Moonshot "moonshot": ChatCompletions, Some("https://api.moonshot.ai/v1"), Some("MOONSHOT_API_KEY");
    Zai "zai": ChatCompletions, Some("https://api.z.ai/api/paas/v4"), Some("ZAI_API_KEY");
    Groq "groq": ChatCompletions, Some("https://api.groq.com/openai/v1"), Some("GROQ_API_KEY");
    Together "together": ChatCompletions, Some("https://api.together.xyz/v1"), Some("TOGETHER_API_KEY");
    Fireworks "fireworks": ChatCompletions, Some("https://api.fireworks.ai/inference/v1"), Some("FIREWORKS_API_KEY");
    Xai "xai": ChatCompletions, Some("https://api.x.ai/v1"), Some("XAI_API_KEY");
    Mistral "mistral": ChatCompletions, Some("https://api.mistral.ai/v1"), Some("MISTRAL_API_KEY");
    Azure "azure": Responses, None, Some("AZURE_OPENAI_API_KEY");
    Bedrock "bedrock": Anthropic, None, Some("AWS_BEARER_TOKEN_BEDROCK");
    Vertex "vertex": Gemini, Some("https://aiplatform.googleapis.com/v1"), Some("GOOGLE_API_KEY");
    VertexAnthropic "vertex-anthropic": Anthropic, None, None;
}

impl Provider {
    /// Whether the address is the provider's own. A cloud has one for each region or account.
    pub fn owns(self, url: &Url) -> bool {
        let host = if url.scheme() == "https" { url.host_str().unwrap_or_default() } else { "" };
        match self {
            Self::Azure => [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"]
                .iter()
                .any(|domain| host.ends_with(domain)),
            Self::Bedrock => matches!(host.split('.').collect::<Vec<_>>()[..], ["bedrock-mantle", _, "api", "aws"]),
            Self::Vertex => host == "aiplatform.googleapis.com" || host.ends_with("-aiplatform.googleapis.com"),
            _ => self.base_url().and_then(|own| Url::parse(own).ok()).is_some_and(|own| own.origin() == url.origin()),
        }
    }
}

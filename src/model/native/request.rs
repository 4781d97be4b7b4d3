//! A conversation as genai is handed it, whichever provider its earlier turns came from.
//!
//! genai copies a message four or five times on its way into each request, and extra fields once. So the tools and
//! the history go in those, converted once, and genai is left the model's settings, the prompt and the reply.

use std::collections::{HashSet, VecDeque};

use genai::{
    adapter::AdapterKind,
    chat::{CacheControl, ChatMessage, ChatOptions, ChatRequest, ReasoningEffort},
};
use serde_json::{Map, Value, json};

use super::{
    history::{HistoryCall, HistoryFormat, NativeHistory},
    ollama,
};
use crate::{
    config::{Effort, ModelConfig, ModelParameters},
    model::{
        conversation::{NO_TEXT, result_text},
        endpoint::ModelEndpoint,
    },
    protocol::{Image, Text, ToolSpec, Turn},
};

const LONGEST_ID: usize = 64;

#[derive(Clone)]
pub struct NativeRequest {
    pub adapter: AdapterKind,
    pub options: ChatOptions,
    pub chat: ChatRequest,
    /// Ollama has none: genai takes no extra fields for it, so its history is in `chat`.
    form: Option<HistoryFormat>,
    /// The images of the step's results, which go after the last of them, each with its caption.
    images: Vec<(Text, Image)>,
    used_ids: HashSet<String>,
    /// The ids of the calls that have no result yet, in order.
    open_ids: VecDeque<String>,
    /// The messages that have a cache mark.
    marked: Vec<usize>,
}

impl NativeRequest {
    pub fn new(
        adapter: AdapterKind,
        config: &ModelConfig,
        parameters: &ModelParameters,
        mut extra: Map<String, Value>,
        prompt: &str,
        tools: &[ToolSpec],
    ) -> Self {
        let (mut chat, form) = (ChatRequest::default(), HistoryFormat::for_adapter(adapter, &config.name));
        match form {
            _ if prompt.trim().is_empty() => {}
            Some(HistoryFormat::Anthropic) => {
                chat.messages.push(ChatMessage::system(prompt).with_options(CacheControl::Ephemeral))
            }
            _ => chat.system = Some(prompt.into()),
        }
        match form {
            _ if tools.is_empty() => {}
            Some(form) => _ = extra.insert("tools".into(), form.tools(tools)),
            None => chat.tools = Some(tools.iter().map(ollama::tool).collect()),
        }
        extra.extend(form.map(|form| (form.field().into(), json!([]))));
        let (images, used_ids, open_ids, marked) = Default::default();
        let options = options(adapter, &config.name, parameters, extra);
        Self { adapter, options, chat, form, images, used_ids, open_ids, marked }
    }

    pub fn push(&mut self, turn: &Turn, endpoint: &ModelEndpoint) {
        match turn {
            Turn::User(text) => {
                self.add_images();
                let text = if text.trim().is_empty() { NO_TEXT } else { text };
                match self.history() {
                    Some(history) => history.user(text),
                    None => self.chat.messages.push(ChatMessage::user(text)),
                }
            }
            Turn::Assistant { text, extra, calls } => {
                self.add_images();
                self.open_ids.clear();
                let text = Some(&**text).filter(|text| !text.trim().is_empty()).or(calls.is_empty().then_some(NO_TEXT));
                let calls = Vec::from_iter(calls.iter().map(|call| HistoryCall {
                    id: self.open(&call.wire_id),
                    tool: &call.tool,
                    arguments: serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!({})),
                }));
                match self.history() {
                    Some(history) => {
                        history.reply(endpoint.unwrap_provider_data(extra.as_deref()).unwrap_or_default(), text, calls)
                    }
                    None => self.chat.messages.push(ollama::reply(text, calls)),
                }
            }
            Turn::Result { wire_id, tool, text, failed, images } => {
                let id = self.open_ids.pop_front().unwrap_or_else(|| wire_id.to_string());
                let text = result_text(text, *failed, images, endpoint);
                match self.history() {
                    Some(history) => history.result(&id, tool, &text),
                    None => self.chat.messages.push(ollama::result(id, &text)),
                }
                let captioned = |image: &Image| (format!("An image from {tool}:").into(), image.clone());
                self.images.extend(images.iter().filter(|_| endpoint.takes_images()).map(captioned));
            }
        }
    }

    /// Makes it ready to send.
    pub fn close(&mut self) {
        self.add_images();
        let earlier = std::mem::take(&mut self.marked);
        self.marked = self.history().map(|history| history.move_cache_marks(&earlier)).unwrap_or_default();
    }

    fn add_images(&mut self) {
        let images = std::mem::take(&mut self.images);
        match self.history() {
            _ if images.is_empty() => {}
            Some(history) => history.images(&images),
            None => self.chat.messages.push(ollama::images(&images)),
        }
    }

    fn history(&mut self) -> Option<NativeHistory<'_>> {
        let form = self.form?;
        Some(NativeHistory { form, messages: self.options.extra_body.as_mut()?.get_mut(form.field())?.as_array_mut()? })
    }

    /// Anthropic refuses an id that has odd characters or was used before, as other providers' often have and were.
    fn open(&mut self, wire_id: &str) -> String {
        let plain = wire_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        let own = (plain && (1..=LONGEST_ID).contains(&wire_id.len())).then(|| wire_id.to_owned());
        let mut choices = own.into_iter().chain((self.used_ids.len()..).map(|number| format!("call_{number}")));
        let id = choices.find(|id| !self.used_ids.contains(id)).unwrap_or_default();
        self.used_ids.insert(id.clone());
        self.open_ids.push_back(id.clone());
        id
    }
}

fn options(
    adapter: AdapterKind,
    model: &str,
    parameters: &ModelParameters,
    mut extra: Map<String, Value>,
) -> ChatOptions {
    let reasons = match adapter {
        AdapterKind::Anthropic => true,
        // Capturing asks for encrypted reasoning, which a model that does not reason refuses.
        AdapterKind::OpenAIResp => {
            parameters.reasoning_effort.is_some() || extra.contains_key("reasoning") || reasons_by_default(model)
        }
        _ => false,
    };
    if reasons && adapter == AdapterKind::OpenAIResp {
        // In place of genai's, which asks for summaries: only verified organisations may.
        extra
            .entry("reasoning")
            .or_insert(parameters.reasoning_effort.map_or(json!({}), |effort| json!({"effort": effort})));
    }
    ChatOptions {
        temperature: parameters.temperature,
        top_p: parameters.top_p,
        max_tokens: parameters.max_tokens.map(u32::from),
        stop_sequences: parameters.stop.clone().unwrap_or_default(),
        reasoning_effort: parameters.reasoning_effort.map(|effort| match effort {
            Effort::Low => ReasoningEffort::Low,
            Effort::Medium => ReasoningEffort::Medium,
            Effort::High => ReasoningEffort::High,
        }),
        extra_body: Some(extra.into()),
        capture_usage: Some(true),
        capture_content: Some(true),
        capture_tool_calls: Some(true),
        capture_reasoning_content: Some(reasons),
        ..ChatOptions::default()
    }
}

/// The `o` series, and GPT from 5 on.
fn reasons_by_default(model: &str) -> bool {
    let generation =
        |series| model.strip_prefix(series)?.split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u32>().ok();
    !model.contains("chat") && (generation("o").is_some() || generation("gpt-").is_some_and(|number| number >= 5))
}

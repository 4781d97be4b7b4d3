//! The executing half: sends a permitted call, repeats it only where that is safe, and redacts what comes back.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    config::{RetryPolicy, WORKSPACE},
    mcp::{McpCaller, McpFailure, McpHost, ToolDef},
    protocol::Binary,
    secrets::Secrets,
    skills::SkillScript,
    workspace::{CallGrant, Workspace, WriteReceipt},
};

pub struct AuthorizedCall {
    pub target: CallTarget,
    /// The terms for the bundled server, or for a script.
    pub grant: CallGrant,
    pub arguments: Map<String, Value>,
    pub caller: McpCaller,
    pub retries: RetryPolicy,
}

pub enum CallTarget {
    Mcp(Arc<ToolDef>),
    Script(Box<SkillScript>, Workspace),
}

impl CallTarget {
    pub fn writes(&self) -> bool {
        !matches!(self, Self::Mcp(tool) if tool.read_only)
    }
}

#[derive(Serialize, Deserialize)]
pub enum CallOutcome {
    Returned(ToolOutput),
    /// A write that may have arrived has no reply.
    Unknown(String),
    /// Nothing was done, because the file is no longer as the operator saw it.
    Stale,
}

/// A call's result before it is stored. All of it has been redacted.
#[derive(Default, Serialize, Deserialize)]
pub struct ToolOutput {
    pub text: String,
    pub failed: bool,
    pub structured: Option<Value>,
    pub files: Vec<OutputFile>,
    pub restore: Option<Value>,
}

#[derive(Serialize, Deserialize)]
pub struct OutputFile {
    pub name: String,
    pub media_type: String,
    pub bytes: Binary,
    /// The result's text tells of it already.
    pub auxiliary: bool,
}

impl CallOutcome {
    pub fn error(text: &str, secrets: &Secrets) -> Self {
        Self::Returned(ToolOutput::error(secrets.redact(text)))
    }

    /// Every result passes here: where it was made, and for a worker's again in the engine, which knows other secrets.
    pub fn redacted(self, secrets: &Secrets) -> Self {
        let mut returned = match self {
            Self::Returned(returned) => returned,
            Self::Unknown(reason) => return Self::Unknown(secrets.redact_owned(reason)),
            Self::Stale => return self,
        };
        returned.structured.iter_mut().for_each(|value| _ = secrets.redact_value(value));
        for mut file in std::mem::take(&mut returned.files) {
            if file.auxiliary {
                file.bytes.0 = secrets.redact(&String::from_utf8_lossy(&file.bytes.0)).as_bytes().into();
            } else if secrets.found_in(&file.bytes.0) {
                let gap = if returned.text.is_empty() { "" } else { "\n" };
                returned.text += &format!("{gap}[{} content was dropped: it holds a secret]", file.media_type);
                continue;
            }
            let (name, media_type) = (secrets.redact_owned(file.name), secrets.redact_owned(file.media_type));
            returned.files.push(OutputFile { name, media_type, ..file });
        }
        Self::Returned(ToolOutput { text: secrets.redact_owned(returned.text), ..returned })
    }
}

impl ToolOutput {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::ok(text) }
    }
}

pub async fn execute(
    host: &McpHost,
    secrets: &Secrets,
    permit: AuthorizedCall,
    retrying: impl Fn(String, Duration),
) -> CallOutcome {
    let AuthorizedCall { target, grant, arguments, mut caller, retries } = permit;
    let tool = match target {
        CallTarget::Mcp(tool) => tool,
        CallTarget::Script(script, workspace) => {
            // It is boxed so that the future of every other call need not have room for it.
            return match Box::pin(workspace.run_script(*script, grant)).await {
                Ok(result) => receive("script", true, result, secrets),
                Err(error) => CallOutcome::error(&error, secrets),
            };
        }
    };
    let bundled = &*tool.server == WORKSPACE;
    if bundled {
        caller.meta = grant.into_meta();
    }
    let mut waits = retries.delays();
    loop {
        let (error, wait) = match host.call(&tool, arguments.clone(), caller.clone()).await {
            Ok(result) => return receive(&tool.name, bundled, result, secrets),
            Err(McpFailure::Lost(error)) if !tool.read_only => {
                return CallOutcome::Unknown(secrets.redact(&error).into());
            }
            Err(McpFailure::Lost(error) | McpFailure::NotSent(error)) => (error, waits.next()),
            Err(McpFailure::Refused(error)) => (error, None),
        };
        let Some(wait) = wait else { return CallOutcome::error(&error, secrets) };
        retrying(secrets.redact_owned(error), wait);
        tokio::time::sleep(wait).await;
    }
}

fn receive(tool: &str, bundled: bool, result: CallToolResult, secrets: &Secrets) -> CallOutcome {
    // Only the bundled server is believed when it says that it did nothing, or how to take a write back.
    let receipt = bundled.then(|| WriteReceipt::from_result(&result));
    if receipt.as_ref().is_some_and(|receipt| receipt.stale) {
        return CallOutcome::Stale;
    }
    let beside = |name: &str, media_type: &str, text: &str| OutputFile {
        name: name.into(),
        media_type: media_type.into(),
        bytes: Binary(text.into()),
        auxiliary: true,
    };
    let mut files = Vec::new();
    let mut texts = Vec::new();
    for block in result.content {
        let (name, media_type, data) = match block {
            ContentBlock::Image(image) => (tool.to_owned(), image.mime_type, image.data),
            ContentBlock::Audio(audio) => (tool.to_owned(), audio.mime_type, audio.data),
            ContentBlock::Resource(rmcp::model::EmbeddedResource {
                resource: ResourceContents::BlobResourceContents { uri, mime_type, blob, .. },
                ..
            }) => (uri, mime_type.unwrap_or_else(|| "application/octet-stream".into()), blob),
            other => {
                files.extend(other.as_resource_link().map(|link| beside(&link.name, "text/uri-list", &link.uri)));
                texts.push(text_of(other));
                continue;
            }
        };
        match BASE64_STANDARD.decode(data) {
            Ok(bytes) => files.push(OutputFile { name, media_type, bytes: Binary(bytes), auxiliary: false }),
            Err(error) => texts.push(format!("[{media_type} content was dropped: it is not Base64 ({error})]")),
        }
    }
    let mut structured = result.structured_content;
    // Before it becomes text, where a secret could be spelled otherwise.
    structured.iter_mut().for_each(|value| _ = secrets.redact_value(value));
    let text = match (texts.len(), &structured) {
        (0, Some(value)) => value.to_string(),
        (1, _) => texts.remove(0),
        _ => texts.join("\n"),
    };
    // Some servers wrap every text in an object of one field, which is nothing more to keep.
    let only_wraps = |value: &&Value| {
        value.as_object().is_some_and(|fields| fields.len() == 1 && fields.values().all(|field| *field == text))
    };
    let data = structured.as_ref().filter(|value| !bundled && !only_wraps(value));
    files.extend(data.map(|value| beside(&format!("{tool}.json"), "application/json", &value.to_string())));
    CallOutcome::Returned(ToolOutput {
        text,
        failed: result.is_error == Some(true),
        structured,
        files,
        restore: receipt.and_then(|receipt| receipt.restore),
    })
    .redacted(secrets)
}

fn text_of(block: ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text,
        ContentBlock::Resource(embedded) => embedded.get_text(),
        ContentBlock::ResourceLink(link) => format!("[link: {} <{}>]", link.name, link.uri),
        other => serde_json::to_string(&other).unwrap_or_default(),
    }
}

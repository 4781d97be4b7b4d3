//! A journalled result, made back into MCP content.

use base64::{Engine, prelude::BASE64_STANDARD};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::{
    client::Client,
    protocol::{EngineError, ToolResult, summary_line},
};

const MAX_EDIT_BYTES: usize = 2000;

pub async fn fetch(client: &Client, ended: ToolResult) -> Result<CallToolResult, EngineError> {
    let mut content = Vec::new();
    if ended.text.bytes() > 0 || ended.files.is_empty() {
        content.push(ContentBlock::text(client.text(&ended.text).await?));
    }
    for file in ended.files {
        let data = BASE64_STANDARD.encode(client.bytes(&file.content, 0, file.content.bytes()).await?);
        content.push(match file.media_type.split('/').next() {
            Some("image") => ContentBlock::image(data, &*file.media_type),
            Some("audio") => ContentBlock::audio(data, &*file.media_type),
            _ => ContentBlock::resource(ResourceContents::blob(data, &*file.name).with_mime_type(&*file.media_type)),
        });
    }
    if let Some(arguments) = ended.edited {
        let arguments = summary_line(&client.text(&arguments).await?, MAX_EDIT_BYTES);
        content.push(ContentBlock::text(format!("{}{arguments}]", crate::engine::EDIT_NOTE)));
    }
    let mut result = if ended.failed { CallToolResult::error(content) } else { CallToolResult::success(content) };
    if let Some(json) = ended.structured {
        result.structured_content = serde_json::from_str(&client.text(&json).await?).ok();
    }
    Ok(result)
}

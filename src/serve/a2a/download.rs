//! An artifact's bytes, for the caller of its task.

use ::a2a::{A2AError, error_code};
use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response as Http},
};
use futures_util::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{A2aRequest, Result, projection::TaskChange, unavailable};

pub async fn download(a2a_request: &A2aRequest, task: &str, id: &str) -> Result<Http> {
    let found =
        a2a_request.find_task(task).await?.log.borrow().updates.iter().find_map(|update| match &update.change {
            TaskChange::Artifact(artifact) if id.parse() == Ok(artifact.id) => Some(artifact.clone()),
            _ => None,
        });
    let artifact = found.ok_or_else(|| A2AError::new(error_code::TASK_NOT_FOUND, "the task has no such artifact"))?;
    let mut pieces = a2a_request.state.http.client.chunks(&artifact.content).boxed();
    let first = pieces.next().await.transpose().map_err(unavailable)?;
    let bytes = Body::from_stream(futures_util::stream::iter(first.map(Ok)).chain(pieces));
    let kind = artifact.media_type.parse::<mime_guess::Mime>().unwrap_or(mime_guess::mime::APPLICATION_OCTET_STREAM);
    // An agent wrote it, so no browser may run it as a page of ours.
    let headers = [
        (header::CONTENT_TYPE, kind.to_string()),
        (header::CONTENT_LENGTH, artifact.content.bytes().to_string()),
        (
            header::CONTENT_DISPOSITION,
            format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&artifact.name, NON_ALPHANUMERIC)),
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    Ok((headers, bytes).into_response())
}

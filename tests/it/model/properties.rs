//! A chat stream reads the same however a server or the network cuts it up.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::Value;

use super::{mock::*, *};
use crate::parsers::{TEXT, for_any, misshapen};

fn reply_to(response: Response) -> Result<Reply, ModelError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let mock = Mock::start([response]).await;
        ask(&mut chat(&mock.url, "")).await
    })
}

fn pieces(text: &str, size: usize) -> Vec<String> {
    Vec::from_iter(text.chars()).chunks(size).map(String::from_iter).collect()
}

#[test]
fn text_and_calls_come_out_whole_and_a_stream_that_stops_early_is_no_reply() {
    let cuts = (1..9usize, 1..200usize, any::<Index>());
    for_any(60, (TEXT, vec(TEXT, 1..4), 0..3, cuts), |(text, paths, numbering, (letters, bytes, stop))| {
        let arguments: Vec<String> = paths.iter().map(|path| json!({"path": path}).to_string()).collect();
        let mut deltas: Vec<Value> = pieces(&text, letters).iter().map(|piece| json!({"content": piece})).collect();
        for (number, arguments) in arguments.iter().enumerate() {
            let index = [json!(number), json!(0), Value::Null][numbering as usize].clone();
            deltas.push(
                json!({"tool_calls": [{"index": index, "id": format!("id{number}"), "function": {"name": "read"}}]}),
            );
            let more = |piece| json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]});
            deltas.extend(pieces(arguments, letters).into_iter().map(more));
        }
        let response = Response::deltas(&deltas, "tool_calls");
        let (whole, unfinished) = (response.pieces.concat(), response.pieces[..deltas.len()].concat());
        let reply = reply_to(Response {
            pieces: whole.chunks(bytes.max(whole.len() / 20)).map(Into::into).collect(),
            ..response.clone()
        })
        .unwrap();
        assert_eq!((&reply.text, reply.calls.iter().map(|call| call.arguments.clone()).collect()), (&text, arguments));
        assert!(
            reply_to(Response { pieces: vec![unfinished[..=stop.index(unfinished.len())].into()], ..response })
                .is_err()
        );
    });
}

#[test]
fn a_misshapen_chunk_is_read_or_is_an_error_that_names_the_model() {
    let call = json!({"index": 0, "id": "a", "function": {"name": "read", "arguments": "{}"}, "extra": {"a": 1}});
    let delta = json!({"content": "Hi", "reasoning_details": [{"index": 0, "text": "So"}], "tool_calls": [call]});
    let usage = json!({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11, "prompt_tokens_details": {"cached_tokens": 1}});
    for_any(
        100,
        misshapen(json!({"choices": [{"delta": delta, "finish_reason": "stop"}], "usage": usage})),
        |changed| match reply_to(Response::events(&[chunk(&delta), changed, json!("[DONE]")])) {
            Ok(reply) => assert!(reply.text.starts_with("Hi") && reply.calls[0].wire_id == "a"),
            Err(error) => assert!(error.message.starts_with("model `default`: ")),
        },
    );
}

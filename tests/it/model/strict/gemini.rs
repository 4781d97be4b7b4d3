//! Gemini. Paths in comments are those of the `google-genai` package, unless they start with `litellm`.

use super::*;

/// `litellm/litellm_core_utils/prompt_templates/factory.py`
const SKIP_VALIDATION: &str = "skip_thought_signature_validator";

pub fn check(received: &Received) -> Checked {
    // `_api_client.py`
    let parent = if received.provider == "vertex" { "/v1/projects/p/locations/l/publishers/google" } else { "/v1beta" };
    require(received.path == format!("{parent}/models/m:streamGenerateContent?alt=sse"), "wrong path")?;
    require(received.has_header("x-goog-api-key", KEY) || received.has_bearer_token(), "API key not valid")?;
    // `models.py`, and `Part` in `types.py`.
    only_fields(received.body, "contents systemInstruction tools toolConfig generationConfig safetySettings")?;
    let mut open_calls: Vec<&Value> = Vec::new();
    for content in list(&received.body["contents"]) {
        let parts = list(&content["parts"]);
        require(!parts.is_empty(), "contents.parts must not be empty")?;
        for part in parts {
            only_fields(part, "text thought thoughtSignature functionCall functionResponse inlineData")?;
        }
        // The API's error message.
        let results = Vec::from_iter(parts.iter().filter_map(|part| part.get("functionResponse")));
        require(
            results.len() == open_calls.len(),
            "Please ensure that the number of function response parts is equal to the number of function call parts",
        )?;
        // `FunctionResponse` in `types.py`.
        for (result, call) in results.iter().zip(&open_calls) {
            require(result["name"] == call["name"] && result["id"] == call["id"], "a response matches no call")?;
            require(result["response"].is_object(), "function_response.response must be an object")?;
        }
        open_calls = parts.iter().filter_map(|part| part.get("functionCall")).collect();
        let Some(first_call) = parts.iter().find(|part| part.get("functionCall").is_some()) else { continue };
        // The API's error messages.
        match first_call["thoughtSignature"].as_str().ok_or("Function call is missing a thought_signature")? {
            // `litellm/llms/vertex_ai/gemini/vertex_and_google_ai_studio_gemini.py`: older models refuse any id.
            SKIP_VALIDATION => require(open_calls.iter().all(|call| call["id"].is_null()), "Unknown name \"id\"")?,
            signature => {
                require(received.issued.get(signature) == Some(&content["parts"]), "Corrupted thought signature.")?
            }
        }
    }
    require(open_calls.is_empty(), "a function call has no response")
}

pub fn respond(received: &mut Received, said: &str, calls: &[(&str, Value)]) -> String {
    // It is base64, so its length is a multiple of four.
    let signature = format!("signed{:05}x", received.number);
    let mut rest = Vec::new();
    for (n, (name, args)) in calls.iter().enumerate() {
        rest.push(json!({"functionCall": {"id": format!("g{}-{n}", received.number), "name": name, "args": args}}));
    }
    rest.extend(calls.is_empty().then(|| json!({"text": ""})));
    rest[0]["thoughtSignature"] = signature.clone().into();
    let thought = json!({"text": "Let me see.", "thought": true});
    received
        .issued
        .insert(signature, [thought.clone(), json!({"text": said})].into_iter().chain(rest.clone()).collect());
    let candidate = |parts: Value| json!({"content": {"role": "model", "parts": parts}});
    let mut stream = event(json!({"candidates": [candidate(json!([thought]))]}));
    for piece in halves(said) {
        stream += &event(json!({"candidates": [candidate(json!([{"text": piece}]))]}));
    }
    let mut last = candidate(rest.into());
    last["finishReason"] = "STOP".into();
    stream
        + &event(json!({"candidates": [last], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20}}))
}

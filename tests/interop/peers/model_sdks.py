"""Checks recorded exchanges against the official SDKs: `model_sdks.py EXCHANGES.json`.

Each request must fit the SDK's types, with no unknown field. Each reply is served again on loopback, and the SDK's
own client must read the scripted text from it.
"""

import collections.abc
import json
import sys
import threading
import types
import typing
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import anthropic
import ollama
import openai
import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from google import genai
from google.genai import types as gemini
from ollama._types import ChatRequest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

Json = dict[str, Any]
TEXTS = ("Working.", "All done.", "The files were read.")


class Mismatch(Exception):
    pass


def check_type(value: Any, expected: Any, place: str) -> None:
    """The SDKs describe requests as TypedDicts, which nothing checks at run time."""
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if expected in (Any, object):
        return
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        check_type(value, arguments[0], place)
    elif isinstance(expected, typing_extensions.TypeAliasType):
        check_type(value, expected.__value__, place)
    elif origin in (typing.Union, types.UnionType):
        errors = []
        for option in arguments:
            try:
                return check_type(value, option, place)
            except Mismatch as error:
                errors.append(str(error))
        raise Mismatch(max(errors, key=lambda error: error.split(":")[0].count(".")))
    elif origin is typing.Literal:
        if value not in arguments:
            raise Mismatch(f"{place}: {value!r} is none of {arguments}")
    elif typing_extensions.is_typeddict(expected) and isinstance(value, dict):
        fields = typing.get_type_hints(expected, include_extras=True)
        required = {name for name, hint in fields.items() if typing.get_origin(hint) is typing.Required}
        if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
            raise Mismatch(f"{place}: {expected.__name__} has unknown or missing fields: {sorted(wrong)}")
        for name, field in value.items():
            check_type(field, fields[name], f"{place}.{name}")
    elif origin in (dict, collections.abc.Mapping) and isinstance(value, dict):
        for name, field in value.items():
            check_type(field, arguments[1], f"{place}.{name}")
    elif origin not in (None, dict, collections.abc.Mapping) and isinstance(value, list):
        for index, item in enumerate(value):
            check_type(item, arguments[0], f"{place}.{index}")
    elif type(value) is not expected and not (expected is float and type(value) is int):
        raise Mismatch(f"{place}: not {expected}")


def use_anthropic(request: Json, url: str | None) -> str | None:
    check_type(request, MessageCreateParamsStreaming, "request")
    if url is None:
        return None
    client = anthropic.Anthropic(api_key="key", base_url=url, _strict_response_validation=True)
    with client.messages.stream(model="m", max_tokens=9, messages=[]) as stream:
        return stream.get_final_text()


def use_responses(request: Json, url: str | None) -> str | None:
    check_type(request, ResponseCreateParamsStreaming, "request")
    if url is None:
        return None
    client = openai.OpenAI(api_key="key", base_url=url, _strict_response_validation=True)
    last = list(client.responses.create(model="m", input="", stream=True))[-1]
    return [item for item in last.response.output if item.type == "message"][-1].content[0].text


def use_chat(request: Json, url: str | None) -> str | None:
    # DeepSeek and Moonshot add this field to OpenAI's.
    for message in request["messages"]:
        message.pop("reasoning_content", None)
    check_type(request, CompletionCreateParamsStreaming, "request")
    if url is None:
        return None
    client = openai.OpenAI(api_key="key", base_url=url, _strict_response_validation=True)
    with client.chat.completions.stream(model="m", messages=[]) as stream:
        return stream.get_final_completion().choices[0].message.content


def use_gemini(request: Json, url: str | None) -> str | None:
    # These models refuse unknown fields.
    for content in [request["systemInstruction"], *request["contents"]]:
        gemini.Content.model_validate_json(json.dumps(content))
    for tool in request.get("tools", []):
        gemini.Tool.model_validate(tool)
    gemini.GenerationConfig.model_validate(request["generationConfig"])
    if url is None:
        return None
    client = genai.Client(api_key="key", vertexai=False, http_options=gemini.HttpOptions(base_url=url))
    chunks = client.models.generate_content_stream(model="m", contents="Go.")
    return "".join(part.text or "" for chunk in chunks for part in chunk.parts if not part.thought)


def use_ollama(request: Json, url: str | None) -> str | None:
    ChatRequest.model_validate(request)
    typed = [(request, ChatRequest), (request["options"], ollama.Options)]
    for message in request["messages"]:
        ollama.Message.model_validate({**message, "images": [ollama.Image(value=i) for i in message.get("images", [])]})
        typed.append((message, ollama.Message))
    for fields, model in typed:
        if unknown := fields.keys() - model.model_fields.keys():
            raise Mismatch(f"{model.__name__} has unknown fields: {sorted(unknown)}")
    if url is None:
        return None
    return "".join(line.message.content or "" for line in ollama.Client(host=url).chat(model="m", stream=True))


PROTOCOLS: dict[str, Callable[[Json, str | None], str | None]] = {
    "anthropic": use_anthropic,
    "openai": use_responses,
    "gemini": use_gemini,
    "ollama": use_ollama,
}


class Replay(BaseHTTPRequestHandler):
    reply = b""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(Replay.reply)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    exchanges = json.loads(Path(sys.argv[1]).read_bytes())
    server = ThreadingHTTPServer(("127.0.0.1", 0), Replay)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    replies = 0
    for exchange in exchanges:
        Replay.reply = (exchange["reply"] or "").encode()
        url = f"http://127.0.0.1:{server.server_port}" if Replay.reply else None
        text = PROTOCOLS.get(exchange["provider"], use_chat)(exchange["request"], url)
        if url is not None:
            if text not in TEXTS:
                raise Mismatch(f"{exchange['provider']}: the SDK read {text!r}")
            replies += 1
    print(f"{len(exchanges)} requests, {replies} replies")


if __name__ == "__main__":
    main()

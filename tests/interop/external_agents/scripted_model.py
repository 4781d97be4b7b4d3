"""A scripted model that speaks the four streaming protocols of the external agents.

Each Flightdeck agent has a queue of actions. A request that offers tools takes the next action of the agent whose
prompt it carries. Other requests, such as those for a session's title, get a fixed text.
"""

import json
import re
import threading
import uuid
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


@dataclass
class Action:
    """A reply with only text, or a call. Some agents hide their MCP tools behind a search, so any name is sent."""

    text: str = ""
    tool: str = ""
    namespace: str = ""
    arguments: Json | str = field(default_factory=dict)


def offered_tools(request: Json) -> list[Json]:
    tools: list[Json] = []
    for tool in request.get("tools") or []:
        if tool.get("type") == "namespace":
            tools += [{**inner, "namespace": tool["name"]} for inner in tool["tools"]]
        else:
            tools += tool.get("functionDeclarations") or [tool.get("function", tool)]
    return [tool for tool in tools if "name" in tool]


def anthropic(action: Action, call_id: str) -> list[Json]:
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    block: Json = {"type": "text", "text": ""}
    delta: Json = {"type": "text_delta", "text": action.text}
    if action.tool:
        block = {"type": "tool_use", "id": call_id, "name": action.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(action.arguments)}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if action.tool else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(action: Action, call_id: str) -> list[Json]:
    events: list[Json] = [{"type": "response.created", "response": {"id": call_id}}]
    item: Json = {"id": f"item_{call_id}"}
    if not action.tool:
        item |= {"type": "message", "role": "assistant", "content": []}
        events.append({"type": "response.output_item.added", "item": dict(item)})
        events.append({"type": "response.output_text.delta", "item_id": item["id"], "delta": action.text})
        item["content"] = [{"type": "output_text", "text": action.text}]
    elif isinstance(action.arguments, str):
        item |= {"type": "custom_tool_call", "call_id": call_id, "name": action.tool, "input": action.arguments}
    else:
        item |= {"type": "function_call", "call_id": call_id, "arguments": json.dumps(action.arguments)}
        item |= {"name": action.tool} | ({"namespace": action.namespace} if action.namespace else {})
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    events.append({"type": "response.output_item.done", "item": item})
    return [*events, {"type": "response.completed", "response": {"id": call_id, "usage": usage}}]


def gemini(action: Action, _call_id: str) -> list[Json]:
    part = {"functionCall": {"name": action.tool, "args": action.arguments}} if action.tool else {"text": action.text}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    return [{"candidates": [candidate], "usageMetadata": usage}]


def chat(action: Action, call_id: str) -> list[Json]:
    delta: Json = {"role": "assistant", "content": action.text}
    if action.tool:
        function = {"name": action.tool, "arguments": json.dumps(action.arguments)}
        delta["tool_calls"] = [{"index": 0, "id": call_id, "type": "function", "function": function}]
    head = {"id": call_id, "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if action.tool else "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return [{**head, "choices": [{"index": 0, "delta": delta}]}, {**head, "choices": [end], "usage": usage}]


PROTOCOLS = {"/messages": anthropic, "/responses": responses, ":streamGenerateContent": gemini, "/completions": chat}


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.actions: dict[str, deque[Action]] = defaultdict(deque)
        self.requests: dict[str, list[Json]] = defaultdict(list)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_action(self, request: Json) -> Action:
        tools, agent = offered_tools(request), re.search(r"You are the agent (\w+)\.", json.dumps(request))
        if not tools or not agent:
            return Action("Untitled")
        self.requests[agent[1]].append(request)
        return self.actions[agent[1]].popleft() if self.actions[agent[1]] else Action("The script has ended.")


class Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.split("?")[0]
        protocol = next((write for end, write in PROTOCOLS.items() if path.endswith(end)), None)
        if protocol is None:
            self.send_error(404)
            return
        events = protocol(self.server.next_action(request), f"call_{uuid.uuid4().hex[:12]}")
        body = ""
        for event in events:
            body += (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        if protocol is chat:
            body += "data: [DONE]\n\n"
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass

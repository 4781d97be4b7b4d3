"""Google's ADK with a scripted model: `serve` is an A2A agent, and `call URL PROMPT` is a caller."""

import asyncio
import json
import socket
import sys
from collections.abc import AsyncGenerator

import uvicorn
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.genai import types


def refund(order: str) -> dict[str, str]:
    """Refunds an order."""
    return {"refunded": order}


class ScriptedModel(BaseLlm):
    """Calls `refund`, and then says whether that worked."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        parts = [part for content in llm_request.contents for part in content.parts or []]
        results = [part.function_response.response for part in parts if part.function_response]
        if results:
            reply = types.Part(text="Refunded." if results[-1] == {"refunded": "A7"} else "Not refunded.")
        else:
            reply = types.Part(function_call=types.FunctionCall(name="refund", args={"order": "A7"}))
        thought = types.Part(text="Let me think.", thought=True)
        yield LlmResponse(content=types.Content(role="model", parts=[thought, reply]))


def serve() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    tool = FunctionTool(refund, require_confirmation=True)
    agent = LlmAgent(name="shop", description="Refunds.", model=ScriptedModel(model="scripted"), tools=[tool])
    app = to_a2a(agent, host="127.0.0.1", port=port)
    print(f"Listening on http://127.0.0.1:{port}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def call(url: str, prompt: str) -> None:
    runner = InMemoryRunner(RemoteA2aAgent(name="deck", agent_card=f"{url}/.well-known/agent-card.json"))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="user")
    message = types.Content(role="user", parts=[types.Part(text=prompt)])
    seen = []
    async for event in runner.run_async(user_id="user", session_id=session.id, new_message=message):
        for part in (event.content.parts if event.content else None) or []:
            if not part.thought:
                seen.append(part.inline_data.data.decode() if part.inline_data else part.text)
    print(json.dumps(seen))


if sys.argv[1] == "serve":
    serve()
else:
    asyncio.run(call(*sys.argv[2:]))

"""The Python SDK 1.x, as an agent (`serve BINDING MODE [DATABASE]`) and as a caller (`call URL BINDING PROMPT`)."""

import asyncio
import json
import os
import socket
import sys

import httpx
import uvicorn
from a2a import helpers, types
from a2a.client import ClientConfig, create_client
from a2a.server import routes, tasks
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from starlette.applications import Starlette


class Agent(AgentExecutor):
    """Echoes. For `ask` it asks first, and then answers in chunks and with a file."""

    async def execute(self, context, queue):
        if not context.current_task:
            await queue.enqueue_event(helpers.new_task_from_user_message(context.message))
        task = tasks.TaskUpdater(queue, context.task_id, context.context_id)
        text = context.get_user_input()
        await task.start_work()
        if text == "ask":
            return await task.requires_input(task.new_agent_message([types.Part(text="Which?")]))
        await task.add_artifact([types.Part(text=text)], artifact_id="a")
        if context.current_task:
            await task.add_artifact([types.Part(text=" it is")], artifact_id="a", append=True)
            await task.add_artifact([types.Part(raw=b"file", filename="f.txt")])
        await task.complete()

    async def cancel(self, context, queue):
        await tasks.TaskUpdater(queue, context.task_id, context.context_id).cancel()


def serve(binding, mode, database=None):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    card = types.AgentCard(
        name="sdk",
        description="Echoes.",
        version="1",
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="echo", name="echo", description="Echoes.", tags=["echo"])],
        supported_interfaces=[types.AgentInterface(url=url, protocol_binding=binding, protocol_version="1.0")],
        capabilities=types.AgentCapabilities(streaming=mode == "stream"),
    )
    store = tasks.InMemoryTaskStore()
    if database:
        from sqlalchemy import event
        from sqlalchemy.ext.asyncio import create_async_engine

        engine = create_async_engine(f"sqlite+aiosqlite:///{database}")

        @event.listens_for(engine.sync_engine, "connect")
        def like_the_journal(connection, _):
            for pragma in ["busy_timeout = 60000", "journal_mode = WAL", "synchronous = NORMAL"]:
                connection.cursor().execute(f"PRAGMA {pragma}")

        store = tasks.DatabaseTaskStore(engine)
    handler = DefaultRequestHandler(Agent(), store, card)
    calls = routes.create_jsonrpc_routes(handler, "/") if binding == "JSONRPC" else routes.create_rest_routes(handler)
    print(url, flush=True)
    app = Starlette(routes=routes.create_agent_card_routes(card) + calls)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def call(url, binding, prompt):
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['FLIGHTDECK_TOKEN']}"}, timeout=60)
    seen = []
    for streaming in [True, False]:
        config = ClientConfig(httpx_client=http, streaming=streaming, supported_protocol_bindings=[binding])
        client = await create_client(url, config)

        async def send(text, task_id=None, client=client):
            message = helpers.new_text_message(text, task_id=task_id, role=types.Role.ROLE_USER)
            events = [event async for event in client.send_message(types.SendMessageRequest(message=message))]
            return await client.get_task(types.GetTaskRequest(id=events[0].task.id))

        asked = await send(prompt)
        done = await send("blue", asked.id)
        canceled = await client.cancel_task(types.CancelTaskRequest(id=(await send(prompt)).id))
        listed = await client.list_tasks(types.ListTasksRequest(context_id=done.context_id))
        assert [task.id for task in listed.tasks] == [done.id]
        assert canceled.status.state == types.TaskState.TASK_STATE_CANCELED
        file = done.artifacts[0].parts[0].raw.decode()
        seen.append([asked.status.message.parts[0].text, file, done.artifacts[1].parts[0].text])
    print(json.dumps(seen))


if sys.argv[1] == "serve":
    serve(*sys.argv[2:])
else:
    asyncio.run(call(*sys.argv[2:]))

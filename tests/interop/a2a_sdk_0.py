"""The official Python SDK, 0.3, as an agent (`serve JSONRPC MODE`) and as a caller (`call URL JSONRPC PROMPT`)."""

import asyncio
import base64
import json
import os
import socket
import sys

import httpx
import uvicorn
from a2a import client as clients
from a2a import types, utils
from a2a.server import apps, tasks
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler


class Agent(AgentExecutor):
    """Asks, and then answers in chunks and with a file."""

    async def execute(self, context, queue):
        task = tasks.TaskUpdater(queue, context.task_id, context.context_id)
        if not context.current_task:
            await queue.enqueue_event(utils.new_task(context.message))
            return await task.requires_input(task.new_agent_message([types.TextPart(text="Which?")]), final=True)
        await task.start_work()
        await task.add_artifact([types.TextPart(text=context.get_user_input())], artifact_id="a")
        await task.add_artifact([types.TextPart(text=" it is")], artifact_id="a", append=True)
        await task.add_artifact([types.FilePart(file=types.FileWithBytes(bytes="ZmlsZQ==", name="f.txt"))])
        await task.complete()

    async def cancel(self, context, queue):
        await tasks.TaskUpdater(queue, context.task_id, context.context_id).cancel()


def serve(_binding, mode):
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    card = types.AgentCard(
        name="sdk",
        description="",
        version="1",
        url=url,
        skills=[],
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        capabilities=types.AgentCapabilities(streaming=mode == "stream"),
    )
    app = apps.A2AStarletteApplication(card, DefaultRequestHandler(Agent(), tasks.InMemoryTaskStore())).build()
    print(url, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def call(url, _binding, prompt):
    http = httpx.AsyncClient(headers={"Authorization": f"Bearer {os.environ['FLIGHTDECK_TOKEN']}"}, timeout=60)
    card = await clients.A2ACardResolver(http, url).get_agent_card()
    seen = []
    for streaming in [True, False]:
        client = clients.ClientFactory(clients.ClientConfig(httpx_client=http, streaming=streaming)).create(card)

        async def send(text, task_id=None, client=client):
            message = clients.create_text_message_object(content=text)
            message.task_id = task_id
            return [task async for task, _ in client.send_message(message)][-1]

        asked = await send(prompt)
        hook = types.PushNotificationConfig(url=f"{url}/nowhere", id="hook")
        await client.set_task_callback(
            types.TaskPushNotificationConfig(task_id=asked.id, push_notification_config=hook)
        )
        assert (
            await client.get_task_callback(types.GetTaskPushNotificationConfigParams(id=asked.id))
        ).push_notification_config == hook
        done = await send("blue", asked.id)
        canceled = await client.cancel_task(types.TaskIdParams(id=(await send(prompt)).id))
        assert canceled.status.state == types.TaskState.canceled
        file = base64.b64decode(done.artifacts[0].parts[0].root.file.bytes).decode()
        seen.append([asked.status.message.parts[0].root.text, file, done.artifacts[1].parts[0].root.text])
    print(json.dumps(seen))


if sys.argv[1] == "serve":
    serve(*sys.argv[2:])
else:
    asyncio.run(call(*sys.argv[2:]))

"""A deepagents agent whose tools come from an MCP gateway. Arguments: the gateway's URL, the model's, the prompt."""

import asyncio
import os
import sys

from deepagents import create_deep_agent
from langchain_mcp_adapters.callbacks import Callbacks
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI


async def on_progress(progress, total, message, context):
    print(message, file=sys.stderr, flush=True)


async def main(gateway, model_url, prompt):
    headers = {"Authorization": f"Bearer {os.environ['GATEWAY_TOKEN']}"}
    server = {"transport": "streamable_http", "url": gateway, "headers": headers}
    client = MultiServerMCPClient({"flightdeck": server}, callbacks=Callbacks(on_progress=on_progress))
    model = ChatOpenAI(model="scripted", base_url=model_url, api_key="none", streaming=True)
    agent = create_deep_agent(model=model, tools=await client.get_tools())
    ended = await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]})
    print(ended["messages"][-1].text)


asyncio.run(main(*sys.argv[1:]))

"""One task on deepagents, with its SQLite checkpoints and the tools of one stdio MCP server."""

import argparse
import asyncio
from pathlib import Path

from deepagents import create_deep_agent
from langchain_core.messages import HumanMessage
from langchain_mcp_adapters.tools import load_mcp_tools
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from mcp import ClientSession, StdioServerParameters, stdio_client
from pydantic import SecretStr


async def answer(state: Path, url: str, prompt: str, server: list[str]) -> str:
    # One session serves every call; without one, the adapter would start the server for each.
    async with (
        stdio_client(StdioServerParameters(command=server[0], args=server[1:])) as pipes,
        ClientSession(*pipes) as session,
        AsyncSqliteSaver.from_conn_string(str(state / "checkpoints.db")) as checkpoints,
    ):
        await session.initialize()
        agent = create_deep_agent(
            model=ChatOpenAI(model="scripted", base_url=url, api_key=SecretStr("none"), use_responses_api=False),
            tools=await load_mcp_tools(session),
            checkpointer=checkpoints,
        )
        ended = await agent.ainvoke({"messages": [HumanMessage(prompt)]}, {"configurable": {"thread_id": "1"}})
        return str(ended["messages"][-1].content)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", type=Path, help="the folder for the checkpoints")
    parser.add_argument("url", help="of a chat-completions server")
    parser.add_argument("prompt")
    parser.add_argument("server", nargs="+", help="the MCP server's command")
    print(asyncio.run(answer(**vars(parser.parse_args()))))

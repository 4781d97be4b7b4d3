"""A FastMCP server that asks a question, keeps state, and gives data beside a short text."""

from fastmcp import Context, FastMCP
from fastmcp.tools import ToolResult

server = FastMCP("shop", instructions="Count before you order.")


@server.tool(annotations={"destructiveHint": False, "idempotentHint": True})
async def count(ctx: Context) -> int:
    """Counts its own calls."""
    calls = (await ctx.get_state("calls") or 0) + 1
    await ctx.set_state("calls", calls)
    return calls


@server.tool
async def order(ctx: Context) -> str:
    """Asks for a colour."""
    answer = await ctx.elicit("Which colour?", response_type=str)
    return f"ordered {answer.data}"


@server.tool
def stock() -> ToolResult:
    """Lists the stock."""
    return ToolResult(content="Found 1 item.", structured_content={"items": [{"sku": "A7"}]})


server.run(show_banner=False)

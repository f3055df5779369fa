"""A session-era server. Usage: server.py TRANSPORT [HOST:PORT]"""

import asyncio
import sys

from mcp.server.fastmcp import Context, FastMCP
from mcp.types import SamplingMessage, TextContent
from pydantic import BaseModel

transport = sys.argv[1]
host, _, port = (sys.argv[2:] or ["127.0.0.1:0"])[0].partition(":")
server = FastMCP("python", host=host, port=int(port), log_level="WARNING")


class Person(BaseModel):
    name: str


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
def fail() -> str:
    raise ValueError("out of order")


@server.tool()
async def acknowledge() -> str:
    heard.set()
    return "ok"


@server.tool()
async def count(ctx: Context) -> str:
    global heard
    heard = asyncio.Event()
    await ctx.report_progress(1, 2)
    await ctx.report_progress(2, 2)
    # The TypeScript clients drop progress that they read together with the result.
    await heard.wait()
    return "counted"


@server.tool()
async def interview(ctx: Context) -> str:
    person = await ctx.elicit("Who are you?", Person)
    question = SamplingMessage(role="user", content=TextContent(type="text", text=person.data.name))
    answer = await ctx.session.create_message([question], max_tokens=10, related_request_id=ctx.request_id)
    return answer.content.text


@server.resource("python://note/{name}")
def note(name: str) -> str:
    return f"{name} over {transport}"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name} over {transport}"


server.run(transport)

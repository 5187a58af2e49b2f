"""The simulator does not steer, so a small provider here sends the events that OpenAI's SDK describes."""

import itertools

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.support.proxy import running_proxy

CREATE = {"type": "response.create", "model": "gpt-6.3-astra", "store": False, "input": "Fix the bug."}


async def provider(request):
    socket, numbers = web.WebSocketResponse(), itertools.count(1)
    await socket.prepare(request)

    async def respond():
        number = next(numbers)
        said = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"{number}."}]}]
        whole = {"id": f"resp_{number}", "output": said, "usage": {"input_tokens": number * 100, "output_tokens": 1}}
        await socket.send_json({"type": "response.created", "response": {"id": whole["id"]}})
        await socket.send_json({"type": "response.completed", "response": whole})

    async for message in socket:
        frame = message.json()
        if frame["type"] == "response.steer":
            outcome = "failed" if frame["input"] == "Too late." else "accepted"
            await socket.send_json({"type": f"response.steer.{outcome}", "steer": frame})
        if frame["input"] not in ("Too late.", "After the tool."):
            await respond()
    return socket


@pytest.mark.parametrize(("text", "responses"), [("Use tabs.", 2), ("Too late.", 1), ("After the tool.", 1)])
async def test_the_response_that_steering_begins_is_recorded_in_its_conversation(tmp_path, text, responses):
    app = web.Application()
    app.router.add_get("/v1/responses", provider)
    async with (
        TestServer(app) as server,
        running_proxy(tmp_path, str(server.make_url(""))) as proxy,
        aiohttp.ClientSession() as session,
        session.ws_connect(f"{proxy.url}/v1/responses") as socket,
    ):
        for frame, events in (
            (CREATE, 2),
            ({"type": "response.steer", "previous_response_id": "resp_1", "input": text}, 2 * responses - 1),
            (CREATE | {"previous_response_id": f"resp_{responses}", "input": "Go on."}, 2),
        ):
            await socket.send_json(frame)
            for _ in range(events):
                await socket.receive_json()
    rows = proxy.requests()
    assert [row.input for row in rows] == [100, 200, 300][: responses + 1]
    assert [row.prefix for row in rows] == ["first", *["stable"] * responses]

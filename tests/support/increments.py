"""A client that leaves its history with the provider: over WebSocket, by `previous_response_id`, or in a thread."""

import json
from contextlib import asynccontextmanager

import aiohttp

from bench.simulator import Reply
from tests.support.dialogue import PATHS, Answer, Dialogue, post

LAST_EVENTS = ("response.completed", "error")


class Incremental(Dialogue):
    """Sends only what follows its last answer, and everything again when told that the provider has lost that."""

    socket = None
    previous = None
    held = 0

    def request(self):
        body, rest = self.body, self.history[self.held :]
        if self.dialect == "responses":
            return body | {"input": rest, "previous_response_id": self.previous, "store": self.socket is None}
        self.headers["anthropic-beta"] = "message-threads-2026-08-12"
        if not self.previous:
            return body | {"thread": {"type": "create"}}
        del body["tools"]
        return body | {"messages": rest, "thread": {"type": "continue", "previous_message_id": self.previous}}

    async def send(self, reply=None):
        self.simulator.model = lambda prompt: reply or Reply("Noted.")
        if self.socket is None:
            return await post(self.url + PATHS[self.dialect], self.request(), self.headers)
        await self.socket.send_json({"type": "response.create", **self.request()})
        event = await last_event(self.socket)
        if event["type"] == "error" and event["error"]["code"] == "previous_response_not_found":
            self.start_over()
            return await self.send(reply)
        return Answer(event.get("status", 200), {}, json.dumps(event.get("response", event)))

    async def ask(self, reply=None):
        await super().ask(reply)
        self.previous, self.held = self.last.json["id"], len(self.history)

    async def run(self, command, output):
        await self.call((command, output))
        await self.say("Go on.")
        return self.seen[-1]

    def start_over(self):
        self.previous, self.held = None, 0

    @asynccontextmanager
    async def connected(self):
        async with aiohttp.ClientSession() as session, session.ws_connect(self.url + "/v1/responses") as self.socket:
            self.start_over()
            await self.socket.send_json({"type": "response.create", **self.body, "input": [], "generate": False})
            self.previous = (await last_event(self.socket))["response"]["id"]
            yield self.socket
        self.socket = None
        self.start_over()


async def last_event(socket):
    while (event := await socket.receive_json())["type"] not in LAST_EVENTS:
        pass
    return event


@asynccontextmanager
async def incremental(simulator, proxy, way):
    talk = Incremental(simulator, proxy.url, "messages" if way == "thread" else "responses")
    if way == "websocket":
        async with talk.connected():
            yield talk
    else:
        yield talk

"""What the dialects share: the provider's state, one request being answered, and the answer."""

import random
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from bench.simulator import sigv4
from bench.simulator.cache import Clock, PromptCache
from bench.simulator.errors import ApiError
from bench.simulator.faults import Fault
from bench.simulator.judges import Scorer, verdict_reply
from bench.simulator.log import Received
from bench.simulator.model import Json, Model, Prompt, Reply
from bench.simulator.options import Options

_ID_LETTERS = string.ascii_letters + string.digits


@dataclass(slots=True)
class Provider:
    model: Model
    scorer: Scorer
    options: Options
    clock: Clock
    cache: PromptCache
    ids: random.Random

    def new_id(self, prefix: str) -> str:
        return prefix + "".join(self.ids.choices(_ID_LETTERS, k=24))


@dataclass(slots=True)
class Exchange:
    provider: Provider
    received: Received
    body: Json
    fault: Fault | None = None

    @property
    def credential(self) -> str:
        """Also the cache's scope: two keys share no entries."""
        headers = self.received.headers
        return (
            sigv4.key_id(headers)
            or headers.get("x-api-key")
            or headers.get("authorization", "").removeprefix("Bearer ")
        )

    def authenticate(self) -> None:
        keys = self.provider.options.api_keys
        if sigv4.key_id(self.received.headers):
            sigv4.check(self.received, self.provider.options.aws_secrets)
        elif keys is not None and self.credential not in keys:
            raise ApiError("Invalid API key.", 401, code="invalid_api_key")

    def ask(self, prompt: Prompt) -> Reply:
        """The scripted model's reply, with ids on its calls."""
        if self.fault and self.fault.refuse:
            reply = Reply("I cannot help with that.", thinking=None, refusal=True)
        elif self.received.judge:
            reply = verdict_reply(prompt, self.provider.scorer, self.fault.skip_answers if self.fault else 0)
        else:
            reply = self._ask_model(prompt)
        prefix = "toolu_" if prompt.dialect == "messages" else "call_"
        reply = replace(reply, calls=[replace(c, id=c.id or self.provider.new_id(prefix)) for c in reply.calls])
        self.received.prompt, self.received.reply = prompt, reply
        return reply

    def _ask_model(self, prompt: Prompt) -> Reply:
        try:
            return self.provider.model(prompt)
        except Exception as error:
            raise ScriptError(f"The scripted model raised {error!r}") from error


class ScriptError(ApiError):
    """A bug or a failed assertion in a scripted model. A 400, so that clients stop rather than retry."""


@dataclass(slots=True)
class Answer:
    body: Json
    events: Iterable[Json] | None = None  # Set when the reply is a stream.
    on_end: Callable[[], None] | None = None


def pieces(text: str) -> Iterator[str]:
    """The text as up to four stream deltas."""
    size = max(16, len(text) // 4 + 1)
    return (text[start : start + size] for start in range(0, len(text), size))

"""The arms. Those that are no policy of Limpet's exist only here, so `limpet serve` cannot run them."""

from dataclasses import dataclass
from typing import Literal

from bench.runs.live import Provider
from proxy.errors import LimpetError
from proxy.settings import Policy

Driver = Literal["builtin", "claude", "codex"]
Transport = Literal["http", "continuation", "websocket"]
BASELINE, NATIVE, COMPACTION, HEAD_TAIL = "baseline", "native", "compaction", "head-tail"
EPOCH, SNAPSHOT, PROBE = "epoch", "snapshot", "clearing-probe"


@dataclass(frozen=True, slots=True)
class Arm:
    name: str
    about: str
    policy: Policy = "off"
    has_judge: bool = False
    """It runs once for each judge, as `name:judge`."""
    may_be_promoted: bool = False
    provider: Provider | None = None
    transport: Transport = "http"
    drivers: tuple[Driver, ...] = ("builtin", "claude", "codex")

    def runs_on(self, provider: Provider, driver: Driver) -> bool:
        return self.provider in (None, provider) and driver in self.drivers


ARMS = {
    arm.name: arm
    for arm in (
        Arm(BASELINE, "The same proxy and client, with no cuts."),
        Arm("sticky", "Limpet's default policy.", "sticky", has_judge=True, may_be_promoted=True),
        Arm("dedupe", "Repeats only.", "dedupe", may_be_promoted=True),
        Arm(
            EPOCH,
            "Sticky and a clearing boundary, by default at native's trigger and keep.",
            "epoch",
            has_judge=True,
            may_be_promoted=True,
        ),
        Arm(
            "epoch-websocket",
            "Epoch on a WebSocket, where each move takes a full resend.",
            "epoch",
            has_judge=True,
            provider="openai",
            transport="websocket",
        ),
        Arm(NATIVE, "The provider clears old tool results.", provider="anthropic"),
        # Claude Code drops a compaction block that it did not ask for, and the provider then rejects its thinking.
        Arm(COMPACTION, "The provider replaces the history with a summary.", drivers=("builtin", "codex")),
        Arm(
            "continuation",
            "The provider holds the history, by previous_response_id over HTTP.",
            provider="openai",
            transport="continuation",
            drivers=("builtin",),
        ),
        Arm("websocket", "The provider holds the history on a WebSocket.", provider="openai", transport="websocket"),
        Arm(HEAD_TAIL, "Lab control: keeps both ends of each result, with no recall.", "sticky"),
        Arm(SNAPSHOT, "Lab control: judges the whole history afresh on each request.", "sticky", has_judge=True),
        Arm(PROBE, "Checks that the provider clears results as epoch expects.", "epoch", provider="anthropic"),
    )
}


def arm_of(label: str) -> Arm:
    """`label` is a name, perhaps with a judge: `sticky:local`."""
    if (arm := ARMS.get(label.partition(":")[0])) is None:
        raise LimpetError(f"there is no arm called {label!r}. Choose from {', '.join(ARMS)}.")
    return arm

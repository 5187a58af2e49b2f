"""The arms in which the provider holds the history."""

from bench.ab.arm import Arm

CONTINUATION = Arm(
    "continuation",
    "The provider holds the history, by previous_response_id over HTTP.",
    provider="openai",
    transport="continuation",
    drivers=("builtin",),
    by_default="always",
)
WEBSOCKET = Arm(
    "websocket",
    "The provider holds the history on a WebSocket.",
    provider="openai",
    transport="websocket",
    by_default="always",
)

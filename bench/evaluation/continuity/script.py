"""What the user says and what the logs hold. This is all that the host is given: it has no reference answers."""

from typing import Literal

from pydantic import BaseModel

Profile = Literal["asked", "forced"]
"""Whether the model asks for each rollover, or large tool results force them."""


class Update(BaseModel):
    text: str
    log: str


class Script(BaseModel):
    profile: Profile
    window_tokens: int
    updates: list[Update]

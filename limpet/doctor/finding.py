"""What a check found. Anything but `ok` comes with its fix."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    fix: str | None = None


def fine(check: str, detail: str) -> Finding:
    return Finding(check, "ok", detail)


def warned(check: str, detail: str, fix: str) -> Finding:
    return Finding(check, "warn", detail, fix)


def failed(check: str, detail: str, fix: str) -> Finding:
    return Finding(check, "fail", detail, fix)


def failed_with(check: str, error: Exception) -> Finding:
    """Limpet's errors give the cause in their first sentence and the fix after it."""
    cause, stop, fix = str(error).partition(". ")
    return failed(check, cause[:1].upper() + cause[1:] + stop.strip(), fix or "Correct that, and run this again.")

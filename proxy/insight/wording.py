"""Numbers and reasons in words."""

from policies.decision import CLEARED, INDEX, JUDGE, NOISE, RECALL, REPEAT, WARNING

UNKNOWN = "unknown"

REASONS = {
    REPEAT: "Already visible",
    NOISE: "Noise",
    JUDGE: "Judged unneeded",
    CLEARED: "Old result",
    RECALL: "Recalled text",
    WARNING: "Warning added",
    INDEX: "Index added",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def compact(number: float | None) -> str:
    """Three significant digits: 950, 12.3k, 4.56M."""
    if number is None:
        return UNKNOWN
    rounded = float(f"{number:.3g}")
    size, suffix = next((unit for unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if abs(rounded) >= unit[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    return f"{'-' if amount < 0 else ''}${abs(amount):,.{4 if 0 < abs(amount) < 0.01 else 2}f}"

"""Cut against missed: as SVG, and in characters for a terminal."""

from string import ascii_lowercase

from bench.replay.report import Report, Row
from bench.report import plots
from bench.report.stats import Interval

CLIENT_NAMES = {"claude-code": "Claude Code", "codex": "Codex", "other": "Other clients"}
COLUMNS, LINES = 60, 10


def client_name(client: str) -> str:
    return CLIENT_NAMES.get(client, client)


def svg_plot(report: Report) -> str:
    series = {client_name(client): _points(rows) for client, rows in report.by_client().items()}
    return plots.scatter(
        series,
        title="Cut against missed (replayed, with 95% intervals)",
        x_label="Requests that missed something (%)",
        y_label="Tool output cut (%)",
    )


def text_plot(report: Report) -> list[str]:
    """The lines of a scatter plot and its key. Empty if there are too few points to compare, or too many letters."""
    named = [(client_name(client), point) for client, rows in report.by_client().items() for point in _points(rows)]
    if not 1 < len(named) <= len(ascii_lowercase):
        return []
    across = plots.ticks([0.1, *(point.x for _, point in named)])
    up = plots.ticks(point.y or 0 for _, point in named)
    width, height = (size - size % (len(ticks) - 1) for size, ticks in ((COLUMNS, across), (LINES, up)))
    grid = [[" "] * (width + len(named) + 1) for _ in range(height + 1)]
    keys: dict[str, list[str]] = {}
    for letter, (client, point) in zip(ascii_lowercase, named, strict=False):
        line = grid[_place(point.y or 0, up, height)]
        line[line.index(" ", _place(point.x, across, width))] = letter  # Points that coincide stand side by side.
        keys.setdefault(client, []).append(f"{letter} = {point.label}")
    labels = {_place(tick, up, height): f"{tick:g}%" for tick in up}
    body = [f"{labels.get(number, ''):>6} |{''.join(grid[number])}".rstrip() for number in range(height, -1, -1)]
    step = width // (len(across) - 1)
    scale = "".join(f"{tick:g}%".ljust(step) for tick in across).rstrip()
    legend = [f"{client}: {'; '.join(entries)}" for client, entries in keys.items()]
    return ["   cut", *body, f"{'':7}+{'-' * (width + 1)} missed", f"{'':8}{scale}", *legend]


def _place(value: float, ticks: list[float], size: int) -> int:
    return round((value - ticks[0]) / (ticks[-1] - ticks[0]) * size)


def _points(rows: list[Row]) -> list[plots.Point]:
    return [
        plots.Point(row.missed.value * 100, row.cut.value * 100, row.arm, _bounds(row.missed), _bounds(row.cut))
        for row in rows
        if row.missed and row.cut
    ]


def _bounds(share: Interval) -> tuple[float, float] | None:
    return None if share.low is None or share.high is None else (share.low * 100, share.high * 100)

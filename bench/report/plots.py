"""Small self-contained SVG charts, for a file of their own or inline in a page. They follow light and dark themes."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

from bench.report.stats import Interval

WIDTH, HEIGHT = 720, 400
TOP, RIGHT, BOTTOM, LEFT = 40, 24, 46, 68
ROW, LEGEND_ROW, CHAR_WIDTH = 28, 20, 6.6
COLOURS = ("#2a7fd4", "#e07b1a", "#1fa07a", "#cc5fa0", "#8a6fdf", "#b39a16", "#d9534f", "#7d8b99")
STYLE = (
    ".limpet-chart{font:12px system-ui,sans-serif;color:#1f2933;background:#fff;max-width:100%;height:auto}"
    "@media(prefers-color-scheme:dark){.limpet-chart{color:#e4e7eb;background:#15191e}}"
)
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float | None
    """None is unknown: nothing is drawn, and a line breaks there."""
    label: str = ""
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None


def lines(series: Mapping[str, Sequence[Point]], *, title: str, x_label: str, y_label: str) -> str:
    """A line for each series, through its points in the order given."""
    return _xy_chart(series, title, x_label, y_label, joined=True)


def scatter(series: Mapping[str, Sequence[Point]], *, title: str, x_label: str, y_label: str) -> str:
    return _xy_chart(series, title, x_label, y_label, joined=False)


def stacked_bars(bars: Mapping[str, Mapping[str, float | None]], *, title: str, x_label: str) -> str:
    """A bar for each key, made of named parts that are not negative. One unknown part makes the bar unknown."""
    names = list(dict.fromkeys(name for parts in bars.values() for name in parts))
    known = {
        label: {name: value or 0 for name, value in parts.items()}
        for label, parts in bars.items()
        if parts and None not in parts.values()
    }
    x, bottom, shapes = _row_frame(list(bars), [sum(parts.values()) * 1.1 for parts in known.values()], x_label)
    for row, label in enumerate(bars):
        y, total = TOP + ROW * row, 0.0
        for name, value in known.get(label, {}).items():
            box = f'x="{x(total):.1f}" y="{y + 4}" width="{x(total + value) - x(total):.1f}" height="{ROW - 8}"'
            tip = _tip(f"{name}: {_number(value)}")
            shapes.append(f'<rect {box} fill="{_colour(names.index(name))}">{tip}</rect>')
            total += value
        shapes.append(_text(x(total) + 6, y + 18, _number(total) if label in known else "unknown"))
    return _svg(title, shapes, bottom + BOTTOM, names)


def intervals(rows: Mapping[str, Interval | None], *, title: str, x_label: str) -> str:
    """An estimate and its bounds on each row, against a line at zero."""
    values = [v for row in rows.values() if row for v in (row.value, row.low, row.high) if v is not None]
    x, bottom, shapes = _row_frame(list(rows), values, x_label)
    shapes.append(_line(x(0), TOP, x(0), bottom, "currentColor", 0.6))
    for number, row in enumerate(rows.values()):
        y = TOP + ROW * (number + 0.5)
        if row and row.low is not None and row.high is not None:
            shapes.append(_line(x(row.low), y, x(row.high), y, COLOURS[0], 1, width=2))
        shapes.append(
            _dot(x(row.value), y, COLOURS[0], _number(row.value)) if row else _text(x(0) + 6, y + 4, "unknown")
        )
    return _svg(title, shapes, bottom + BOTTOM, [])


def ticks(values: Iterable[float]) -> list[float]:
    """Round, evenly spaced numbers that span zero and all of `values`."""
    spanned = [0.0, *filter(math.isfinite, values)]
    low, high = min(spanned), max(spanned)
    if high == low:
        high = 1
    magnitude = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(m * magnitude for m in (1, 2, 5, 10, 20) if (high - low) / (m * magnitude) <= 6)
    return [round(n * step, 12) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


@dataclass(frozen=True)
class _Scale:
    ticks: list[float]
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (self.end - self.start) * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


def _xy_chart(series: Mapping[str, Sequence[Point]], title: str, x_label: str, y_label: str, *, joined: bool) -> str:
    points = [point for group in series.values() for point in group]
    bottom = HEIGHT - BOTTOM
    x = _Scale(ticks(v for p in points for v in (p.x, *(p.x_range or ()))), LEFT, WIDTH - RIGHT)
    y = _Scale(ticks(v for p in points if p.y is not None for v in (p.y, *(p.y_range or ()))), bottom, TOP)
    shapes = _x_axis(x, bottom, x_label)
    for tick in y.ticks:
        shapes.append(_line(LEFT, y(tick), x.end, y(tick), "currentColor", 0.12))
        shapes.append(_text(LEFT - 8, y(tick) + 4, _number(tick), "end"))
    shapes.append(f'<g transform="translate(16 {(TOP + bottom) / 2}) rotate(-90)">{_text(0, 0, y_label, "middle")}</g>')
    for number, group in enumerate(series.values()):
        if joined:
            shapes.append(_path(group, x, y, _colour(number)))
        if not joined or len(group) <= 30:
            shapes += [shape for point in group for shape in _marks(point, x, y, _colour(number))]
    return _svg(title, shapes + _labels(points, x, y), HEIGHT, list(series))


def _path(points: Sequence[Point], x: _Scale, y: _Scale, colour: str) -> str:
    steps, pen = [], "M"
    for point in points:
        if point.y is not None:
            steps.append(f"{pen}{x(point.x):.1f} {y(point.y):.1f}")
        pen = "M" if point.y is None else "L"
    return f'<path d="{"".join(steps)}" fill="none" stroke="{colour}" stroke-width="2"/>'


def _marks(point: Point, x: _Scale, y: _Scale, colour: str) -> list[str]:
    if point.y is None:
        return []
    across, up = x(point.x), y(point.y)
    marks = []
    if point.x_range:
        marks.append(_line(x(point.x_range[0]), up, x(point.x_range[1]), up, colour, 0.45))
    if point.y_range:
        marks.append(_line(across, y(point.y_range[0]), across, y(point.y_range[1]), colour, 0.45))
    return [*marks, _dot(across, up, colour, f"{point.label} ({_number(point.x)}, {_number(point.y)})".strip())]


def _labels(points: Sequence[Point], x: _Scale, y: _Scale) -> list[str]:
    """Each label beside its point, moved a line up or down if another is in the way."""
    placed: list[tuple[float, float, float]] = []
    shapes = []
    for point in points:
        if point.label and point.y is not None:
            width = len(point.label) * CHAR_WIDTH
            left = x(point.x) + 7 if x(point.x) + 7 + width < WIDTH else x(point.x) - 7 - width
            taken = [row for start, end, row in placed if start < left + width and left < end]
            rows = [y(point.y) + shift for shift in (-6, 14, -19, 27, -32)]
            row = next((row for row in rows if all(abs(row - other) >= 12 for other in taken)), rows[0])
            placed.append((left, left + width, row))
            shapes.append(_text(left, row, point.label))
    return shapes


def _row_frame(labels: list[str], values: list[float], x_label: str) -> tuple[_Scale, float, list[str]]:
    labels = [label if len(label) <= 40 else label[:39] + "…" for label in labels]
    left = max(map(len, labels), default=0) * CHAR_WIDTH + 24
    x, bottom = _Scale(ticks(values), left, WIDTH - RIGHT), TOP + ROW * len(labels)
    names = [_text(left - 8, TOP + ROW * row + 18, label, "end") for row, label in enumerate(labels)]
    return x, bottom, _x_axis(x, bottom, x_label) + names


def _x_axis(x: _Scale, bottom: float, label: str) -> list[str]:
    grid = [_line(x(tick), TOP, x(tick), bottom, "currentColor", 0.12) for tick in x.ticks]
    numbers = [_text(x(tick), bottom + 16, _number(tick), "middle") for tick in x.ticks]
    return [*grid, *numbers, _text((x.start + x.end) / 2, bottom + 36, label, "middle")]


def _svg(title: str, shapes: list[str], height: float, legend: list[str]) -> str:
    left: float = LEFT
    for number, name in enumerate(legend):
        width = len(name) * CHAR_WIDTH + 34
        if left > LEFT and left + width > WIDTH:
            left, height = LEFT, height + LEGEND_ROW
        shapes += [_dot(left, height + 6, _colour(number), name), _text(left + 10, height + 10, name)]
        left += width
    height += LEGEND_ROW if legend else 0
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="limpet-chart" role="img" aria-label="{_escape(title)}" '
        f'viewBox="0 0 {WIDTH} {height:g}" width="{WIDTH}" height="{height:g}" fill="currentColor">'
        f'<style>{STYLE}</style><g font-size="14" font-weight="600">{_text(12, 22, title)}</g>{"".join(shapes)}</svg>'
    )


def _line(x1: float, y1: float, x2: float, y2: float, colour: str, opacity: float, width: int = 1) -> str:
    return (
        f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}" stroke="{colour}" stroke-width="{width}" opacity="{opacity}"/>'
    )


def _dot(x: float, y: float, colour: str, tip: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{colour}">{_tip(tip)}</circle>'


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{_escape(text)}</text>'


def _tip(text: str) -> str:
    return f"<title>{_escape(text)}</title>"


def _escape(text: str) -> str:
    return escape(NOT_XML.sub("\ufffd", text))


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _number(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.3g}"

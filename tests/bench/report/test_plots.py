from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.report import plots
from bench.report.plots import Point
from bench.report.stats import Interval

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD = '<b>"a" & b</b>'


def shapes(svg, tag):
    return list(ElementTree.fromstring(svg).iter(SVG + tag))


def charts(text):
    series = {text: [Point(1, 2, text, (0, 2), (1, 3))]}
    yield plots.lines(series, title=text, x_label=text, y_label=text)
    yield plots.scatter(series, title=text, x_label=text, y_label=text)
    yield plots.stacked_bars({text: {text: 1}}, title=text, x_label=text)
    yield plots.intervals({text: Interval(1, 0, 2)}, title=text, x_label=text)


def test_text_stays_text():
    for svg in charts(AWKWARD + "\x1b\ud800"):
        assert not shapes(svg, "b")
        assert AWKWARD + "\ufffd\ufffd" in [text.text for text in shapes(svg, "text")]


def test_points_are_placed_in_proportion():
    svg = plots.scatter({"a": [Point(0, 0), Point(1, 5), Point(4, 10)]}, title="", x_label="", y_label="")
    (x0, y0), (x1, y1), (x2, y2), _legend = [(float(c.get("cx")), float(c.get("cy"))) for c in shapes(svg, "circle")]
    assert (x1 - x0) / (x2 - x0) == pytest.approx(0.25)
    assert y0 - y1 == pytest.approx(y1 - y2)
    assert y2 < y0


def test_unknown_is_not_drawn_as_zero():
    svg = plots.lines({"a": [Point(0, 1), Point(1, None), Point(2, 1)]}, title="", x_label="", y_label="")
    (line,) = [path.get("d") for path in shapes(svg, "path") if path.get("fill") == "none"]
    assert line.count("M") == 2
    bars = plots.stacked_bars({"a": {"x": 1, "y": 3}, "b": {"x": 1, "y": None}}, title="", x_label="")
    small, large = (float(box.get("width")) for box in shapes(bars, "rect"))
    assert large == pytest.approx(3 * small, abs=0.3)
    assert ">unknown<" in bars
    assert ">unknown<" in plots.intervals({"a": None}, title="", x_label="")


@given(st.lists(st.integers(-(10**9), 10**9).map(lambda n: n / 1000), max_size=4))
def test_ticks_span_the_values_and_zero(values):
    ticks = plots.ticks(values)
    assert 2 <= len(ticks) <= 9
    assert all(ticks[0] <= value <= ticks[-1] for value in [0, *values])

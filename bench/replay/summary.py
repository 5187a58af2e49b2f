"""The report as a person reads it in a terminal. All text from recordings goes through `_plain`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from bench.replay.charts import client_name, text_plot
from bench.replay.report import ALL, Report, Row, Slice
from bench.report.stats import Interval
from bench.transcripts import Note
from proxy.base.terminal import one_line
from proxy.insight.wording import count, dollars, percent

SHOWN = 5
"""Of each list that can be long. `--json` has more."""
MIN_SHARE_OF_TEXT = 0.01
NOTABLE_SHARE = 0.005

GLOSSARY = {
    "Cut": "Tool output not forwarded, summed over all requests. Markers count against it.",
    "Missed": "Requests whose answer used an identifier or a line that was no longer visible.",
    "Kept": "Of the identifiers (IDs) and lines that the agent went on to use.",
    "Breaks": "Changes to history already forwarded. Each would cost the cache.",
    "Bill saved": "Modelled from recorded usage at API list prices, with cache rates, less the judge and one more "
    "request for each miss. On a subscription, read it as a share of your usage.",
    "Ranges": "95% intervals over sessions.",
}
CAVEAT = (
    "These figures are replayed, not live: the recorded agent saw everything and cannot react to a cut. Agents also "
    "read to understand, so missed is a floor for harm. `--policy shadow` cuts nothing and `--policy dedupe` only "
    "repeats; to begin, run `limpet claude` or `limpet codex`."
)


def summary(report: Report) -> RenderableType:
    """Details first and the verdict last, where a terminal leaves the reader."""
    blocks = [
        *(block for client, rows in report.by_client().items() for block in _client(report, client, rows)),
        *_misses(report.row(ALL)),
        *_section("Cut against missed (up and left is better)", text_plot(report)),
        _glossary(),
        *_section("Left out", list(_left_out(report))),
        *_section("Problems", _shortened(report.problems), style="bold red"),
        _verdict(report),
        Text(CAVEAT, "dim"),
    ]
    return Group(*(part for block in blocks for part in (Text(), block)))


def nothing_to_replay(notes: Sequence[Note]) -> str:
    reasons = _noted(notes)[:SHOWN] or ["no .jsonl or .json file is there"]
    return "\n  ".join(["found no conversation to replay.", *(_plain(reason).plain for reason in reasons)])


def _client(report: Report, client: str, rows: list[Row]) -> Iterator[RenderableType]:
    main = report.row(client)
    facts = [count(main.conversations, "conversation"), count(main.requests, "request")]
    facts += [f"{dollars(main.bill.without_limpet)} without Limpet"] if main.bill else []
    table = _table("Policy", "Cut", "Missed", "IDs\nkept", "Lines\nkept", "Breaks", "Bill saved")
    for row in rows:
        table.add_row(
            _plain(row.arm),
            _with_range(row.cut),
            _with_range(row.missed, digits=2),
            _kept(_value(row.identifiers_kept)),
            _kept(_value(row.lines_kept)),
            Text.assemble(str(row.prefix_breaks), (f"\n{count(row.moves, 'move')}" if row.moves else "", "dim")),
            _saving(row),
            style="bold" if row is main else None,
        )
    yield Group(_plain(f"{client_name(client)}: {', '.join(facts)}", "bold cyan"), table)
    if main.by_kind:
        yield _slices(f"Kind of result ({main.arm})", main.by_kind)
        yield _slices(f"Tool ({main.arm})", main.by_tool)


def _slices(heading: str, slices: dict[str, Slice]) -> Table:
    table = _table(heading, "Of text", "Cut", "Misses", "IDs kept", "Lines kept")
    for name, each in slices.items():
        if each.missed_requests or (each.share_of_text or 0) >= MIN_SHARE_OF_TEXT:
            shares = percent(each.share_of_text), percent(each.cut)
            kept = _kept(each.identifiers_kept), _kept(each.lines_kept)
            table.add_row(
                _plain(name if len(name) <= 28 else f"...{name[-25:]}"), *shares, f"{each.missed_requests:,}", *kept
            )
    return table


def _misses(row: Row) -> Iterator[RenderableType]:
    lines = []
    for miss in row.worst_misses[:SHOWN]:
        age = f"{count(miss.age, 'request')} old" if miss.age else "just received"
        lines.append(_plain(f"{miss.needs:,} hidden from `{miss.call}` ({age})"))
        lines.append(_plain(f"  such as: {' | '.join(miss.examples)}", "dim"))
        lines.append(_plain(f"  request {miss.request} of {miss.recording}", "dim"))
    for line in lines:
        line.no_wrap, line.overflow = True, "ellipsis"
    if lines:
        yield Group(_plain(f"Worst misses ({row.arm}): identifiers and lines that the agent used", "bold"), *lines)


def _glossary() -> Table:
    table = Table.grid(Column(style="bold", no_wrap=True), Column(style="dim"), padding=(0, 2))
    for term, meaning in GLOSSARY.items():
        table.add_row(term, meaning)
    return table


def _noted(notes: Sequence[Note]) -> list[str]:
    files = defaultdict(list)
    for note in notes:
        files[note.message].append(Path(note.path).name)
    return [
        f"{names[0]}{f' and {len(names) - 1:,} more' if len(names) > 1 else ''}: {message}"
        for message, names in files.items()
    ]


def _left_out(report: Report) -> Iterator[str]:
    yield from _shortened(_noted(report.notes))
    main = report.row(ALL)
    if unbilled := main.requests - (main.bill.requests if main.bill else 0):
        yield f"The bill leaves out {count(unbilled, 'request')} with no recorded usage or no known price."
    if main.judge_failures:
        yield f"The judge failed or was late in {count(main.judge_failures, 'round')}, whose results were kept."
    if report.unpriced_models:
        yield f"No price is known for {', '.join(report.unpriced_models)}. Add it under [prices] in the configuration."


def _verdict(report: Report) -> RenderableType:
    row = report.row(ALL)
    sentences = [f"With {row.arm}, over {count(row.conversations, 'conversation')}:"]
    if row.bill and row.bill.saved is not None and (share := row.bill.share_saved):
        way = "lower" if row.bill.saved >= 0 else "HIGHER"
        spread = f" (95% interval for the saving: {bounds})" if (bounds := _range(share, 1)) else ""
        sentences.append(
            f"- The bill would have been {percent(abs(share.value))} {way}: "
            f"{dollars(abs(row.bill.saved))} of {dollars(row.bill.without_limpet)}{spread}."
        )
        if row.conversations_costing_more and row.conversations > 1:
            sentences.append(f"- {count(row.conversations_costing_more, 'conversation')} would have cost more.")
    else:
        sentences.append("- The effect on the bill is unknown, for want of recorded usage or a price.")
    if row.cut:
        tokens = f", or {percent(saved.value)} of all input tokens" if (saved := row.input_tokens_saved) else ""
        sentences.append(f"- {percent(row.cut.value)} of tool output would have been cut{tokens}.")
    missed = f"{row.missed_requests:,} of {count(row.requests, 'request')}"
    sentences.append(f"- In {missed}, the agent used something that would have been hidden.")
    sentences.append(f"- {count(row.prefix_breaks, 'prefix break')} and {count(row.errors, 'error')}.")
    best = max((other for other in report.rows if other.client == ALL), key=_share_saved)
    if _share_saved(best) >= max(0, _share_saved(row)) + NOTABLE_SHARE:
        risk = f"{best.missed_requests:,} missed"
        sentences.append(f"- The largest saving is from {best.arm}: {percent(_share_saved(best))}, with {risk}.")
    if report.interrupted:
        sentences.append("- The replay was interrupted: this covers only the conversations that had finished.")
    return Group(_plain(sentences[0], "bold cyan"), *(_plain(sentence) for sentence in sentences[1:]))


def _share_saved(row: Row) -> float:
    return row.bill.share_saved.value if row.bill and row.bill.share_saved else 0


def _section(title: str, lines: list[str], style: str = "bold") -> Iterator[RenderableType]:
    if lines:
        yield Group(Text(title, style), *map(_plain, lines))


def _shortened(lines: list[str]) -> list[str]:
    return lines if len(lines) <= SHOWN else [*lines[:SHOWN], f"... and {len(lines) - SHOWN:,} more; see --json."]


def _table(first: str, *numbers: str) -> Table:
    columns = (Column(heading, justify="right", no_wrap=True) for heading in numbers)
    named = Column(_plain(first), overflow="fold")
    return Table(named, *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _plain(text: str, style: str = "") -> Text:
    """Never markup, and never a terminal escape."""
    return Text(one_line(text), style)


def _saving(row: Row) -> Text:
    if row.bill is None or row.bill.saved is None:
        return Text("unknown")
    return Text(f"{dollars(row.bill.saved)}, ").append_text(_with_range(row.bill.share_saved))


def _with_range(share: Interval | None, digits: int = 1) -> Text:
    bounds = _range(share, digits) if share else ""
    return Text.assemble(percent(_value(share), digits), (f"\n{bounds}" if bounds else "", "dim not bold"))


def _value(share: Interval | None) -> float | None:
    return share.value if share else None


def _range(share: Interval, digits: int) -> str:
    if share.low is None or share.high is None or share.low == share.high:
        return ""
    return f"{share.low * 100:.{digits}f}{' to ' if share.low < 0 else '-'}{share.high:.{digits}%}"


def _kept(share: float | None) -> str:
    """Only a share with nothing lost reads as 100%."""
    return "100%" if share == 1 else percent(share and min(share, 0.9999), 2)

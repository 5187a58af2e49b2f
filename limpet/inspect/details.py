"""One conversation or one result, in the terminal."""

from limpet.inspect.figures import Report, print_totals, whole
from limpet.inspect.screen import Screen, moment
from proxy.base.terminal import one_line
from proxy.insight.wording import compact, count

_CALL_CHARS = 600


def _heading(screen: Screen, title: str, *about: object) -> None:
    screen.say(one_line(title), "bold")
    screen.say(one_line(" | ".join(map(str, filter(None, about)))), "dim")


def print_conversation(screen: Screen, one: Report, *, with_requests: bool) -> None:
    about = (one["project"], one["client"], *one["models"], count(one["requests"], "request"), moment(one["started"]))
    _heading(screen, one["title"] or "A conversation", one["id"], *about, one["is_paused"] and "paused")
    print_totals(screen, one)
    signed = one["signed"]
    screen.say(
        f"\nSigned blocks: {signed['received']:,} received, {signed['forwarded']:,} forwarded, "
        f"{signed['flagged_by_provider']:,} dropped or flagged by the provider."
    )
    missed = (request for request in one["timeline"] if request["miss"])
    rows = [
        (request["number"], compact(request["miss"]["tokens"]), request["miss"]["explanation"]) for request in missed
    ]
    screen.table("Cache misses", [">request", ">tokens", "*cause"], rows)
    screen.table(
        "Results that Limpet changed (`limpet show ID` prints one)",
        [">request", "id", "*call", "*what happened", ">lines", ">recalled"],
        map(_result_row, one["results"]),
    )
    screen.table("Results sent whole", ["", ">"], one["kept_whole"].items())
    if with_requests:
        counts = ("input", "without_limpet", "cache_read", "cache_write", "output")
        screen.table(
            "Requests",
            [">#", ">status", "history", ">sent", ">without Limpet", ">read", ">written", ">output"],
            [
                (r["number"], r["status"] or "none", r["prefix"], *(whole(r[n]) for n in counts))
                for r in one["timeline"]
            ],
        )


def _result_row(one: Report) -> tuple[object, ...]:
    what = "(shadow) " * one["is_shadow"] + ", ".join(reason["name"].lower() for reason in one["reasons"])
    return one["request"], one["id"], one["label"], what, one["omitted_lines"] or "", one["recalled"] or ""


def _lines(screen: Screen, text: str, gutter: str, style: str = "") -> None:
    """Every line has a gutter, so output cannot pass itself off as one of Limpet's headings."""
    if trimmed := text.removeprefix("\n").removesuffix("\n"):
        screen.say("\n".join(f"{gutter} {line}" for line in trimmed.split("\n")), style)


def _piece(screen: Screen, piece: Report) -> None:
    if piece["reason"] is None:
        _lines(screen, piece["original"], " ")
    elif not piece["is_omitted"]:
        screen.say(f"@@ {piece['explanation'].lower()}", "bold magenta")
        _lines(screen, piece["sent"], "+", "magenta")
    else:
        fate = "would be omitted" if piece["is_shadow"] else "omitted"
        score = "" if piece["score"] is None else f", score {piece['score']:.2g}"
        why = piece["explanation"].lower() + score + ", recalled later" * piece["was_recalled"]
        screen.say(f"@@ lines {piece['first']}-{piece['last']} {fate}: {why}", "bold cyan")
        _lines(screen, piece["original"] or "(not archived)", "-", "cyan")


def print_result(screen: Screen, one: Report) -> None:
    conversation = one["conversation"] and f"conversation {one['conversation']['id']}"
    judge = one["judge"] and f"judge {one['judge']}"
    _heading(screen, one["label"] or "A tool result", one["id"], conversation, moment(one["at"]), one["policy"], judge)
    if call := one["call"]:
        _lines(screen, call[:_CALL_CHARS] + "…" * (len(call) > _CALL_CHARS), "$", "dim")
    if not one["is_archived"]:
        screen.say("The original is not in the archive, so only what Limpet changed can be shown.", "yellow")
    screen.say()
    for piece in one["pieces"]:
        _piece(screen, piece)
    advice = [(protection["setting"], protection["effect"]) for protection in one["protections"]]
    screen.table("To keep new results like it", ["*", "*"], advice)

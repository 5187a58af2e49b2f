"""The corpus format: one JSON object that holds a conversation in wire format and lists its requests."""

from collections.abc import Iterable, Iterator

from bench.transcripts.recording import (
    Json,
    RecordedRequest,
    Recording,
    Report,
    as_object,
    as_objects,
    as_text,
    read_usage,
    seconds,
)


def recognises(record: Json) -> bool:
    return "requests" in record and ("messages" in record or "input" in record)


def read(records: Iterable[Json], name: str, report: Report) -> Iterator[Recording]:
    for record in filter(recognises, records):
        key = "messages" if "messages" in record else "input"
        dialect = as_text(record.get("dialect")) or ("messages" if key == "messages" else "responses")
        items = as_objects(record[key])
        if dialect not in ("messages", "responses", "chat"):
            report(f"the dialect {dialect!r} is not messages, responses or chat")
        elif items != record[key]:
            report(f"`{key}` is not a list of objects")
        else:
            identity = as_text(record.get("id")) or name
            yield Recording(
                id=identity,
                client=as_text(record.get("client")) or "other",
                dialect=dialect,
                model=as_text(record.get("model")),
                project=as_text(as_object(record.get("source")).get("repo")),
                items=items,
                requests=_requests(as_objects(record["requests"]), len(items), dialect, report),
                system=as_text(record.get("system") or record.get("instructions")),
                session=identity,
            )


def _requests(entries: list[Json], item_count: int, dialect: str, report: Report) -> list[RecordedRequest]:
    requests: list[RecordedRequest] = []
    for entry in entries:
        upto = entry.get("upto")
        if type(upto) is int and (requests[-1].upto if requests else 1) <= upto <= item_count:
            requests.append(RecordedRequest(upto, seconds(entry.get("at")), read_usage(entry.get("usage"), dialect)))
    if len(requests) < len(entries):
        lost = len(entries) - len(requests)
        report(f"left out {lost} of its requests: `upto` must be an integer, in order, and within the conversation")
    return requests

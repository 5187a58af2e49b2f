"""One recorded request, with its bodies taken apart."""

from collections import defaultdict, deque
from dataclasses import dataclass
from pathlib import Path

from bench.audit import bodies
from bench.audit.directory import Listed, ReplyRecord, RequestRecord, Unreadable, read, read_bytes
from bench.audit.wire import Block, blocks_of, history_field


@dataclass(frozen=True, slots=True)
class Body:
    raw: bytes
    json: bodies.Json
    blocks: list[Block]

    @property
    def signed(self) -> list[Block]:
        return [block for block in self.blocks if block.seal]


@dataclass(frozen=True, slots=True)
class Request:
    record: RequestRecord
    received: Body
    forwarded: Body
    listing: dict[bodies.Path, Listed]
    """What the record says of each received result, by the result's path."""
    reply: ReplyRecord | None

    @property
    def dialect(self) -> str:
        return self.record.row.dialect

    @property
    def is_count(self) -> bool:
        return self.record.row.kind == "count"

    @property
    def answer(self) -> list[Block]:
        return blocks_of(self.dialect, {history_field(self.dialect): self.reply.output}) if self.reply else []


def _body(path: Path, dialect: str, same: Body | None = None) -> Body:
    raw = read_bytes(path)
    if same and same.raw == raw:
        return same
    try:
        parsed = bodies.parse(raw)
        return Body(raw, parsed, blocks_of(dialect, parsed))
    except (ValueError, RecursionError) as error:
        raise Unreadable(path, f"is not a JSON body: {error}") from None


def load_request(folder: Path) -> Request:
    record = read(folder / "request.json", RequestRecord)
    reply = read(folder / "reply.json", ReplyRecord) if (folder / "reply.json").exists() else None
    if record.number != int(folder.name):
        raise Unreadable(folder / "request.json", f"belongs to request {record.number}")
    if reply and reply.row.id != record.row.id:
        raise Unreadable(folder / "reply.json", "belongs to another request")
    received = _body(folder / "received.json", record.row.dialect)
    entries: dict[tuple[int, str | None], deque[Listed]] = defaultdict(deque)
    for entry in record.results:
        entries[entry.item, entry.call_id].append(entry)
    listing = {
        block.path: queue.popleft() for block in received.blocks if (queue := entries[block.item, block.call_id])
    }
    return Request(record, received, _body(folder / "forwarded.json", record.row.dialect, received), listing, reply)

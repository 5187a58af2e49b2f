"""Works out a file's next text: Limpet's earlier values taken out, and the wanted ones put in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from limpet.install.documents import JSON, TOML, Syntax
from limpet.install.files import check_writable, read_text
from limpet.install.record import EditedFile, Entry, Value
from proxy.errors import LimpetError


@dataclass(frozen=True, slots=True)
class Revision:
    path: Path
    old: str | None
    new: str | None
    """None for no file."""
    edited: EditedFile | None
    """What to remember; None once nothing of Limpet's is left."""
    differences: list[tuple[str, object, object]]
    """Each dotted key that changes, with its old and new value."""


def _undone(syntax: Syntax, text: str | None, edited: EditedFile | None) -> str | None:
    """A value that the user has changed since is theirs, and stays."""
    if edited is None or text is None:
        return text
    if text == edited.written:
        return edited.original
    for entry in reversed(edited.entries):
        keys = entry.value.keys
        if syntax.get(text, keys) == entry.value.ours:
            text = syntax.put(text, keys, entry.before)
        for depth in range(1, entry.tables_made + 1):
            if syntax.get(text, keys[:-depth]) == {}:
                text = syntax.put(text, keys[:-depth], None)
    return None if edited.original is None and text.strip() in ("", "{}") else text


def _applied(syntax: Syntax, original: str | None, values: Sequence[Value]) -> EditedFile:
    text, entries = original or "", []
    for value in values:
        tables_made = sum(syntax.get(text, value.keys[:depth]) is None for depth in range(1, len(value.keys)))
        entries.append(Entry(value=value, before=syntax.get(text, value.keys), tables_made=tables_made))
        text = syntax.put(text, value.keys, value.ours)
    return EditedFile(original=original, written=text, entries=entries)


def revise(path: Path, edited: EditedFile | None, wanted: Sequence[Value], keeps: Callable[[Value], bool]) -> Revision:
    """Of the values that are in force from before, those stay that `keeps` accepts."""
    syntax, old = JSON if path.suffix == ".json" else TOML, read_text(path)
    earlier = [entry.value for entry in edited.entries] if edited else []
    try:
        kept = [value for value in earlier if keeps(value) and syntax.get(old or "", value.keys) == value.ours]
        values = list({value.keys: value for value in (*kept, *wanted)}.values())
        new = _undone(syntax, old, edited)
        if edited := _applied(syntax, new, values) if values else None:
            new = edited.written
        touched = dict.fromkeys(value.keys for value in (*earlier, *values))
        pairs = [(".".join(keys), syntax.get(old or "", keys), syntax.get(new or "", keys)) for keys in touched]
    except (ValueError, RecursionError) as error:
        raise LimpetError(f"cannot edit {path} as {syntax.name}: {error}. Mend it, and try again.") from None
    differences = [pair for pair in pairs if pair[1] != pair[2]]
    if edited and not differences:  # Putting the same values in again could only move them about.
        new = edited.written = old or ""
    if new != old:
        check_writable(path)
    return Revision(path, old, new, edited, differences)

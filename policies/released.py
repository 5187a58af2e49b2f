"""Keeps the import paths of earlier releases working after code has moved.

It lives in the lowest package because every other package imports that one, so the finder is always in place.

Internal.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from types import CodeType, ModuleType
from typing import Any

MOVED = {
    "bench.clients": "bench.agents.clients",
    "bench.continuity": "bench.evaluation.continuity",
    "bench.gate": "bench.ab.gate",
    "bench.handoff": "bench.evaluation.handoff",
    "bench.horizon": "bench.evaluation.horizon",
    "bench.memory": "bench.load.memory",
    "bench.plots": "bench.report.plots",
    "bench.sdk_clients": "bench.runs.sdk_clients",
    "bench.soak": "bench.load.soak",
    "bench.speed": "bench.load.speed",
    "bench.stats": "bench.report.stats",
    "bench.tokens": "bench.runs.tokens",
    "bench.training": "bench.replay.training",
    "bench.workloads": "bench.agents.workloads",
    "limpet.commands.claude": "limpet.released.claude_command",
    "limpet.commands.codex": "limpet.released.codex_command",
    "proxy.background": "proxy.base.background",
    "proxy.caches": "proxy.base.caches",
    "proxy.clearing": "proxy.epochs.clearing",
    "proxy.companions": "proxy.observers.companions",
    "proxy.contexts": "limpet.released.stages",
    "proxy.credentials": "proxy.reading.credentials",
    "proxy.decider": "limpet.released.stages",
    "proxy.epoch": "limpet.released.stages",
    "proxy.hints": "proxy.reading.hints",
    "proxy.history": "proxy.reading.history",
    "proxy.insight.rates": "proxy.costs.rates",
    "proxy.jsonspans": "proxy.base.jsonspans",
    "proxy.judging": "proxy.deciding.judging",
    "proxy.lineage": "proxy.reading.lineage",
    "proxy.logs": "proxy.base.logs",
    "proxy.memos": "proxy.reading.memos",
    "proxy.metrics": "proxy.observers.metrics",
    "proxy.prices": "proxy.costs.prices",
    "proxy.private": "proxy.base.private",
    "proxy.process": "proxy.base.process",
    "proxy.reader": "proxy.reading.reader",
    "proxy.records": "proxy.observers.records",
    "proxy.regime": "proxy.epochs.regime",
    "proxy.second_try": "limpet.released.stages",
    "proxy.splice": "proxy.deciding.splice",
    "proxy.tally": "limpet.released.stages",
    "proxy.terminal": "proxy.base.terminal",
    "proxy.usage": "proxy.costs.usage",
}
"""Where each released module now lives. A package takes its submodules along.

A module whose signatures all changed leads to their wrappers in `limpet.released`.
"""

MOVED_NAMES: dict[str, dict[str, str]] = {
    "judge.local.guards": dict.fromkeys(("MAX_LISTED_FILES", "landmarks"), "limpet.released.cutting"),
    "policies.cuts": {"best_stretches": "limpet.released.cutting"},
    "proxy.epochs.regime": {"EVERYWHERE": "proxy.epochs.marks", "provider_clears": "proxy.epochs.strategies"},
    "proxy.reading.lineage": dict.fromkeys(("check_prefix", "new_links"), "proxy.recording.prefix"),
    "proxy.transports.http": {"wrap_up": "limpet.released.stages"},
    "bench.ab.arms": {"Driver": "bench.ab.arm", "Transport": "bench.ab.arm"},
    "bench.replay.bill": {
        **dict.fromkeys(("RECALL_OUTPUT_TOKENS", "MIN_SAMPLE_CHARS", "PLAUSIBLE_CHARS_PER_TOKEN"), "proxy.costs.bill"),
        "LIFETIME_SECONDS": "proxy.costs.lifetimes",
    },
    "bench.ab.rig": {"LEAST_COMPACTION_TRIGGER": "bench.ab.arms.compaction"},
    "limpet.commands.bench.replay": {"MOST_JOBS": "limpet.replay_cli"},
}
"""By a module's present path: the released names that have left it, and the module that now holds each.

A name whose signature changed is held by a wrapper in `limpet.released`.
"""


def _present_path(path: str) -> str | None:
    package, _, module = path.rpartition(".")
    if path in MOVED or not package:
        return MOVED.get(path)
    return (moved := _present_path(package)) and f"{moved}.{module}"


class _SameModule(SourceFileLoader):
    """Loads an old path as the very module that lives at the new one, so that classes and patches are shared."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self.name)

    def get_code(self, fullname: str) -> CodeType | None:
        return super().get_code(self.name)  # For `python -m` with the old path.


class _WithMovedNames(SourceFileLoader):
    """Gives a module the names that have left it. They are imported on first use, so they add no import cycle."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)

        def find(name: str) -> Any:
            if home := MOVED_NAMES[self.name].get(name):
                return getattr(importlib.import_module(home), name)
            raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = find


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (present := _present_path(name)) and (found := find_spec(present)) and found.origin:
            return ModuleSpec(name, _SameModule(present, found.origin), origin=found.origin)
        if name in MOVED_NAMES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _WithMovedNames(name, spec.origin)
            return spec
        return None


sys.meta_path.insert(0, _Finder())

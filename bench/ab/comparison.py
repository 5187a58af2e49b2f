"""The arms of one provider and cache state, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from bench.ab.arms import BASELINE, EPOCH, NATIVE, arm_of
from bench.ab.plan import Plan
from bench.ab.result import TrialResult
from bench.ab.summary import Paired, Summary, compare, grouped, summarize


@dataclass(frozen=True)
class Comparison:
    provider: str
    cache: str
    model: str
    trials: dict[str, list[TrialResult]]
    """By arm."""

    @property
    def name(self) -> str:
        return f"{self.model}, {self.cache} cache"

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        return {arm: summarize(trials) for arm, trials in self.trials.items()}

    @cached_property
    def paired(self) -> dict[str, Paired]:
        """Each other arm against the baseline."""
        baseline = self.trials.get(BASELINE)
        return {arm: compare(trials, baseline) for arm, trials in self.trials.items() if baseline and arm != BASELINE}

    @cached_property
    def workloads(self) -> "dict[str, Comparison]":
        every = grouped((trial for trials in self.trials.values() for trial in trials), lambda trial: trial.workload)
        return {
            name: Comparison(self.provider, self.cache, self.model, grouped(trials, lambda trial: trial.arm))
            for name, trials in every.items()
        }

    def epoch_against_native(self) -> Iterator[tuple[str, str, Paired]]:
        """By workload and arm, wherever the provider cleared anything for `native`."""
        for workload, one in self.workloads.items():
            if NATIVE in one.trials and one.summaries[NATIVE].means["requests_cleared"]:
                for arm in (arm for arm in one.trials if arm_of(arm).name == EPOCH):
                    yield workload, arm, compare(one.trials[arm], one.trials[NATIVE])

    def as_json(self) -> dict[str, Any]:
        return {
            "provider": self.provider,
            "cache": self.cache,
            "model": self.model,
            "arms": _as_dicts(self.summaries),
            "against_baseline": _as_dicts(self.paired),
            "workloads": {name: _as_dicts(one.summaries) for name, one in self.workloads.items()},
            "epoch_against_native": [
                {"workload": workload, "arm": arm, **asdict(paired)}
                for workload, arm, paired in self.epoch_against_native()
            ],
        }


def comparisons(plan: Plan, results: Sequence[TrialResult]) -> list[Comparison]:
    found = []
    for (provider, cache), trials in grouped(results, lambda trial: (trial.provider, trial.cache)).items():
        by_arm = grouped(trials, lambda trial: trial.arm)
        in_order = {arm: by_arm[arm] for arm in plan.arms.get(provider, ()) if arm in by_arm}
        found.append(Comparison(provider, cache, plan.models[provider], in_order))
    return found


def _as_dicts(by_arm: dict[str, Any]) -> dict[str, Any]:
    return {arm: asdict(figures) for arm, figures in by_arm.items()}

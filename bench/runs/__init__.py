"""What every evaluation shares: a run directory with its manifest, a cost budget, and options for both."""

from bench.runs.budget import Budget, BudgetStop, Reservation
from bench.runs.directory import Run, open_run, start_run
from bench.runs.manifest import Evidence, Manifest, freeze

__all__ = ["Budget", "BudgetStop", "Evidence", "Manifest", "Reservation", "Run", "freeze", "open_run", "start_run"]

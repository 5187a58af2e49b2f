"""The host as a process of its own, so that it can really be killed and started again."""

import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel

from bench.evaluation.continuity.host import STATE_FILE, Host
from bench.evaluation.continuity.script import Script
from bench.evaluation.continuity.state import KillPoint, State, Totals
from bench.evaluation.model import connect
from bench.runs import Budget
from bench.runs.directory import read_record
from bench.runs.live import LiveEndpoint
from proxy.errors import CheckFailed, LimpetError

KILLS: tuple[tuple[KillPoint, int], ...] = (("before", 4), ("after", 8))
"""On which side of storing which rollover."""
_WAITING = "waiting to be killed"


class Job(BaseModel):
    """It travels on standard input, so the key is in no file or command line."""

    folder: Path
    script: Script
    model: str
    origin: str
    key: str
    budget: tuple[Path, float] | None
    prices: dict[str, dict[str, float | None]] | None
    stop_at: tuple[KillPoint, int] | None = None


class Kill(BaseModel):
    point: KillPoint
    rollover: int
    pid: int
    exit_status: int
    stored_rollovers: int
    totals: Totals
    """Both as the dead process left them on disk."""


def run_with_kills(job: Job) -> tuple[State, list[Kill]]:
    kills = []
    for stop_at in (*KILLS, None):
        pid, status, said = _run(job.model_copy(update={"stop_at": stop_at}))
        if status and said != _WAITING:
            raise CheckFailed(said or f"the host process ended with status {status}.")
        state = read_record(job.folder / STATE_FILE, State)
        if stop_at is None or said != _WAITING:  # An agent that never reaches the rollover finishes unkilled.
            break
        point, rollover = stop_at
        stored = len(state.rollovers)
        kills.append(
            Kill(
                point=point,
                rollover=rollover,
                pid=pid,
                exit_status=status,
                stored_rollovers=stored,
                totals=state.totals,
            )
        )
    return state, kills


def _run(job: Job) -> tuple[int, int, str]:
    """The process's id, its exit status, and the one line that it printed."""
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        try:
            print(job.model_dump_json(), file=process.stdin, flush=True)
            said = process.stdout.readline().strip()
            if said != _WAITING:
                process.wait()
        finally:
            process.send_signal(signal.SIGKILL)
    return process.pid, process.returncode, said


def _work(job: Job) -> None:
    def at_rollover(point: KillPoint, number: int) -> None:
        if (point, number) == job.stop_at:
            print(_WAITING, flush=True)
            sys.stdin.read()  # It returns only if the parent has died.
            sys.exit(1)

    budget = Budget(*job.budget, job.prices) if job.budget else None
    with closing(connect(job.model, LiveEndpoint(job.origin, job.key), budget)) as model:
        Host(job.script, model, job.folder, at_rollover=at_rollover).run()


if __name__ == "__main__":
    try:
        _work(Job.model_validate_json(sys.stdin.readline()))
    except LimpetError as error:
        print(" ".join(str(error).split()))
        sys.exit(error.exit_status)

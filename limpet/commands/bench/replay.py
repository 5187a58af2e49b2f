"""`limpet bench replay`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from limpet.options import AsJson, Config
from limpet.terminal import print_json
from proxy.errors import CheckFailed, LimpetError
from proxy.settings import JudgeName, Level, Policy

if TYPE_CHECKING:
    from bench.replay.arms import Arm
    from bench.replay.report import Report

    PolicyChoice = str
    LevelChoice = str
else:  # Typer takes a list of choices only as an enumeration.
    PolicyChoice = StrEnum("PolicyChoice", {name: name for name in (*get_args(Policy), "head-tail")})
    LevelChoice = StrEnum("LevelChoice", get_args(Level))
MOST_JOBS = 4
COMPARE = "What to compare (repeat an option for several values)"


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="PATH",
            help="Claude Code transcripts, Codex rollouts, run directories, corpus files, or folders of them. "
            "Default: the history of Claude Code and Codex on this machine.",
        ),
    ] = None,
    policy: Annotated[
        list[PolicyChoice] | None,
        typer.Option(
            metavar="NAME",
            help="dedupe, sticky and epoch are the default. Also shadow, off and head-tail.",
            rich_help_panel=COMPARE,
        ),
    ] = None,
    level: Annotated[
        list[LevelChoice] | None,
        typer.Option(
            metavar="NAME", help="careful, balanced or aggressive, for sticky and epoch.", rich_help_panel=COMPARE
        ),
    ] = None,
    epoch_keep_results: Annotated[
        list[int] | None,
        typer.Option(metavar="N", min=1, help="The newest results that epoch keeps.", rich_help_panel=COMPARE),
    ] = None,
    epoch_clear_tokens: Annotated[
        list[int] | None,
        typer.Option(
            metavar="N", min=0, help="The size at which epoch also moves; 0 for never.", rich_help_panel=COMPARE
        ),
    ] = None,
    judge: Annotated[
        JudgeName | None,
        typer.Option(
            metavar="NAME",
            help="local or none; or jev, anthropic or openai, which get your conversations and run only if named here.",
        ),
    ] = None,
    gate_tokens: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The context size at which judging starts.")
    ] = None,
    config: Config = None,
    latest: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Read only this many files, the newest.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes. Default: one for each core, up to 4.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write cut against missed to this SVG file.", dir_okay=False)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """See what Limpet would have saved, and missed, on recorded conversations."""
    from rich.console import Console

    from bench.replay.arms import main_arm, plan_arms
    from bench.replay.charts import svg_plot
    from bench.replay.summary import summary
    from bench.transcripts.folders import client_folders, find_files, newest
    from proxy.config import load_settings

    settings = load_settings(config, judge=judge, gate_tokens=gate_tokens)
    if judge is None and settings.judge not in ("local", "none"):
        Console(stderr=True).print(f"Using the local judge. Add --judge {settings.judge} to send these to yours.")
        settings = settings.model_copy(update={"judge": "local"})
    if plot and not plot.parent.is_dir():
        raise LimpetError(f"cannot write {plot}: its folder does not exist.")
    arms = plan_arms(settings, policy or (), level or (), epoch_keep_results or (), epoch_clear_tokens or ())
    files = newest(find_files(paths or client_folders()), latest)
    jobs = jobs or max(1, min(os.cpu_count() or 1, MOST_JOBS, len(files)))
    report = _replay(files, arms, main_arm(arms, settings).name, jobs)
    if as_json:
        print_json(report.as_json())
    else:
        Console(highlight=False).print(summary(report))
    if plot:
        try:
            plot.write_text(svg_plot(report), encoding="utf-8")
        except OSError as error:
            raise LimpetError(f"cannot write {plot}: {error.strerror}") from error
    if report.interrupted:
        raise typer.Exit(130)
    if report.problems:
        raise CheckFailed("the replay met a prefix break or an error; the report lists them under problems.")


def _replay(files: list[Path], arms: "list[Arm]", main: str, jobs: int) -> "Report":
    from rich.console import Console
    from rich.progress import Progress

    from bench.replay.report import build_report
    from bench.replay.run import replay
    from bench.replay.summary import nothing_to_replay
    from bench.transcripts import Note, read_recordings

    notes: list[Note] = []
    outcomes, interrupted = [], False
    console, sizes = Console(stderr=True), {file: file.stat().st_size for file in files}
    console.print(f"Replaying {len(files):,} file{'s' * (len(files) != 1)}. Ctrl-C reports on what is done so far.")
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Replaying", total=sum(sizes.values()))
        recordings = read_recordings(files, notes.append, lambda file: progress.advance(task, sizes[file]))
        try:
            for outcome in replay(recordings, arms, jobs=jobs):
                outcomes.append(outcome)
                progress.update(task, description=f"{len(outcomes) // len(arms):,} conversations")
        except KeyboardInterrupt:
            outcomes, interrupted = outcomes[: len(outcomes) - len(outcomes) % len(arms)], True
    if not outcomes:
        raise typer.Exit(130) if interrupted else LimpetError(nothing_to_replay(notes))
    return build_report(outcomes, main, notes, interrupted=interrupted)

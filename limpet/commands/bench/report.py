"""`limpet bench report`."""

from pathlib import Path
from typing import Annotated

import typer

from limpet.options import AsJson


def command(
    run_dir: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="A benchmark's --out, or a proxy's --record.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the files here, not in RUN_DIR.")] = None,
    update: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Put the headline in this Markdown file's <!-- bench:KIND --> block."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a run's report as JSON, Markdown and one self-contained HTML page."""
    from bench.report import build_report, print_report, update_block, write_report
    from bench.report.recording import report_of_recording
    from bench.runs import open_run
    from bench.transcripts.run_directory import is_run

    report = report_of_recording(run_dir) if is_run(run_dir) else build_report(open_run(run_dir))
    write_report(report, out or run_dir)
    print_report(report, out or run_dir, as_json=as_json)  # An unsound run stops here, so it is never published.
    for path in update or ():
        update_block(path, report)

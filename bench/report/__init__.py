"""One report of a run, as JSON, Markdown, a self-contained page and terminal text."""

from bench.report.document import Cell, Chart, Report, Section, Table
from bench.report.figures import dollars, interval, number, percent
from bench.report.formats import print_blocks
from bench.report.publish import build_report, print_report, update_block, write_report

__all__ = [
    "Cell",
    "Chart",
    "Report",
    "Section",
    "Table",
    "build_report",
    "dollars",
    "interval",
    "number",
    "percent",
    "print_blocks",
    "print_report",
    "update_block",
    "write_report",
]

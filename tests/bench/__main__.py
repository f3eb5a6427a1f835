"""Runs the benchmarks named on the command line, or all, and prints Markdown tables.

A run of all of them also writes the tables and the chart into docs/performance.md."""

import importlib
import pkgutil
import re
import sys
import tempfile
from pathlib import Path

from tests.bench.chart import chart
from tests.bench.table import HEADING, RELEASE_HEADING, Printer, heading_of, row
from tests.support.swarm import ROOT

# These try dozens of cases at two sizes. All are printed, and those nearest to their goals are published.
SWEEPS, WORST_SHOWN = ("growth", "scale", "toolsets"), 4


def measure_one(name, printer):
    measure = getattr(importlib.import_module(f"tests.bench.{name}"), "measure", lambda scratch: [])
    with tempfile.TemporaryDirectory(prefix="bench") as scratch:
        for figure in measure(Path(scratch)):
            printer.show(figure)
            yield figure


def worst_of(figures):
    ranked = sorted(figures, key=lambda figure: figure.score / figure.at_most, reverse=True)
    return [figure for place, figure in enumerate(ranked) if place < WORST_SHOWN or not figure.met]


def measure_all(names):
    printer = Printer()
    for name in names:
        figures = measure_one(name, printer)
        yield from worst_of(figures) if name in SWEEPS else figures


def publish(figures):
    page = ROOT / "docs/performance.md"
    text = page.read_text()
    for heading in (HEADING, RELEASE_HEADING):
        table = "\n".join([heading, *(row(figure) for figure in figures if heading_of(figure) == heading)])
        before, after = text.split(heading)
        text = before + table + re.sub(r"\A(\n\|.*)*", "", after)
    page.write_text(text)
    page.with_suffix(".svg").write_text(chart(figures))


def main(wanted):
    names = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])} - {"__main__"}
    figures = list(measure_all(wanted or sorted(names, key=lambda name: (name != "invocations", name))))
    if not wanted:
        publish(figures)


main(sys.argv[1:])

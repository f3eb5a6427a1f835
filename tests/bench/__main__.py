"""Runs the benchmarks named on the command line, or all, and prints one Markdown table.

A run of all of them also writes the table and its chart into docs/performance.md."""

import importlib
import pkgutil
import re
import sys
import tempfile
from pathlib import Path

from tests.bench.chart import chart
from tests.support.swarm import ROOT

HEADING = "| what | ours | baseline | ratio | goal |\n|---|---|---|---|---|"
# These try dozens of cases at two sizes. All are printed, and those nearest to their goals are published.
SWEEPS, WORST_SHOWN = ("growth", "scale", "toolsets"), 4


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def row(figure):
    compared = figure.baseline is not None
    unit = "×" if compared else f" {figure.unit}"
    bounds = (("≤", figure.at_most), ("≥", figure.at_least))
    goal = ", ".join(f"{sign} {number(bound)}{unit}" for sign, bound in bounds if bound is not None)
    cells = [
        figure.what,
        f"{number(figure.ours)} {figure.unit}",
        f"{number(figure.baseline)} {figure.unit}, {figure.baseline_name}" if compared else "",
        f"{number(figure.score)}×" if compared else "",
        goal + ("" if figure.met else " **missed**"),
    ]
    return f"| {' | '.join(cells)} |"


def measure_one(name):
    measure = getattr(importlib.import_module(f"tests.bench.{name}"), "measure", lambda scratch: [])
    with tempfile.TemporaryDirectory(prefix="bench") as scratch:
        for figure in measure(Path(scratch)):
            print(row(figure), flush=True)
            yield figure


def worst_of(figures):
    ranked = sorted(figures, key=lambda figure: figure.score / figure.at_most, reverse=True)
    return [figure for place, figure in enumerate(ranked) if place < WORST_SHOWN or not figure.met]


def measure_all(names):
    for name in names:
        yield from worst_of(measure_one(name)) if name in SWEEPS else measure_one(name)


def publish(figures):
    page = ROOT / "docs/performance.md"
    table = "\n".join([HEADING, *map(row, figures)]) + "\n"
    page.write_text(re.sub(r"(?m)^\| what \| ours .*\n(\|.*\n)*", lambda _: table, page.read_text()))
    page.with_suffix(".svg").write_text(chart(figures))


def main(wanted):
    names = {module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])} - {"__main__"}
    print(HEADING, flush=True)
    figures = list(measure_all(wanted or sorted(names, key=lambda name: (name != "invocations", name))))
    if not wanted:
        publish(figures)


main(sys.argv[1:])

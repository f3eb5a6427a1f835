"""Runs the benchmarks named on the command line, or all, and prints one Markdown table."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path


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


def main(wanted):
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    print("| what | ours | baseline | ratio | goal |\n|---|---|---|---|---|", flush=True)
    for name in wanted or [name for name in names if name != "__main__"]:
        measure = getattr(importlib.import_module(f"tests.bench.{name}"), "measure", None)
        if measure:
            with tempfile.TemporaryDirectory(prefix="bench") as scratch:
                for figure in measure(Path(scratch)):
                    print(row(figure), flush=True)


main(sys.argv[1:])

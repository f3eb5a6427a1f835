"""Figures as rows of Markdown. Those that were also measured for the release have a table of their own."""

HEADING = "| what | ours | baseline | ratio | goal |\n|---|---|---|---|---|"
RELEASE_HEADING = "| what | ours | the last release | goal |\n|---|---|---|---|"


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def amount(value, unit):
    return f"{number(value)} {unit}".strip()


def goal(figure):
    unit = f" {figure.unit}".rstrip() if figure.baseline is None else "×"
    bounds = (("≤", figure.at_most), ("≥", figure.at_least))
    text = ", ".join(f"{sign} {number(bound)}{unit}" for sign, bound in bounds if bound is not None)
    return text + ("" if figure.met else " **missed**")


def in_one_cell(figure):
    ours = amount(figure.ours, figure.unit)
    if figure.baseline is None:
        return ours
    return f"{number(figure.score)}× ({ours} against {amount(figure.baseline, figure.unit)})"


def heading_of(figure):
    return RELEASE_HEADING if figure.released else HEADING


def row(figure):
    if figure.released:
        cells = [in_one_cell(figure), in_one_cell(figure.released)]
    elif figure.baseline is None:
        cells = [amount(figure.ours, figure.unit), "", ""]
    else:
        baseline = ", ".join(filter(None, [amount(figure.baseline, figure.unit), figure.baseline_name]))
        cells = [amount(figure.ours, figure.unit), baseline, f"{number(figure.score)}×"]
    return f"| {' | '.join([figure.what, *cells, goal(figure)])} |"


class Printer:
    """Starts a new table whenever the kind of row changes."""

    def __init__(self):
        self.heading = None

    def show(self, figure):
        if self.heading != heading_of(figure):
            self.heading = heading_of(figure)
            print(f"\n{self.heading}")
        print(row(figure), flush=True)

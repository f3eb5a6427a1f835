"""Each module here that has a `measure(scratch)` is one benchmark; it yields Figures."""

from dataclasses import dataclass


@dataclass
class Figure:
    what: str
    ours: float
    unit: str
    baseline: float | None = None  # measured in the same run, in the same unit
    baseline_name: str = ""
    at_most: float | None = None  # goals: for ours / baseline, or for `ours` if there is no baseline
    at_least: float | None = None
    released: "Figure | None" = None  # the same figure for the last release

    @property
    def score(self):
        return self.ours if self.baseline is None else self.ours / self.baseline

    @property
    def has_goal(self):
        return self.at_most is not None or self.at_least is not None

    @property
    def met(self):
        too_high = self.at_most is not None and self.score > self.at_most
        too_low = self.at_least is not None and self.score < self.at_least
        return not (too_high or too_low)

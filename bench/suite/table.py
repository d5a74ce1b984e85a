"""What a group of benchmarks is given, what it yields, and how figures are written."""

import math
import statistics
from dataclasses import dataclass
from typing import Iterable, Optional, Sequence

HEADING = "| Work | nettraced | Peer | Result | Target | Met |\n|---|---|---|---|---|---|"

# Student's t for 95%, by degrees of freedom. Between two entries the smaller one's is used.
T_95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 9: 2.26, 14: 2.14, 29: 2.05}


@dataclass(frozen=True)
class Settings:
    scale: float
    effort: float
    runtimes: Sequence[int]  # of the harm groups, and from .NET 8 on of the services

    def size(self, usual: float) -> int:
        return max(1, round(usual * self.scale))

    def runs(self, usual: int, least: int = 1) -> int:
        return max(least, round(usual * self.effort))


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str = ""
    result: str = ""
    target: str = ""
    met: Optional[bool] = None  # None with a target: the measurement cannot tell

    def __str__(self) -> str:
        met = {True: "yes", False: "no", None: "unclear" if self.target else ""}[self.met]
        return f"| {' | '.join([self.work, self.ours, self.peer, self.result, self.target, met])} |"


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    digits = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(digits, 0), 3)}f}"


def size_row(work: str, plain: float, packed: float, raw: float, raw_packed: float) -> Row:
    """Sizes are in MB."""
    return Row(
        f"Size of {work}",
        f"{number(plain)} MB; {number(packed)} MB with zstd",
        f"raw: {number(raw)} MB; {number(raw_packed)} MB with zstd",
        f"{plain / raw:.2f} times; {packed / raw:.2f}",
        "1.1 times; 0.2",
        plain <= 1.1 * raw and packed <= raw / 5,
    )


class Sample:
    """Repeated measurements of one thing. It reads as their median, least and greatest."""

    def __init__(self, values: Iterable[float], unit: str) -> None:
        self.values = sorted(values)
        self.unit = unit
        self.median = statistics.median(self.values)

    def __str__(self) -> str:
        spread = f" ({number(self.values[0])}-{number(self.values[-1])})"
        return f"{number(self.median)} {self.unit}{spread if len(self.values) > 1 else ''}"


def interval(values: Sequence[float]) -> tuple[float, float, float]:
    """The mean of two or more values, between the ends of its 95% interval."""
    t = T_95[max(freedom for freedom in T_95 if freedom < len(values))]
    mean, margin = statistics.mean(values), t * statistics.stdev(values) / math.sqrt(len(values))
    return mean - margin, mean, mean + margin


class Overhead:
    """The geometric mean of two or more ratios, as a percentage with its 95% interval."""

    def __init__(self, ratios: Sequence[float]) -> None:
        logs = [math.log(ratio) for ratio in ratios]
        self.low, self.mean, self.high = (100 * math.expm1(each) for each in interval(logs))
        self.count = len(logs)

    def under(self, percent: float) -> Optional[bool]:
        return None if self.low < percent <= self.high else self.high < percent

    def __str__(self) -> str:
        return f"{self.mean:+.1f}% ({self.low:+.1f} to {self.high:+.1f}, n={self.count})"

"""What evaluations and benchmarks yield."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Figure:
    """A row of `make eval`. One without a target is only shown."""

    name: str
    figure: float | str
    target: str | None = None
    met: bool | None = None

    def __post_init__(self) -> None:
        if (self.target is None) != (self.met is None):
            raise ValueError(f"{self.name}: give both `target` and `met`, or neither")

    @classmethod
    def at_least(cls, name: str, figure: float, target: float) -> Self:
        return cls(name, figure, f">= {target:g}", figure >= target)

    @classmethod
    def at_most(cls, name: str, figure: float, target: float) -> Self:
        return cls(name, figure, f"<= {target:g}", figure <= target)

    def cells(self) -> list[str]:
        return [self.name, _text(self.figure), _text(self.target), _outcome(self.met)]


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A row of `make bench`.

    With a peer, `target` is the least ratio. Without one, it bounds `ours`, in `unit`.
    """

    name: str
    ours: float
    unit: str
    higher_is_better: bool
    peer: float | None = None
    target: float | None = None

    @property
    def ratio(self) -> float | None:
        """Above 1 is in our favour."""
        if self.peer is None:
            return None
        return self.ours / self.peer if self.higher_is_better else self.peer / self.ours

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        if self.ratio is not None:
            return self.ratio >= self.target
        return self.ours >= self.target if self.higher_is_better else self.ours <= self.target

    def result(self) -> dict[str, object]:
        keys = ("name", "ours", "peer", "unit", "ratio", "target")
        return {key: getattr(self, key) for key in keys}

    def cells(self) -> list[str]:
        shown = (self.name, self.ours, self.peer, self.unit, self.ratio, self.target)
        return [*map(_text, shown), _outcome(self.met)]


def _text(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _outcome(met: bool | None) -> str:
    return "" if met is None else "met" if met else "MISSED"

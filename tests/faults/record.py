"""All that the checker knows of a run. Times are seconds since the epoch on this machine."""

from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

# Twice the default, so that a busy machine still gets setpoints through.
LIFETIME_S = 4.0
LOWEST, HIGHEST, MAX_STEP = 668.0, 698.0, 1.5


class Harm(Enum):
    """What a fault may cost. Anything else that happens during it is a violation."""

    SAMPLES = auto()
    """Samples are missing, behind a gap."""
    GAP = auto()
    """There is a gap, with no sample missing."""
    VERDICTS = auto()
    """Verdicts are missing or unknown, and a dead letter says that records or state were lost."""
    HEARING = auto()
    """The broker delays or loses messages on their way to a subscriber."""


@dataclass(frozen=True)
class Excuse:
    harm: Harm
    start: float
    end: float
    assets: tuple[str, ...] = ()
    """None means all."""


@dataclass(frozen=True)
class Verdict:
    id: str
    finding: str
    subject: str | None
    row: int
    """The number of the sample that decided. For `unknown`, the newest that the log then had."""
    reason: str = ""


@dataclass(frozen=True)
class Setpoint:
    id: str
    seq: int
    value: float
    expires: float
    subject: str | None = None
    arrived: float = 0
    retained: bool = False


@dataclass
class Lathe:
    played: NDArray[np.float64]
    """The load of every sample that is checked, by its number."""
    made: NDArray[np.float64]
    """When the lathe gave each."""
    rows: NDArray[np.int64]
    """The archive's samples in its order: their numbers, offsets and loads."""
    offsets: NDArray[np.int64]
    loads: NDArray[np.float64]
    gaps: list[int]
    """The offsets of the archive's gaps."""
    verdicts: list[Verdict]
    """As archived."""
    heard: list[Verdict]
    """As an MQTT client heard them, and the holds."""
    holds: list[Setpoint]
    may_hold: bool = True


@dataclass
class Loop:
    decided: list[Setpoint]
    """As archived, in order."""
    heard: list[Setpoint]
    writes: list[tuple[float, float]]
    """When the machine took a value, and which."""
    truthful: list[float]
    """When it gave a reading with the right time."""


@dataclass
class Record:
    lathes: dict[str, Lathe]
    loops: dict[str, Loop] = field(default_factory=dict)
    excuses: list[Excuse] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    """The times of the dead letters that report lost records or state."""
    crashes: list[str] = field(default_factory=list)
    """Panics, and processes that ended by themselves."""

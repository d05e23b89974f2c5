"""The schema of a journal's lines, which docs/formats/journal.md describes.

Every version that was ever written must stay readable. A field that a version lacks has a default.
"""

from typing import Any, TypeAlias

from msgspec import UNSET, Struct, UnsetType, field

VERSION = 4

StoredPoint: TypeAlias = list[Any] | dict[str, Any]
Vector: TypeAlias = list[float | None]  # JSON has no NaN or infinity, so null stands for them.


class Problem(Struct):
    """What must agree between a journal and the call that resumes it."""

    parameters: list[dict[str, Any]] | dict[str, dict[str, Any]]
    residuals: bool
    objective: dict[str, Any]
    returns: str = ""

    def __post_init__(self) -> None:
        if not self.returns:  # before version 3
            self.returns = "residuals" if self.residuals else "single values"


class StoredScoring(Struct):
    """A `Scoring`. The fields from `measured` on are written only for a calibration."""

    loss: str = "linear"
    f_scale: float = 1.0
    limits: dict[str, tuple[float | None, float | None]] = {}
    goals: dict[str, int] = {}
    named: bool = False
    measured: Vector | UnsetType = UNSET
    sigma: Vector | UnsetType = UNSET
    absolute_sigma: bool | UnsetType = UNSET
    shape: tuple[int, ...] | UnsetType | None = UNSET
    places: dict[str, list[Any]] | UnsetType = UNSET
    holdout: list[int] | UnsetType = UNSET
    correlated_noise: bool | UnsetType = UNSET


class _Line(Struct, tag_field="event", tag=str.lower, gc=False):
    pass


class Start(_Line, kw_only=True):
    """A call began."""

    version: int = 1
    time: str = ""
    release: str = ""
    problem: Problem
    scoring: StoredScoring = field(default_factory=StoredScoring)
    method: str = ""
    noisy: bool = False
    seed: int
    max_evals: int
    max_generations: int | None
    replayed: bool
    accepted: bool = False


class Ask(_Line):
    """An evaluation began."""

    id: int
    x: StoredPoint


class Finished(_Line, kw_only=True, omit_defaults=True):
    """The fields of a finished evaluation. It has either a `value` or a `cause` of failure."""

    id: int
    x: StoredPoint
    value: float | Vector | None = None  # The reader turns a list into an array, to save memory.
    cause: str | None = None
    seconds: float
    info: dict[str, Any] | None = None
    constraints: list[float] | dict[str, float] = []
    labels: tuple[str, ...] | UnsetType | None = UNSET  # Unset if they are those of the last line.

    def __post_init__(self) -> None:
        if (self.value is None) == (self.cause is None):
            raise ValueError("Expected either `value` or `cause`")


class Result(Finished):
    """An evaluation succeeded."""


class Failure(Finished):
    """An evaluation failed."""


class Check(Finished):
    """The evaluation `id` was repeated."""


class Outage(_Line):
    """These failures are cancelled."""

    ids: list[int]


class Retry(_Line):
    """The failed points were queued again."""


class Round(_Line):
    """The points of the posterior's next round were chosen."""

    x: list[StoredPoint]
    fit_finished: bool
    constrained: bool  # Whether the run has constraint functions, which a journal cannot store.


class Discard(_Line):
    """All earlier lines are cancelled."""


class Minimum(Struct, omit_defaults=True):
    """An entry of a result's `minima`."""

    x: StoredPoint
    value: float
    n_descents: int | None = None  # The number of local searches that ended here.


class End(_Line, omit_defaults=True):
    """A call ended. These fields of its result cannot be rebuilt from the evaluations."""

    stop_reason: str | None
    success: bool
    nit: int
    converged: bool
    message: str
    note: str
    at_bounds: list[int | str]
    minima: list[Minimum]
    stderr: Vector | None = None
    covariance: list[Vector] | None = None
    open: list[int] | None = None  # The parameters whose standard error is infinite.
    # With noise, what `load_journal` needs to estimate the same means as the run did.
    centres: list[StoredPoint] = []
    confidence: float = 0.95


Record: TypeAlias = Start | Ask | Result | Failure | Check | Outage | Retry | Round | Discard | End

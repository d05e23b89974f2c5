"""Every option of an optimisation, checked once. `minimize` documents them."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, TypeAlias

from speciate._validation import Seed, one_of, positive_number, real_number, whole_number
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.space import Space

DEFAULT_MAX_EVALS = 500
MAX_EVALUATIONS = 1_000_000
MAX_POPULATION = 10_000

ZSchedule: TypeAlias = float | Callable[[float], float] | None
Callback: TypeAlias = Callable[..., object]
WarmStart: TypeAlias = Iterable[tuple[Any, Any]] | Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """None stands for the method's default, or for no limit."""

    space: Space
    scoring: Scoring
    max_evals: int | None = DEFAULT_MAX_EVALS
    method: str = "adaptive"
    x0: Any = None
    rng: Seed = None
    z: ZSchedule = None
    tol: float | None = None
    rtol: float | None = None
    confidence: float = 0.95
    noisy: bool = False
    constraints: Any = ()
    max_generations: int | None = None
    population_size: int | None = None
    as_printed: bool = False
    keep: str | None = None
    keep_share: float | None = None
    # An `Optimizer` reads none of the rest.
    workers: int | Executor = 1
    timeout: float | None = None
    max_time: float | None = None
    journal: str | os.PathLike[str] | None = None
    callback: Callback | None = None
    warm_start: WarmStart = ()
    max_pending: int | None = None
    tag: str | None = None
    accept_changes: bool = False
    retry_failed: bool = False
    verify: bool = True
    verbose: bool = False

    def __post_init__(self) -> None:
        one_of("method", self.method, ("adaptive", "similarity", "plain"))
        if self.method != "adaptive" and self.scoring.kind is Kind.OBJECTIVES:
            raise ValueError("several objectives need method='adaptive'")
        if self.method != "adaptive" and self.space.from_zero:  # Genes run from 0 to 1.
            object.__setattr__(self, "space", Space(self.space.bounds, from_zero=False))
        self._check("max_evals", whole_number, 1, MAX_EVALUATIONS)
        self._check("max_generations", whole_number, 1, math.inf)
        self._check("population_size", whole_number, 2, MAX_POPULATION)
        self._check("tol", real_number, 0)
        self._check("rtol", real_number, 0, 1)
        self._check("timeout", positive_number)
        self._check("max_time", positive_number)
        if not 0 < real_number("confidence", self.confidence) < 1:
            raise ValueError(
                f"confidence must be a probability such as 0.95, not {self.confidence!r}"
            )
        if not (self.callback is None or callable(self.callback)):
            raise ValueError(f"callback must be a function, not {self.callback!r}")
        if not isinstance(self.journal, str | os.PathLike | None):
            raise ValueError(f"journal must be a path, not {self.journal!r}")
        self._check_similarity()

    @property
    def tolerances(self) -> tuple[float, float] | None:
        """`tol` and `rtol`, if either is given."""
        return None if self.tol is self.rtol is None else (self.tol or 0.0, self.rtol or 0.0)

    def _check(self, name: str, check: Callable[..., float], *limits: float) -> None:
        if (value := getattr(self, name)) is not None:
            object.__setattr__(self, name, check(name, value, *limits))

    def _check_similarity(self) -> None:
        own = {"as_printed": self.as_printed or None, "keep": self.keep}
        for name, value in (own | {"keep_share": self.keep_share}).items():
            if value is not None and self.method != "similarity":
                raise ValueError(f"{name} applies only to method='similarity'")
        if self.keep is not None:
            one_of("keep", self.keep, ("farther", "nearer"))
        if (share := self.keep_share) is not None:
            if not 0 < real_number("keep_share", share) <= 1:
                raise ValueError(f"keep_share must be above 0 and at most 1, not {share!r}")
            if self.z is not None or self.as_printed:
                raise ValueError("keep_share solves the repaired rule for Z: omit z and as_printed")

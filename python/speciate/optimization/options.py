"""The options of an optimisation, and their validation. `minimize` documents them."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

from speciate._messages import in_command, option_name
from speciate._validation import Seed, check_choice, check_integer, check_positive, check_real
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.space import Space

DEFAULT_MAX_EVALS = 500
MAX_EVALUATIONS = 1_000_000
MAX_POPULATION = 10_000
MAX_POSTERIOR_EVALS = 10_000
MAX_POSTERIOR_DIMENSION = 50

ZSchedule: TypeAlias = float | Callable[[float], float] | None
Callback: TypeAlias = Callable[..., object]
WarmStart: TypeAlias = Iterable[tuple[Any, Any]] | Mapping[str, Any]


def start_point_name() -> str:
    """Return what messages call the start point: `x0` in Python, and `start` in a problem file."""
    return "start" if in_command() else "x0"


@dataclass(frozen=True)
class Options:
    """The validated options of one run. None means the method's default, or no limit."""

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
    # The options below control how evaluations are run, so an `Optimizer` does not use them.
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
    posterior_evals: int = 0

    @classmethod
    def from_arguments(cls, space: Space, scoring: Scoring, arguments: Mapping[str, Any]) -> Self:
        """Pick the options out of a function's arguments, by their names."""
        return cls(space, scoring, **{key: arguments[key] for key in OPTION_NAMES & set(arguments)})

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("adaptive", "similarity", "plain"))
        if self.method != "adaptive" and self.scoring.kind is Kind.OBJECTIVES:
            raise ValueError(f"Several objectives need method='adaptive', but got {self.method!r}.")
        if self.method != "adaptive" and self.space.zero_origin:
            # The genetic algorithm needs every axis to run from 0 to 1.
            object.__setattr__(self, "space", Space(self.space.bounds, zero_origin=False))
        self._validate_if_set("max_evals", check_integer, low=1, high=MAX_EVALUATIONS)
        self._validate_posterior_evals()
        self._validate_if_set("max_generations", check_integer, low=1, high=math.inf)
        self._validate_if_set("population_size", check_integer, low=2, high=MAX_POPULATION)
        self._validate_if_set("tol", check_real, low=0)
        self._validate_if_set("rtol", check_real, low=0, high=1)
        self._validate_if_set("timeout", check_positive)
        self._validate_if_set("max_time", check_positive)
        if not 0 < check_real("confidence", self.confidence) < 1:
            raise ValueError(
                f"confidence must be a probability such as 0.95, but got {self.confidence!r}."
            )
        if not (self.callback is None or callable(self.callback)):
            raise ValueError(f"callback must be a function, but got {self.callback!r}.")
        if not isinstance(self.journal, str | os.PathLike | None):
            raise ValueError(f"journal must be a path, but got {self.journal!r}.")
        as_printed = self.as_printed or None  # "as in the paper". False is the same as not set.
        values = {"as_printed": as_printed, "keep": self.keep, "keep_share": self.keep_share}
        for name, value in values.items():
            if value is not None and self.method != "similarity":
                raise ValueError(f"{name} applies only to method='similarity'.")
        if self.keep is not None:
            check_choice("keep", self.keep, ("farther", "nearer"))
        if self.keep_share is not None and not 0 < check_real("keep_share", self.keep_share) <= 1:
            raise ValueError(f"keep_share must be in the range (0, 1], but got {self.keep_share}.")
        if self.keep_share is not None and (self.z is not None or self.as_printed):
            raise ValueError(
                "keep_share cannot be combined with z or as_printed, because it chooses z itself, "
                "to keep that share of the candidates. Pass only one of them."
            )

    @property
    def tolerances(self) -> tuple[float, float] | None:
        """The absolute and relative stopping tolerances (0 if unset), or None if both are unset."""
        if self.tol is None and self.rtol is None:
            return None
        return self.tol or 0.0, self.rtol or 0.0

    def _validate_posterior_evals(self) -> None:
        name, space = option_name("posterior_evals"), self.space
        count = check_integer(name, self.posterior_evals, 0, MAX_POSTERIOR_EVALS)
        object.__setattr__(self, "posterior_evals", count)
        if count and self.scoring.kind is not Kind.RESIDUALS:
            raise ValueError(f"{name} applies only to a fit to measurements or residuals.")
        if count and space.dimension > MAX_POSTERIOR_DIMENSION:
            raise ValueError(
                f"A posterior can have at most {MAX_POSTERIOR_DIMENSION} free parameters, but "
                f"there are {space.dimension}. Fix some of them, or do not set {name}."
            )

    def _validate_if_set(self, name: str, validate: Callable[..., float], **limits: float) -> None:
        """Replace the option `name` with `validate(name, value, **limits)`, unless it is None."""
        value = getattr(self, name)
        if value is not None:
            object.__setattr__(self, name, validate(name, value, **limits))


OPTION_NAMES = {field.name for field in fields(Options)} - {"space", "scoring"}

"""What was run, which a result keeps for its report. Pickles name this module."""

import hashlib
from dataclasses import dataclass
from typing import Self

from speciate._messages import counted
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.options import Options
from speciate.optimization.space import Space

_REPORTED_OPTIONS = (
    "method", "max_evals", "posterior_evals", "journal", "workers", "timeout", "max_time", "tol",
    "rtol", "confidence", "noisy", "z", "max_generations", "population_size", "keep", "keep_share",
    "as_printed", "tag", "x0",
)  # fmt: skip


@dataclass(eq=False)
class Provenance:
    """A run's problem and settings.

    Attributes
    ----------
    settings : what was run, on which data, and with which options. The values are plain.
    margins : those of the constraint functions at the best point.
    """

    space: Space
    scoring: Scoring
    settings: dict[str, object]
    margins: list[float]

    @classmethod
    def of(cls, options: Options, seed: int) -> Self:
        """Describe a run by those of its options that are set."""
        settings: dict[str, object] = {"seed": seed}
        for name in _REPORTED_OPTIONS:
            value = getattr(options, name)
            if name == "x0" and value is not None:
                settings[name] = str(value)
            elif name == "workers" and not isinstance(value, int):
                settings[name] = type(value).__name__
            elif value:
                settings[name] = value if isinstance(value, int | float) else _as_text(value)
        return cls(options.space, options.scoring, settings | _describe_fit(options.scoring), [])

    def add_subject(self, subject: dict[str, object]) -> None:
        """Put what was run at the top of the settings."""
        self.settings = subject | self.settings


def _as_text(value: object) -> str:
    return getattr(value, "__name__", None) or str(value)


def _describe_fit(scoring: Scoring) -> dict[str, object]:
    settings: dict[str, object] = {}
    if scoring.loss.is_robust:
        settings |= {"loss": scoring.loss.name, "f_scale": scoring.loss.f_scale}
    if scoring.correlated_noise is not None:
        settings["correlated_noise"] = scoring.correlated_noise
    if measured := scoring.measured:
        known = measured.values[measured.is_known].astype("<f8")
        digest = hashlib.sha256(known.tobytes()).hexdigest()[:16]
        settings["measured"] = f"{counted(known.size, 'value')}, whose SHA-256 begins {digest}"
        sigma = set(measured.sigma[measured.is_known].tolist())
        settings["sigma"] = sigma.pop() if len(sigma) == 1 else "see the table of series"
        settings["absolute_sigma"] = scoring.absolute_sigma
    return settings

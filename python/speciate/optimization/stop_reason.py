"""The reasons for which a run can stop."""

from enum import StrEnum, auto


class StopReason(StrEnum):
    """A result's `stop_reason`. Each member equals its own name in lower case."""

    # These are decided by the search.
    TOL = auto()
    MAX_GENERATIONS = auto()
    EXHAUSTED = auto()  # Every feasible point has been evaluated.
    NO_POINT_FOUND = auto()  # No new feasible point was found, although some may exist.
    # These are decided by the loop that runs the evaluations.
    MAX_EVALS = auto()
    MAX_TIME = auto()
    CALLBACK = auto()
    INTERRUPTED = auto()
    WORKERS_LOST = auto()
    OUTAGE = auto()  # Evaluations fail for a reason that does not depend on the point.

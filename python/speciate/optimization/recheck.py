"""Evaluating known points again, to learn whether a journal or a warm start fits the objective."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from speciate._messages import listed
from speciate._validation import FloatArray
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.history import Evaluation
from speciate.optimization.log import Tell
from speciate.optimization.options import Options
from speciate.optimization.parameters import decode_value
from speciate.optimization.space import Row, Space

# Rounding may move a result by RTOL of itself, and by ATOL of the terms that cancelled in it. Those
# are taken to be as large as the largest result, but at most 1, since wide bounds give huge ones.
RTOL, ATOL = 1e-9, 1e-12
N_DISTANT_POINTS = 2
# With noise, a point is repeated until its old and new medians agree to within MAX_DEVIATIONS
# median deviations. That takes at least MIN_SAMPLES values, old or new.
MAX_DEVIATIONS, MIN_SAMPLES, MAX_REPEATS = 7.0, 4, 7
N_NEIGHBOURS = 5


class Check(NamedTuple):
    """An earlier success, and the outcome of repeating it."""

    known: Evaluation
    outcome: Observation

    def is_close(self, rtol: float) -> bool:
        """Say whether each number was reproduced to within a relative tolerance."""
        old, new = self.known.outcome, self.outcome
        return new.failure is None and np.allclose(_numbers(old), _numbers(new), rtol, atol=0)

    def event(self) -> Tell:
        """Return this check as an event of the log."""
        return Tell(self.known.id, self.known.row, self.outcome, is_check=True)

    def report(self, space: Space) -> dict[str, Any]:
        """Return this check as an entry of `result.checks`."""
        known, outcome = self
        return {
            "id": known.id or 0,
            "x": space.point(known.row),
            "recorded": known.outcome.value,
            "value": outcome.value if outcome.failure is None else math.nan,
            "failure": outcome.failure,
            "seconds": outcome.seconds,
        }


#: Evaluates known points again, as many at once as there are workers, and yields the checks.
Repeat: TypeAlias = Callable[[list[Evaluation]], Iterator[Check]]


def shows_noise(successes: list[Evaluation]) -> bool:
    """Say whether one point gave two results. A search repeats a point if it suspects noise."""
    first: dict[Row, Observation] = {}
    for entry in successes:
        other = first.setdefault(entry.row, entry.outcome)
        is_repeat = other is not entry.outcome
        if is_repeat and not np.array_equal(_numbers(other), _numbers(entry.outcome)):
            return True
    return False


def find_difference(
    known: list[Evaluation], repeat: Repeat, options: Options, is_suspect: bool = False
) -> tuple[list[Check], Check | None]:
    """Repeat some of the `known` successes. Return the checks, and the one that differs, if any."""
    checks: list[Check] = []

    def repeat_with_retry(evaluations: list[Evaluation]) -> Iterator[Check]:
        """Give each failure a second try, since it may have failed by chance."""
        for check in repeat(evaluations):
            checks.append(check)
            if check.outcome.failure is not None:
                checks.extend(repeat([check.known]))
            yield checks[-1]

    if options.noisy or shows_noise(known):
        return checks, _differs_beyond_noise(known, repeat_with_retry, options.space)
    return checks, _differs_beyond_rounding(known, repeat_with_retry, options.space, is_suspect)


def _differs_beyond_rounding(
    known: list[Evaluation], repeat: Repeat, space: Space, is_suspect: bool
) -> Check | None:
    best = min(known, key=lambda entry: (entry.outcome.violation, entry.outcome.value))
    atol = ATOL * min(1.0, max(_max_norm(_numbers(entry.outcome)) for entry in known))
    distant = _most_distant(known, best, space)
    # A round number such as 0, or a value on a plateau, survives many changes of the objective.
    is_tied = sum(entry.outcome.value == best.outcome.value for entry in known) > 1
    is_round = all(x.is_integer() or float(f"{x:.3g}") == x for x in _numbers(best.outcome))
    batches = [[best, *distant]] if is_suspect or is_tied or is_round else [[best], distant]
    for batch in batches:
        is_exact = True
        for check in repeat(batch):
            if check.outcome.failure is not None:
                return check
            old, new = _numbers(check.known.outcome), _numbers(check.outcome)
            if _max_norm(new - old) > RTOL * _max_norm(old) + atol:
                return check
            is_exact = is_exact and np.array_equal(old, new)
        if is_exact:  # Otherwise, what passed for rounding may be larger at the distant points.
            break
    return None


def _differs_beyond_noise(known: list[Evaluation], repeat: Repeat, space: Space) -> Check | None:
    # The lowest value is biased by selection, so repeat the median of its neighbours.
    best = min(known, key=lambda entry: entry.outcome.value)
    units = np.array([space.to_unit(entry.row) for entry in known])
    order = np.argsort(np.linalg.norm(units - space.to_unit(best.row), axis=1), kind="stable")
    near = [known[index] for index in order[:N_NEIGHBOURS]]
    median = sorted(near, key=lambda entry: entry.outcome.value)[(len(near) - 1) // 2]
    old = [_numbers(entry.outcome) for entry in known if entry.row == median.row]
    new: list[FloatArray] = []
    for _ in range(MAX_REPEATS):
        (check,) = repeat([median])
        if check.outcome.failure is not None:
            break
        new.append(_numbers(check.outcome))
        if len(old) + len(new) >= MIN_SAMPLES and _agree_within_noise(old, new):
            return None
    return check


def _agree_within_noise(old: list[FloatArray], new: list[FloatArray]) -> bool:
    # Medians are used so that one outlier cannot hide a difference.
    before, after = np.median(old, axis=0), np.median(new, axis=0)
    deviations = np.linalg.norm(np.vstack([old - before, new - after]), axis=1)
    noise = np.quantile(deviations[deviations > 0], 0.5, method="lower") if deviations.any() else 0
    return bool(np.linalg.norm(after - before) <= MAX_DEVIATIONS * noise + RTOL * _max_norm(before))


def _numbers(outcome: Observation) -> FloatArray:
    """Return the residuals, the objectives or the value, followed by the constraints."""
    vector = outcome.objectives if outcome.objectives.size else outcome.residuals
    return np.append(vector if vector.size else outcome.value, outcome.constraints)


def _max_norm(numbers: FloatArray) -> float:
    return float(np.abs(numbers).max())


def _most_distant(known: list[Evaluation], best: Evaluation, space: Space) -> list[Evaluation]:
    """Return the evaluations that lie farthest from the best and from each other."""
    units = np.array([space.to_unit(entry.row) for entry in known])
    chosen, distances = [best], np.full(len(known), math.inf)
    for _ in range(N_DISTANT_POINTS):
        offsets = units - space.to_unit(chosen[-1].row)
        distances = np.minimum(distances, np.linalg.norm(offsets, axis=1))
        if distances.any():
            chosen.append(known[int(distances.argmax())])
    return chosen[1:]


def describe_difference(check: Check, options: Options) -> str:
    """Return a sentence on the number that changed most when an evaluation was repeated."""
    known, outcome = check
    values = map(decode_value, options.space.parameters, known.row)
    texts = [f"{value:.6g}" if isinstance(value, float) else repr(value) for value in values]
    point = listed([f"{options.space.label(index)} = {text}" for index, text in enumerate(texts)])
    subject = f"Its point ({point})" if known.id is None else f"Evaluation {known.id} ({point})"
    if outcome.failure is not None:
        failure = outcome.failure.removesuffix(".")
        return f"{subject} succeeded before, but failed when repeated: {failure}."
    before, after = _numbers(known.outcome), _numbers(outcome)
    index = int(np.abs(after - before).argmax())
    n_results = len(after) - outcome.constraints.size
    name, sign = "", 1
    if index >= n_results:
        name = f" for the margin of {outcome.constraint_name(index - n_results)}"
    elif options.scoring.goals:
        goal, sign = list(options.scoring.goals.items())[index]  # -1 undoes a maximised goal
        name = f" for {goal}"
    elif outcome.kind is not Kind.VALUE:
        name = f" for {'residual' if outcome.residuals.size else 'objective'} {index}"
    old, new = sign * before[index], sign * after[index]
    digits = 6 if f"{old:.6g}" != f"{new:.6g}" else 17
    return f"{subject} gave {old:.{digits}g}{name}, and now gives {new:.{digits}g}."

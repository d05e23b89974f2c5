"""Checking that a journal belongs to the current problem, by repeating some of its evaluations."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from speciate._messages import counted, in_command, listed, option
from speciate._validation import FloatArray
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.journal.codec import stored_result_type
from speciate.optimization.journal.file import Event
from speciate.optimization.options import Options
from speciate.optimization.parameters import decode_value
from speciate.optimization.space import Row, Space

# Rounding may move a result by this share of itself, or of the terms that cancelled in it. Those
# are taken to be as large as the largest result, but at most 1, since wide bounds give huge ones.
OF_ITSELF, OF_TERMS = 1e-9, 1e-12
DISTANT_POINTS = 2
TRIES_OF_A_FAILURE = 2
# With noise, a point is evaluated until its old and new medians lie within so many typical
# deviations, which takes a few draws, old or new, to tell.
DEVIATIONS, FEWEST_DRAWS, MOST_NEW_DRAWS = 7.0, 4, 7
NEIGHBOURS = 5


class RecordedEvaluation(NamedTuple):
    """A successful evaluation, with its number in the journal."""

    number: int
    row: Row
    outcome: Observation


class Check(NamedTuple):
    """An earlier evaluation, and the outcome of repeating it."""

    record: RecordedEvaluation
    outcome: Observation

    @classmethod
    def of(cls, record: RecordedEvaluation, outcome: Observation) -> "Check":
        """Return the check. It is a failure if its size or labels differ from the record's."""
        try:
            return cls(
                record, outcome if outcome.failure else outcome.reordered_like(record.outcome)
            )
        except WrongKindError as error:
            return cls(record, Observation(failure=str(error), seconds=outcome.seconds))

    def reported(self, space: Space) -> dict[str, Any]:
        """Return this check as an entry of `result.checks`."""
        record, outcome = self
        return {
            "id": record.number,
            "x": space.point(record.row),
            "recorded": record.outcome.value,
            "value": outcome.value if outcome.failure is None else math.nan,
            "failure": outcome.failure,
            "seconds": outcome.seconds,
        }


@dataclass
class Verdict:
    """The checks after which a journal was accepted, and notes on them for the result's message."""

    checks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_overridden: bool = False
    """Whether a value differed, and `accept_changes` permitted resuming nevertheless."""


class Verifier:
    """Rejects a journal that belongs to a different problem.

    `evaluate` repeats the evaluations in a list of records, and yields the checks lazily.
    """

    def __init__(
        self, options: Options, evaluate: Callable[[list[RecordedEvaluation]], Iterator[Check]]
    ) -> None:
        self._options, self._evaluate = options, evaluate
        self._changed: list[str] = []
        self._may_have_changed = False
        self._checks: list[Check] = []

    def compare(self, start: Event, problem: dict[str, Any]) -> None:
        """Raise an error if `problem` differs from the journal's in a way no check can test."""
        options, old, path = self._options, start["problem"], self._options.journal
        if (stored_type := stored_result_type(old)) != problem["returns"]:
            raise ValueError(
                f"The journal {path} does not match this problem: it holds {stored_type}, but the "
                f"objective now returns {problem['returns']}. Use a new journal."
            )
        if _keys(old["parameters"]) != _keys(problem["parameters"]):
            raise ValueError(
                f"The journal {path} does not match this problem: the parameters differ in name "
                "or number. Use a new journal."
            )
        self._changed = _changes(old, problem, start.get("version", 1))
        self._may_have_changed = old["objective"] != problem["objective"] or bool(self._changed)
        if self._changed and not options.accept_changes and (options.noisy or not options.verify):
            reason = "the objective is noisy" if options.verify else "verification is turned off"
            raise ValueError(
                f"The journal {path} does not match this problem: the {self._changed_parts} "
                f"changed. Its results cannot be confirmed, because {reason}. {self._advice}"
            )

    def verify(self, records: list[RecordedEvaluation]) -> Verdict:
        """Evaluate some of `records` again, and reject the journal if a result differs."""
        if not (self._options.verify and records):
            note = "The journal's results were reused without repeating any to confirm them."
            return Verdict(notes=[note])
        look = self._difference_beyond_noise if self._options.noisy else self._difference
        different = look(records)
        if different is None:
            evaluations = counted(len(self._checks), "extra evaluation")
            note = f"The journal was resumed after {evaluations} reproduced its recorded results."
            if self._changed:
                note += f" The change to the {self._changed_parts} had no effect where tested."
            return Verdict(self._checks, [note])
        path, difference = self._options.journal, _describe_difference(different, self._options)
        if self._options.accept_changes:
            note = (
                "A repeated evaluation did not reproduce the journal's result, but "
                f"{option('accept_changes', True)} kept its old results in use. {difference}"
            )
            return Verdict(self._checks, [note], different.outcome.failure is None)
        if different.outcome.failure is not None:
            raise ValueError(
                f"The journal {path} was not resumed, because an evaluation that was repeated to "
                f"confirm its results failed. {difference} Try again once the objective works, "
                "or use a new journal if the objective has changed."
            ) from different.outcome.error
        message = f"The journal {path} does not match this problem"
        if self._changed:
            message += f": the {self._changed_parts} changed"
        message += f". {difference} {self._advice}"
        if not (self._options.noisy or self._changed):
            noisy_setting = "noisy = true in the problem file" if in_command() else "noisy=True"
            message += f" If the objective's results vary at random, set {noisy_setting}."
        raise ValueError(message)

    @property
    def _changed_parts(self) -> str:
        return " and ".join(self._changed)

    @property
    def _advice(self) -> str:
        accept = option("accept_changes", True)
        return f"Use a new journal, or pass {accept} if the old results are still valid."

    def _checked(self, records: list[RecordedEvaluation]) -> Iterator[Check]:
        """Yield a check of each record. Failures get another try, since some are by chance."""
        for _ in range(TRIES_OF_A_FAILURE):
            failed = []
            for check in self._evaluate(records):
                self._checks.append(check)
                if check.outcome.failure is None:
                    yield check
                else:
                    failed.append(check)
            records = [check.record for check in failed]
        yield from failed

    def _difference(self, records: list[RecordedEvaluation]) -> Check | None:
        best = min(records, key=lambda each: (each.outcome.violation, each.outcome.value))
        terms = min(1.0, max(_size(_numbers(each.outcome)) for each in records))
        distant = _distant(records, best, self._options.space)
        # A round number such as 0, or a value on a plateau, outlasts many changes.
        is_tied = sum(each.outcome.value == best.outcome.value for each in records) > 1
        is_in_doubt = self._may_have_changed or is_tied or _is_round(best.outcome)
        first, later = ([best, *distant], []) if is_in_doubt else ([best], distant)
        for batch in (first, later):
            is_exact = True
            for check in self._checked(batch):
                if check.outcome.failure is not None:
                    return check
                old, new = _numbers(check.record.outcome), _numbers(check.outcome)
                if _size(new - old) > OF_ITSELF * _size(old) + OF_TERMS * terms:
                    return check
                is_exact = is_exact and np.array_equal(old, new)
            if is_exact:  # Otherwise what passed for rounding may be a change that shows afar.
                break
        return None

    def _difference_beyond_noise(self, records: list[RecordedEvaluation]) -> Check | None:
        # The lowest value is a lucky draw, so take a middling one from around it.
        best = min(records, key=lambda each: each.outcome.value)
        distances = _distances(_units(records, self._options.space), best, self._options.space)
        near = [records[place] for place in np.argsort(distances, kind="stable")[:NEIGHBOURS]]
        record = sorted(near, key=lambda each: each.outcome.value)[(len(near) - 1) // 2]
        old = [_numbers(each.outcome) for each in records if each.row == record.row]
        new: list[FloatArray] = []
        for _ in range(MOST_NEW_DRAWS):
            (check,) = self._checked([record])
            if check.outcome.failure is not None:
                break
            new.append(_numbers(check.outcome))
            if len(old) + len(new) >= FEWEST_DRAWS and _agree_within_noise(old, new):
                return None
        return check


def _agree_within_noise(old: list[FloatArray], new: list[FloatArray]) -> bool:
    # By medians, since one wild draw must not excuse any difference.
    first, second = np.median(old, axis=0), np.median(new, axis=0)
    deviations = np.linalg.norm(np.vstack([old - first, new - second]), axis=1)
    noise = np.quantile(deviations[deviations > 0], 0.5, method="lower") if deviations.any() else 0
    return bool(np.linalg.norm(second - first) <= DEVIATIONS * noise + OF_ITSELF * _size(first))


def _changes(old: dict[str, Any], new: dict[str, Any], version: int) -> list[str]:
    """Return what is known to differ between two descriptions of a problem."""
    before, after = old["objective"], new["objective"]
    found = [] if _text(old["parameters"]) == _text(new["parameters"]) else ["parameters"]
    for key in before | after:
        is_code, is_shared = key.startswith("code ("), key in before and key in after
        if version == 1:  # Its hashes also covered whatever it took the objective to draw on.
            is_comparable = key == "tag" or (is_shared and not is_code and key != "arguments")
        else:
            is_comparable = is_shared or not is_code
        if is_comparable and before.get(key) != after.get(key):
            found.append("code" if is_code else key)
    return found


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _keys(parameters: list[Any] | dict[str, Any]) -> set[Any]:
    return set(parameters if isinstance(parameters, dict) else range(len(parameters)))


def _numbers(outcome: Observation) -> FloatArray:
    own = outcome.residuals if outcome.residuals.size else outcome.objectives
    return np.append(own if own.size else outcome.value, outcome.constraints)


def _is_round(outcome: Observation) -> bool:
    return all(each.is_integer() or float(f"{each:.3g}") == each for each in _numbers(outcome))


def _size(numbers: FloatArray) -> float:
    return float(np.abs(numbers).max())


def _units(records: Iterable[RecordedEvaluation], space: Space) -> FloatArray:
    return np.array([space.to_unit(each.row) for each in records])


def _distances(units: FloatArray, record: RecordedEvaluation, space: Space) -> FloatArray:
    return np.asarray(np.linalg.norm(units - space.to_unit(record.row), axis=1))


def _distant(
    records: list[RecordedEvaluation], best: RecordedEvaluation, space: Space
) -> list[RecordedEvaluation]:
    """Return the records that lie farthest from the best and from each other."""
    units, chosen, gaps = _units(records, space), [best], np.full(len(records), math.inf)
    for _ in range(DISTANT_POINTS):
        gaps = np.minimum(gaps, _distances(units, chosen[-1], space))
        if gaps.any():
            chosen.append(records[int(gaps.argmax())])
    return chosen[1:]


def _describe_difference(check: Check, options: Options) -> str:
    """Return a sentence on the number that changed most when an evaluation was repeated."""
    record, outcome = check
    values = map(decode_value, options.space.parameters, record.row)
    texts = [f"{value:.6g}" if isinstance(value, float) else repr(value) for value in values]
    point = listed([f"{options.space.label(index)} = {text}" for index, text in enumerate(texts)])
    evaluation = f"Evaluation {record.number} ({point})"
    if outcome.failure is not None:
        failure = outcome.failure.removesuffix(".")
        return f"{evaluation} succeeded in the journal, but failed when repeated: {failure}."
    before, after = _numbers(record.outcome), _numbers(outcome)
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
    return f"{evaluation} gave {old:.{digits}g}{name}, and now gives {new:.{digits}g}."

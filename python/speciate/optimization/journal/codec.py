"""Converting between a run's events and options, and a journal's records."""

import json
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from speciate._validation import FloatArray
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.numbers import Labelled, WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.goal.outcome import Outcome
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal import records
from speciate.optimization.journal.fingerprint import content_text
from speciate.optimization.journal.records import Record, StoredPoint, StoredScoring
from speciate.optimization.log import Ask, Event, Plan, Restart, Retry, Round, Tell
from speciate.optimization.parameters import Categorical, Integer, Parameter, Real, Share
from speciate.optimization.space import Row, Space

#: The parameter classes, by their `type` in a journal or a problem file.
PARAMETER_TYPES: dict[str, type[Parameter]] = {
    "real": Real,
    "integer": Integer,
    "share": Share,
    "categorical": Categorical,
}


class Codec:
    """Converts the points and events of one search space to a journal's form, and back."""

    def __init__(self, space: Space) -> None:
        self._space = space
        # The JSON values of the choices of each categorical parameter, by the parameter's index.
        self._choices = {
            index: _encode_choices(parameter)
            for index, parameter in enumerate(space.parameters)
            if isinstance(parameter, Categorical)
        }
        # The inverse. Its keys are JSON text, so that 1 and True stay distinct.
        self._choice_numbers = {
            index: {json.dumps(choice): number for number, choice in enumerate(choices)}
            for index, choices in self._choices.items()
        }

    def encode_point(self, row: Row) -> StoredPoint:
        """Return a point as a list, or as a dict if the parameters have names."""
        x = self._space.point(row)
        if not isinstance(x, dict):
            return list(row)
        names = list(x)
        for index, choices in self._choices.items():
            x[names[index]] = choices[int(row[index])]
        return x

    def decode_point(self, stored: Any, check_steps: bool = False) -> Row | None:
        """Return a stored point, or None if it is not in the search space."""
        space = self._space
        try:
            values = stored if space.names is None else [stored[name] for name in space.names]
            for index, numbers in self._choice_numbers.items():
                values[index] = numbers[json.dumps(values[index])]
            row = tuple(map(float, values))
            if not space.is_within_bounds(row):
                return None
            if check_steps and not np.allclose(space.parse_point(space.point(row)), row, 1e-9, 0):
                return None
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return row

    def encode_event(self, event: Ask | Tell) -> Record:
        """Return the record of a trial's start, of its result, or of a check."""
        assert event.id is not None
        assert event.row is not None
        x = self.encode_point(event.row)
        if isinstance(event, Ask):
            return records.Ask(event.id, x)
        outcome = event.outcome
        fields: dict[str, Any] = {"id": event.id, "x": x, "info": outcome.info}
        fields["seconds"] = round(outcome.seconds, 6)
        if outcome.failure is not None:
            fields["cause"] = outcome.failure
            return records.Check(**fields) if event.is_check else records.Failure(**fields)
        margins, names = outcome.constraints.tolist(), outcome.constraint_names
        fields["constraints"] = dict(zip(names, margins, strict=True)) if names else margins
        fields["value"] = to_json_list(outcome.returned) if outcome.returned.size else outcome.value
        fields["labels"] = outcome.labels
        return records.Check(**fields) if event.is_check else records.Result(**fields)

    def decode_events(self, stored: list[Record], scoring: Scoring) -> list[Event]:
        """Return the events of a journal, without those at points outside the search space."""
        events: list[Event] = []
        parameters = encode_parameters(self._space)
        has_other_space = follows_change = False
        for record in stored:
            if isinstance(record, records.Start):
                has_other_space = has_other_space or record.problem.parameters != parameters
                follows_change = record.accepted
                events.append(Plan(record.max_evals, record.max_generations))
                if record.accepted or not record.replayed:
                    events.append(Restart(objective_changed=record.accepted))
            elif isinstance(record, records.Retry):
                events.append(Retry())
            elif isinstance(record, records.Round):
                rows = (self.decode_point(x, check_steps=has_other_space) for x in record.x)
                events.append(Round([row for row in rows if row is not None], record.fit_finished))
            elif isinstance(record, (records.Ask, records.Finished)):
                is_check = isinstance(record, records.Check)
                follows_change = follows_change and is_check
                row = self.decode_point(record.x, check_steps=has_other_space)
                if row is None:
                    continue
                if isinstance(record, records.Ask):
                    events.append(Ask(record.id, row))
                # The checks that revealed a change are the first results of the new objective.
                elif not is_check or (follows_change and record.cause is None):
                    events.append(Tell(record.id, row, decode_outcome(record, scoring), is_check))
        return events


def decode_outcome(record: records.Finished, scoring: Scoring) -> Observation:
    """Score a stored result by the current rules."""
    value = record.value
    is_bare = type(value) is float and math.isfinite(value) and not record.constraints
    if record.cause is not None:
        outcome = Observation(failure=record.cause, info=record.info)
    elif is_bare and not record.info and scoring.kind is Kind.VALUE:
        outcome = Observation(value)  # type: ignore[arg-type]  # A fast path for long journals.
    else:
        numbers, labels = np.atleast_1d(np.asarray(value, float)), record.labels or ()
        returned = Labelled(numbers, labels if len(labels) == numbers.size else None)
        # A program's constraints are computed again, from `info` and the current limits.
        margins = () if scoring.named else record.constraints or ()
        try:
            outcome = scoring.compact(scoring.read(Outcome(returned, margins, record.info)))
        except WrongKindError as error:
            outcome = Observation(failure=str(error), error=error)
    outcome.seconds = record.seconds
    return outcome


def to_json_list(array: FloatArray) -> Any:
    """Return an array as nested lists, with None for NaN and infinity, which JSON lacks."""
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def result_type(scoring: Scoring) -> str:
    """Return the journal's name for what the objective returns, such as "residuals"."""
    if scoring.measured:
        return "predictions"
    return "named results" if scoring.goals else (scoring.kind or Kind.VALUE).value


def encode_scoring(scoring: Scoring) -> StoredScoring:
    """Return the loss, limits, goals and measurements as a journal stores them."""

    def number_or_text(x: object) -> object:
        is_json_number = type(x) is int or (type(x) is float and math.isfinite(x))
        return x if is_json_number else str(x)

    loss, measured = scoring.loss, scoring.measured
    stored = StoredScoring(loss.name, loss.f_scale, scoring.limits, scoring.goals, scoring.named)
    if measured:
        stored.measured, stored.sigma = to_json_list(measured.values), to_json_list(measured.sigma)
        stored.absolute_sigma, stored.shape = scoring.absolute_sigma, measured.shape
        stored.places = {name: list(map(number_or_text, x)) for name, x in measured.places.items()}
        if measured.holdout is not None:
            stored.holdout = np.flatnonzero(measured.holdout).tolist()
    if scoring.correlated_noise is not None:
        stored.correlated_noise = scoring.correlated_noise
    return stored


def decode_scoring(start: records.Start) -> Scoring:
    """Return the rules by which a call scored its results."""
    stored, returns, measured = start.scoring, start.problem.returns, None
    if returns == "predictions":
        kind = Kind.RESIDUALS
        values, sigma = np.array(stored.measured, float), np.array(stored.sigma, float)
        shape = stored.shape if isinstance(stored.shape, tuple) else None
        holdout = np.isin(range(len(values)), stored.holdout) if stored.holdout else None
        measured = Measured(values, sigma, shape, stored.places or {}, holdout=holdout)
    elif returns == "named results":
        kind = Kind.OBJECTIVES if len(stored.goals) > 1 else Kind.VALUE
    else:
        kind = Kind(returns)
    loss, is_absolute = Loss(stored.loss, stored.f_scale), bool(stored.absolute_sigma)
    is_correlated = stored.correlated_noise if isinstance(stored.correlated_noise, bool) else None
    limits, goals = stored.limits, stored.goals
    return Scoring(kind, loss, measured, is_absolute, limits, goals, stored.named, is_correlated)


def encode_parameters(space: Space) -> list[Any] | dict[str, Any]:
    """Return the parameters as a list, or as a dict if they have names."""
    encoded = list(map(_encode_parameter, space.parameters))
    return encoded if space.names is None else dict(zip(space.names, encoded, strict=True))


def _encode_parameter(parameter: Parameter) -> dict[str, Any]:
    if isinstance(parameter, Categorical):
        return {"type": "categorical", "choices": _encode_choices(parameter)}
    kind = next(name for name, cls in PARAMETER_TYPES.items() if isinstance(parameter, cls))
    # Fields that were added later are omitted at their defaults, so that old journals still match.
    defaults = [("log", False), ("step", 1)] if kind == "integer" else [("step", None)]
    return {"type": kind} | dict(item for item in asdict(parameter).items() if item not in defaults)


def _encode_choices(parameter: Categorical) -> list[Any]:
    """Return a JSON value for each choice: the choice itself if possible, or else "#INDEX TEXT"."""
    encoded = []
    for index, choice in enumerate(parameter.choices):
        value = choice.item() if isinstance(choice, np.generic) else choice
        is_finite_float = isinstance(value, float) and math.isfinite(value)
        is_json_value = is_finite_float or isinstance(value, str | int | None)
        # The round trip turns a subclass, such as an enum of strings, into its base type.
        text = json.dumps(value if is_json_value else f"#{index} {content_text(value)}")
        encoded.append(json.loads(text))
    return encoded


def decode_parameters(encoded: list[Any] | dict[str, Any]) -> Space:
    """Rebuild the search space from a journal. A choice that is not JSON comes back as text."""

    def decode(fields: dict[str, Any]) -> Parameter:
        arguments = {key: value for key, value in fields.items() if key != "type"}
        return PARAMETER_TYPES[fields["type"]](**arguments)

    if isinstance(encoded, dict):
        return Space({name: decode(fields) for name, fields in encoded.items()})
    return Space(list(map(decode, encoded)))

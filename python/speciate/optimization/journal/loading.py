"""Loading a result from a journal, and storing the fields of a result that loading cannot find."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from speciate.optimization.fits.diagnosis import covariance_to_correlation
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal import codec, records
from speciate.optimization.journal.codec import Codec, to_json_list
from speciate.optimization.journal.file import Contents
from speciate.optimization.log import Restart
from speciate.optimization.methods.base import Search
from speciate.optimization.options import Options
from speciate.optimization.posterior.rounds import Rounds, find_obstacle
from speciate.optimization.recheck import shows_noise
from speciate.optimization.result import build_minimum
from speciate.optimization.space import Space
from speciate.optimization.state import State

if TYPE_CHECKING:
    from speciate.optimization.frame import Result

_MAX_MODELLED = 1_000  # Standard errors and means under noise use so many of the lowest results.
_RUN_FIELDS = ("stop_reason", "success", "nit")
_POINT_FIELDS = ("converged", "message", "note", "at_bounds")


def load_journal(path: str | os.PathLike[str]) -> "Result":
    """Load the result so far from a journal, without evaluating anything or changing the file.

    This also works while an optimisation is writing to the journal. The result has the same fields
    as that of `minimize`, `calibrate` or `pareto`. It also has `pending`, the ids of the
    evaluations that have started but not finished. `stop_reason` is None until the optimisation has
    ended. A journal does not store the warm start, so the result does not include it. Neither does
    it store constraint functions, so `posterior` is None if the run had any.
    """
    return load(path)


def load(path: str | os.PathLike[str], scoring: Scoring | None = None) -> "Result":
    """Load a journal's result. `scoring`, if given, replaces the stored rules."""
    with Path(path).expanduser().open("rb") as lines:
        stored = Contents(lines, path).records
    if not stored:
        raise ValueError(f"The journal {path} holds no optimisation yet.")
    start = next(record for record in reversed(stored) if isinstance(record, records.Start))
    try:
        space, rules = (
            codec.decode_parameters(start.problem.parameters),
            codec.decode_scoring(start),
        )
        options = Options(space, rules, start.max_evals, rng=start.seed, noisy=start.noisy)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"The description of the problem in the journal {path} is damaged ({error})."
        ) from None
    scoring = scoring or rules
    if codec.result_type(scoring) != start.problem.returns:
        raise ValueError(
            f"The journal {path} holds {start.problem.returns}, but the problem now needs "
            f"{codec.result_type(scoring)}. Use a new journal."
        )
    options = replace(options, scoring=scoring, journal=path)
    if isinstance(stored[-1], records.End):
        options = replace(options, confidence=stored[-1].confidence)
    state = _fold(stored, options)
    result = state.run_result()
    result.update(pending=sorted(state.pending), checks=[])
    rounds = [record for record in stored if isinstance(record, records.Round)]
    if state.round_starts and not rounds[-1].constrained and not find_obstacle(state):
        from speciate.optimization.posterior.summary import add_posterior  # It loads pandas.

        add_posterior(result, Rounds(state, start.max_evals))
    status = (
        f"The optimisation is still running or was cut short: {result.nfev:,} of "
        f"{start.max_evals:,} evaluations have finished, and {len(state.pending):,} more started."
    )
    is_rescored = codec.encode_scoring(scoring) != codec.encode_scoring(rules)
    if is_rescored:
        status = "The goals, limits or data were edited, so the journal's results were recomputed."
    result.update(message=f"{status} {result.note}".strip())
    if isinstance(stored[-1], records.End) and not is_rescored:
        _apply_end(stored[-1], result, space)
    settings = result.provenance.settings
    for name in ("workers", "confidence"):  # The journal does not store these options.
        del settings[name]
    settings |= {"method": start.method or "adaptive", "started": start.time}
    objective = start.problem.objective
    subject = {"function": objective.get("name"), "command": objective.get("command")}
    subject["tag"] = objective.get("tag")
    result.provenance.add_subject({key: text for key, text in subject.items() if text})
    return result


def _fold(stored: list[records.Record], options: Options) -> State:
    """Return the state after a journal's records, without the cost of running a search."""
    # Without a search, an ask has no effect once its result has arrived.
    ids = {record.id for record in stored if isinstance(record, records.Finished)}
    needed = [line for line in stored if not (isinstance(line, records.Ask) and line.id in ids)]
    state = State(options, _StoredSearch)
    state.replay([*Codec(options.space).decode_events(needed, options.scoring), Restart()])
    history = state.history
    results = history.successes()
    if not options.noisy and shows_noise(results):  # The run itself found that it was noisy.
        return _fold(stored, replace(options, noisy=True))
    if options.noisy or history.kind is Kind.RESIDUALS:
        lowest = sorted(results, key=lambda entry: (entry is not history.best, entry.outcome.value))
        modelled = set(lowest[:_MAX_MODELLED])
        for evaluation in history.evaluations:  # in the run's own order
            if evaluation in modelled or len(results) <= _MAX_MODELLED:
                history.add_to_archive(evaluation)
    if isinstance(stored[-1], records.End) and isinstance(state.search, _StoredSearch):
        index_of = {row: index for index, row in enumerate(history.archived)}
        rows = map(Codec(options.space).decode_point, stored[-1].centres)
        state.search.stored_centres = [index_of[row] for row in rows if row in index_of]
    return state


class _StoredSearch(Search):
    """Stands in for the search of a finished run, of which a journal keeps only the centres."""

    stored_centres: Sequence[int] = ()

    def centres(self, best: int) -> list[int]:
        return list(self.stored_centres)


def encode_end(result: "Result", state: State) -> records.End:
    """Return the record of a call's result."""
    space, history = state.space, state.history
    encode_point = Codec(space).encode_point
    minima = []
    for minimum in result.minima:
        x = encode_point(space.parse_point(minimum.x))
        minima.append(records.Minimum(x, float(minimum.fun), minimum.get("n_descents")))
    end = records.End(minima=minima, **{name: result[name] for name in _RUN_FIELDS + _POINT_FIELDS})
    if history.archive.is_noisy() and history.best is not None:
        centres = state.search.centres(history.archive.best() or 0)
        end.centres = [encode_point(history.archived[index]) for index in centres]
        end.confidence = float(state.options.confidence)
    if result.get("covariance") is not None:
        stderr = np.array(list(result.stderr.values()) if space.names else result.stderr)
        end.stderr, end.covariance = to_json_list(stderr), to_json_list(result.covariance)
        end.open = np.flatnonzero(np.isinf(stderr)).tolist()
    return end


def _apply_end(end: records.End, result: "Result", space: Space) -> None:
    """Copy a stored result's fields into `result`, unless they describe another best point."""
    result.update({name: getattr(end, name) for name in _RUN_FIELDS})
    decode_point = Codec(space).decode_point
    rows = [decode_point(minimum.x) for minimum in end.minima]
    if rows and (result.x is None or rows[0] != space.parse_point(result.x)):
        # The best point was a warm start's, or an earlier release's estimate under noise.
        result.update(message=f"The optimisation has ended. {result.note}")
        return
    result.update({name: getattr(end, name) for name in _POINT_FIELDS})
    result["minima"] = []
    for row, stored in zip(rows, end.minima, strict=True):
        if row is not None:
            n_descents = 1 if stored.n_descents is None else stored.n_descents
            minimum = build_minimum(space, row, stored.value, "cost" in result, n_descents)
            result.minima.append(minimum)
    if end.covariance is not None:
        stderr, covariance = np.array(end.stderr, float), np.array(end.covariance, float)
        undetermined = end.open or []
        stderr[undetermined] = covariance[undetermined, undetermined] = math.inf
        result.update(stderr=space.by_name(stderr), covariance=covariance)
        result.update(correlation=covariance_to_correlation(covariance))

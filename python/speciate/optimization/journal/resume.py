"""Resuming a run from its journal, once the journal is known to belong to the same problem."""

import json
from datetime import UTC, datetime
from typing import Any

from speciate._core import __version__
from speciate._messages import counted, in_command, option
from speciate.optimization import recheck
from speciate.optimization.goal.observation import Kind
from speciate.optimization.journal import codec, records
from speciate.optimization.journal.file import Journal
from speciate.optimization.log import Ask, Plan, Restart, Round, Tell
from speciate.optimization.options import Options
from speciate.optimization.recheck import Check, Repeat
from speciate.optimization.state import State


class StoredRun:
    """The run in a journal. One that belongs to another problem is rejected with a ValueError.

    `identity` holds the objective's name and hashes, which are compared with the journal's.
    """

    def __init__(self, journal: Journal, options: Options, identity: dict[str, str]) -> None:
        self._journal, self._options, self._codec = journal, options, codec.Codec(options.space)
        self._problem = records.Problem(
            codec.encode_parameters(options.space),
            residuals=options.scoring.kind is Kind.RESIDUALS,
            objective=identity | ({} if options.tag is None else {"tag": str(options.tag)}),
            returns=codec.result_type(options.scoring),
        )
        self._records = journal.read()
        starts = [record for record in self._records if isinstance(record, records.Start)]
        results = [record for record in self._records if isinstance(record, records.Result)]
        self._has_results, self._is_constrained = bool(results), False
        self._changed = ""  # The parts of the problem that are known to have changed.
        self._is_suspect = bool(starts) and starts[-1].problem != self._problem
        if results:
            self._compare(starts[-1], results[-1])
        elif self._is_suspect:
            journal.append(records.Discard())
            self._records, starts = [], []
        self.seed = starts[-1].seed if starts else None

    def resume(self, state: State, warm_start: list[Tell], repeat: Repeat) -> list[str]:
        """Replay the journal into `state`, check it, and record this call. Return any notes."""
        options, notes = self._options, []
        self._is_constrained = bool(state.constraints)
        plan = Plan(options.max_evals, options.max_generations)
        events = [*self._codec.decode_events(self._records, options.scoring), plan]
        events[1:1] = warm_start  # It follows the first call's plan, as it did in that call.
        is_replayed = state.replay(events)
        state.next_id = max((getattr(line, "id", 0) for line in self._records), default=0) + 1
        self._records = []
        if self._has_results and not is_replayed and options.max_generations is not None:
            notes.append(
                "The journal's search could not be replayed exactly, so a new search began from "
                "its results. Only the new search counts towards max_generations."
            )
        known = [entry for entry in state.history.successes() if entry.id is not None]
        is_noisy = options.noisy or recheck.shows_noise(known)
        if self._changed and not options.accept_changes and (is_noisy or not options.verify):
            reason = "the objective is noisy" if options.verify else "verification is turned off"
            raise self._mismatch(
                f": the {self._changed} changed. Its results cannot be confirmed, because "
                f"{reason}. {_advice()}"
            )
        checks: list[Check] = []
        different = None
        if known and options.verify:
            checks, different = recheck.find_difference(known, repeat, options, self._is_suspect)
            notes.append(self._accept(different, is_noisy) if different else self._confirm(checks))
        elif self._has_results:
            notes.append("The journal's results were reused without repeating any to confirm them.")
        repeats = [check.event() for check in checks]
        start = self._start_record(state.seed, is_replayed, accepted=different is not None)
        self._journal.append(start, *map(self._codec.encode_event, repeats))
        if start.accepted:
            successes = [event for event in repeats if event.outcome.failure is None]
            state.replay([*state.events, Restart(objective_changed=True), *successes])
        return notes

    def write(self, entry: Ask | Tell | Round | records.Record) -> None:
        """Append an event or a record, once `resume` has accepted the journal."""
        if isinstance(entry, Round):
            points = list(map(self._codec.encode_point, entry.rows))
            entry = records.Round(points, entry.is_fit_finished, self._is_constrained)
        record = self._codec.encode_event(entry) if isinstance(entry, Ask | Tell) else entry
        self._journal.append(record)

    def cancel_failures(self, state: State) -> None:
        """Mark the run's evaluations, which all failed, so that resuming ignores them."""
        if self._has_results:  # Those lie outside the current bounds.
            self.write(records.Outage([entry.id for entry in state.history.listed if entry.id]))
        else:
            self.write(records.Discard())

    def _start_record(self, seed: int, replayed: bool, accepted: bool) -> records.Start:
        options = self._options
        assert options.max_evals is not None
        return records.Start(
            version=records.VERSION,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            release=__version__,
            problem=self._problem,
            scoring=codec.encode_scoring(options.scoring),
            method=options.method,
            noisy=bool(options.noisy),
            seed=seed,
            max_evals=options.max_evals,
            max_generations=options.max_generations,
            replayed=replayed,
            accepted=accepted,
        )

    def _compare(self, start: records.Start, result: records.Result) -> None:
        """Raise an error if the problem differs from the journal's in a way no check can test."""
        options, old, new = self._options, start.problem, self._problem
        if old.returns != new.returns:
            raise self._mismatch(
                f": it holds {old.returns}, but the objective now returns {new.returns}. "
                "Use a new journal."
            )
        if _keys(old.parameters) != _keys(new.parameters):
            raise self._mismatch(": the parameters differ in name or number. Use a new journal.")
        self._changed = " and ".join(_changed_parts(old, new, start.version))
        error = codec.decode_outcome(result, options.scoring).error
        if error and (options.scoring.measured or options.scoring.named):
            raise ValueError(
                f"The journal {options.journal} lacks results that this problem needs "
                f"({str(error).removesuffix('.')}). Use a new journal."
            )

    def _confirm(self, checks: list[Check]) -> str:
        evaluations = counted(len(checks), "extra evaluation")
        note = f"The journal was resumed after {evaluations} reproduced its recorded results."
        if self._changed:
            note += f" The change to the {self._changed} had no effect where tested."
        return note

    def _accept(self, check: Check, is_noisy: bool) -> str:
        """Return a note on a check that differed. Without `accept_changes`, raise an error."""
        options, difference = self._options, recheck.describe_difference(check, self._options)
        if options.accept_changes:
            return (
                f"The objective has changed. {difference} Because of "
                f"{option('accept_changes', True)}, the older results stay in the history, but the "
                "search and the best result use only newer ones."
            )
        if check.outcome.failure is not None:
            raise ValueError(
                f"The journal {options.journal} was not resumed, because an evaluation that was "
                f"repeated to confirm its results failed. {difference} Try again once the "
                "objective works, or use a new journal if the objective has changed."
            ) from check.outcome.error
        if self._changed:
            raise self._mismatch(f": the {self._changed} changed. {difference} {_advice()}")
        noisy = "noisy = true in the problem file" if in_command() else "noisy=True"
        hint = "" if is_noisy else f" If the objective's results vary at random, set {noisy}."
        raise self._mismatch(f". {difference} {_advice()}{hint}")

    def _mismatch(self, details: str) -> ValueError:
        path = self._options.journal
        return ValueError(f"The journal {path} does not match this problem{details}")


def _advice() -> str:
    return f"Use a new journal, or pass {option('accept_changes', True)} to continue in this one."


def _changed_parts(old: records.Problem, new: records.Problem, version: int) -> list[str]:
    """Return what is known to differ between two descriptions of a problem."""
    # JSON text tells the choice 1 from True.
    texts = {json.dumps(problem.parameters, sort_keys=True) for problem in (old, new)}
    parts = ["parameters"] if len(texts) > 1 else []
    for key in old.objective | new.objective:
        is_code, is_shared = key.startswith("code ("), key in old.objective and key in new.objective
        if version == 1:  # Its hashes of code and arguments covered other things.
            is_comparable = key == "tag" or (is_shared and not is_code and key != "arguments")
        else:  # The key of the code's hash names the version of Python.
            is_comparable = is_shared or not is_code
        if is_comparable and old.objective.get(key) != new.objective.get(key):
            parts.append("code" if is_code else key)
    return parts


def _keys(parameters: list[Any] | dict[str, Any]) -> set[Any]:
    return set(parameters if isinstance(parameters, dict) else range(len(parameters)))

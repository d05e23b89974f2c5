"""An `Optimizer` that writes its points and results to a journal, and can resume from it.

To resume, the journal's calls are replayed on a new `Optimizer`. The search is deterministic, so
this restores its exact state. If it asks for different points than the journal holds (with another
seed, method, release or processor), the results become the warm start of a new search instead.
"""

import json
import math
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from speciate._core import __version__
from speciate._validation import check_integer
from speciate.optimization.constraints import Constraints
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Kind, Observation
from speciate.optimization.journal import codec
from speciate.optimization.journal.codec import PointCodec, decode_outcome, encode_outcome
from speciate.optimization.journal.file import VERSION, Event, Journal
from speciate.optimization.journal.verdict import encode_verdict
from speciate.optimization.journal.verify import Check, RecordedEvaluation, Verdict, Verifier
from speciate.optimization.journal.warm_start import read_warm_start
from speciate.optimization.optimizer import Optimizer, Trial
from speciate.optimization.options import Options
from speciate.optimization.space import Point, Row

# So few successes do not yet show how long the whole vector of residuals is.
FEW_SUCCESSES = 2


class JournaledOptimizer:
    """An optimizer with a journal. Evaluations are numbered from 1, and resuming continues that.

    Attributes
    ----------
    optimizer : the search, which holds the warm start and every result.
    numbers, seconds : each evaluation's number and duration, or 0 and NaN for the warm start's.
    n_evaluations, n_successes : counts that include the journal, but not the warm start.
    n_resumed, n_retries : the evaluations read from the journal, and the failures queued to retry.
    checks : the earlier evaluations that this call has repeated.
    notes : sentences to append to the result's message.
    """

    def __init__(self, options: Options) -> None:
        self.max_evals = check_integer("max_evals", options.max_evals, 1)
        self._known = read_warm_start(options)
        self.checks: list[Check] = []
        self.notes: list[str] = []
        self._options = self._with_hint(options)
        self._journal: Journal | None = None
        self._had_results = False
        self._outdated: set[Row] = set()  # evaluated before a change that was accepted
        self._unfinished: deque[int] = deque()
        self._last_number = self.n_resumed = self.n_retries = 0
        self._codec = PointCodec(options.space)
        self._reset(options.rng)

    def resume(self, journal: Journal, identity: dict[str, str], verifier: Verifier) -> None:
        """Restore the search from `journal` if `verifier` accepts it, and log to it from now on.

        `identity` holds the objective's name and hashes, which are compared with the journal's.
        """
        options = self._options
        problem = {
            "parameters": codec.encode_parameters(options.space),
            "residuals": options.scoring.kind is Kind.RESIDUALS,
            "returns": codec.encode_result_type(options.scoring),
            "objective": identity | ({} if options.tag is None else {"tag": str(options.tag)}),
        }
        events = journal.read()
        starts = [event for event in events if event["event"] == "start"]
        self._last_number = max((event.get("id", 0) for event in events), default=0)
        self._had_results = has_results = any(event["event"] == "result" for event in events)
        if has_results:
            verifier.compare(starts[-1], problem)
            self._check_scoring(events)
        elif starts and starts[-1]["problem"] != problem:
            journal.append({"event": "discard"})
            events = starts = []
        seed = starts[-1]["seed"] if starts and options.rng is None else self.optimizer.seed
        replayed = not events or self._replay(events, seed)
        if not replayed:
            self._start_from(events, seed)
            if has_results and options.max_generations is not None:
                self.notes.append(
                    "The journal's search could not be replayed exactly, so a new search began "
                    "from its results. Only the new search counts towards max_generations."
                )
        self._plan(self.max_evals, options.max_generations)
        self.n_resumed = self.n_evaluations
        self._unfinished = deque(self._open)
        verdict = verifier.verify(self._references(events)) if has_results else Verdict()
        self.checks += verdict.checks
        self.notes += verdict.notes
        if verdict.is_overridden:
            self._outdated = {each.row for each in self.successes()}
        start = {
            "event": "start",
            "version": VERSION,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "release": __version__,
            "problem": problem,
            "scoring": codec.encode_scoring(options.scoring),
            "method": options.method,
            "noisy": bool(options.noisy),
            "seed": seed,
            "max_evals": self.max_evals,
            "max_generations": options.max_generations,
            "replayed": replayed,
            "accepted": verdict.is_overridden,
        }
        journal.append(start, *map(self._check_event, verdict.checks))
        self._journal = journal
        if options.retry_failed:
            self._write("retry")
            self.n_retries = self.optimizer.retry_failed()

    def ask(self) -> tuple[int, Point] | None:
        """Return the number and point of the next evaluation, or None if none is available."""
        if self._unfinished:
            number = self._unfinished.popleft()
        elif trials := self.optimizer.ask(1):
            number = self._last_number = self._last_number + 1
            self._open[number] = trials[0]
            self._write("ask", id=number, x=self._codec.encode(trials[0].x))
        else:
            return None
        # A copy, because the objective may change its argument.
        return number, self._open[number].x.copy()

    def tell(self, number: int, outcome: Observation) -> Observation:
        """Record and return an outcome. It fails if its size or labels differ from earlier ones."""
        if self._journal:
            event, x = encode_outcome(outcome), self._codec.encode(self._open[number].x)
            self._write(event.pop("event"), id=number, x=x, **event)
        return self._take(number, self._open.pop(number), outcome)

    def successes(self) -> list[RecordedEvaluation]:
        """Return the successes that satisfy the constraint functions, without the warm start's."""
        entries = zip(self.numbers, self.optimizer._history.evaluations, strict=True)
        return [
            RecordedEvaluation(number, each.row, each.outcome)
            for number, each in entries
            if number and each.outcome.failure is None and not each.violation
        ]

    def warm_best(self) -> RecordedEvaluation | None:
        """Return the best result if it came from the warm start and a new evaluation succeeded."""
        history = self.optimizer._history
        count, best = self.numbers.count(0), history.best
        if history.kind is Kind.OBJECTIVES:  # The point nearest to a limit shows most.
            warm = [history.evaluations[at] for at in history.front if at < count]
            margins = [each.outcome.constraints.min(initial=math.inf) for each in warm]
            best = warm[margins.index(min(margins))] if warm else None
        if best is None or not self.n_successes:
            return None
        is_warm = any(each is best for each in history.evaluations[:count])
        return RecordedEvaluation(0, best.row, best.outcome) if is_warm else None

    def is_best_outdated(self) -> bool:
        """Say whether the best result predates an accepted change to the objective."""
        best = self.optimizer._history.best
        return best is not None and best.row in self._outdated

    def add_check(self, check: Check) -> None:
        """Record a repeated evaluation. It is not passed to the search."""
        self.checks.append(check)
        if self._journal:
            self._journal.append(self._check_event(check))

    def set_aside(self, numbers: list[int]) -> None:
        """Write an "outage" event, so that resuming discards the failures with these numbers."""
        self._write("outage", ids=numbers)

    def record_end(self, result: Any) -> None:
        """Write the "end" event, from which `load_journal` gets the stop reason and minima."""
        self._write("end", **encode_verdict(result, self._options.space))

    def discard(self) -> None:
        """Mark this run's evaluations, which all failed, so that resuming ignores them."""
        if self._had_results:  # They lie outside today's bounds, and must not be lost.
            self.set_aside([number for number in self.numbers if number])
        else:
            self._write("discard")

    def _with_hint(self, options: Options) -> Options:
        """Start at the best of the warm start's points whose results the search cannot use."""
        hints, space = self._known.hints, options.space
        if not hints:
            return options
        violation = Constraints(options.constraints, space).violation
        best = next((row for row in hints if not violation(row)), None)
        if best is None or not (
            options.x0 is None or space.parse_point(options.x0, "x0", allow_partial=True) in hints
        ):
            self.notes.append(
                "Warm-start results of a type that this objective does not return were ignored."
            )
            return options
        self.notes.append(
            "The warm start's result type differs from the objective's, so only its best point was "
            "used, as x0. To reuse an earlier fit's residuals, pass its whole result as warm_start."
        )
        return replace(options, x0=space.point(best))

    def _check_scoring(self, events: list[Event]) -> None:
        """Refuse a journal that lacks what is asked for now, such as a new measurement's value."""
        last = next(event for event in reversed(events) if event["event"] == "result")
        scoring = self._options.scoring
        if (scoring.measured or scoring.named) and (error := decode_outcome(last, scoring).error):
            raise ValueError(
                f"The journal {self._options.journal} lacks results that this problem needs "
                f"({str(error).removesuffix('.')}). Use a new journal."
            )

    def _references(self, events: list[Event]) -> list[RecordedEvaluation]:
        """Return what today's objective should repeat: all since a change was last accepted."""
        accepted = max((i for i, each in enumerate(events) if each.get("accepted")), default=0)
        since = {each["id"] for each in events[accepted:] if each["event"] == "result"}
        successes = self.successes()
        records = [each for each in successes if each.number in since]
        older = {each.number: each for each in successes if each.number not in since}
        self._outdated = {each.row for each in older.values()}
        for event in events[accepted:]:
            if event["event"] == "check" and "value" in event and event["id"] in older:
                outcome = decode_outcome(event, self._options.scoring)
                records.append(older.pop(event["id"])._replace(outcome=outcome))
        return records

    def _check_event(self, check: Check) -> Event:
        x = self._codec.encode(self._options.space.point(check.record.row))
        fields = encode_outcome(check.outcome) | {"event": "check"}
        return {"event": "check", "id": check.record.number, "x": x} | fields

    def _reset(self, rng: Any) -> None:
        self.optimizer = Optimizer._from(replace(self._options, rng=rng))
        self._plan(self.max_evals, self._options.max_generations)
        for index, (row, outcome) in enumerate(self._known.results):
            try:
                self.optimizer.add(self._options.space.point(row), outcome)
            except ValueError as error:
                raise ValueError(f"warm_start[{index}]: {error}") from None
        self.numbers = [0] * len(self._known.results)
        self.seconds = [math.nan] * len(self._known.results)
        self.n_evaluations = self.n_successes = 0
        self._open: dict[int, Trial] = {}
        # By its place in the history, each result that failed for being unlike the others.
        self._unlike: dict[int, Observation] = {}

    def _plan(self, max_evals: int, max_generations: int | None) -> None:
        planned = max_evals + len(self._known.results)
        self.optimizer.plan(max_evals=planned, max_generations=max_generations)

    def _take(self, number: int, origin: Trial | Point, outcome: Observation) -> Observation:
        if self._shows_the_whole(outcome):
            self._fail_the_shorter(outcome)
        report: Any = self.optimizer.tell if isinstance(origin, Trial) else self.optimizer.add
        try:
            report(origin, outcome)
        except WrongKindError as error:
            self._unlike[len(self.numbers)] = outcome
            outcome = Observation(failure=str(error), seconds=outcome.seconds, error=error)
            report(origin, outcome)
        self.numbers.append(number)
        self.seconds.append(outcome.seconds)
        self.n_evaluations += 1
        self.n_successes += outcome.failure is None
        return outcome

    def _shows_the_whole(self, outcome: Observation) -> bool:
        """Return whether the successes so far were cut short, and this one is no oddity."""
        history = self.optimizer._history
        example, size = history.example, outcome.residuals.size
        if example is None or size <= example.residuals.size or not self.n_successes:
            return False
        is_second = any(each.residuals.size >= size for each in self._unlike.values())
        return is_second or len(history.evaluations) - history.n_failures <= FEW_SUCCESSES

    def _fail_the_shorter(self, whole: Observation) -> None:
        before = enumerate(self.optimizer._history.evaluations)
        results = [(each.row, self._unlike.get(place, each.outcome)) for place, each in before]
        self.optimizer._restart(results, whole)
        self.n_successes = len(self.successes())

    def _take_event(self, origin: Trial | Point, event: Event) -> None:
        self._take(event["id"], origin, decode_outcome(event, self._options.scoring))

    def _start_from(self, events: list[Event], seed: int) -> None:
        """Begin a new search that knows the results among `events` that lie within the bounds."""
        self._reset(seed)
        for event in events:
            x = self._codec.decode(event["x"]) if event["event"] in ("result", "failure") else None
            if x is not None:
                self._take_event(x, event)

    def _replay(self, events: list[Event], seed: int) -> bool:
        """Repeat the calls since the search last began, and return whether they all matched."""
        began = max(
            (i for i, event in enumerate(events) if not event.get("replayed", 1)), default=0
        )
        self._start_from(events[:began], seed)
        for event in events[began:]:
            if event["event"] == "start":
                self._plan(event["max_evals"], event["max_generations"])
            elif event["event"] == "retry":
                self.optimizer.retry_failed()
            elif event["event"] not in ("check", "end"):
                if event["event"] == "ask":
                    self._open.update((event["id"], trial) for trial in self.optimizer.ask(1))
                trial = self._open.get(event["id"])
                if trial is None or json.dumps(self._codec.encode(trial.x)) != json.dumps(
                    event["x"]
                ):
                    return False
                if event["event"] != "ask":
                    del self._open[event["id"]]
                    self._take_event(trial, event)
        return True

    def _write(self, kind: str, **fields: Any) -> None:
        if self._journal:
            self._journal.append({"event": kind, **fields})

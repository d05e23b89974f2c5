"""The progress output of `verbose=True` and of `speciate minimize`."""

import sys
from typing import Any

from tqdm import tqdm

from speciate._messages import counted, plural
from speciate.optimization.history import Evaluation
from speciate.optimization.options import Options


class Progress:
    """Prints each improvement and failure on standard error, with a progress bar on a terminal."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._total = (options.max_evals or 0) + options.posterior_evals
        self._last_best_text = ""
        self._bar: Any = None

    def announce_checks(self, known: list[Evaluation]) -> None:
        """Announce the evaluations that are repeated, if one of them took over 2 seconds."""
        if any(evaluation.outcome.seconds > 2 for evaluation in known):
            numbers = ", ".join(str(evaluation.id) for evaluation in known)
            noun = plural(len(known), "evaluation")
            _print_line(f"Repeating {noun} {numbers}, to check that the result is unchanged.")

    def start(self, n_resumed: int) -> None:
        """Name the journal and open the bar. `n_resumed` evaluations came from the journal."""
        journal = self._options.journal
        if journal and n_resumed:
            _print_line(f"Resuming from {journal}, which holds {counted(n_resumed, 'evaluation')}.")
        elif journal:
            _print_line(f"Recording the evaluations in {journal}.")
        # disable=None hides the bar unless standard error is a terminal.
        self._bar = tqdm(
            total=self._total, initial=n_resumed, unit="eval", leave=False, disable=None
        )

    def show(self, state: Any) -> None:
        """Advance the bar after an evaluation, and print a line if it failed or was a new best."""
        best_text = self._describe_best(state)
        self._bar.set_postfix_str(f"{best_text}, {state.nfail} failed", refresh=False)
        self._bar.update()
        counter = f"{state.nfev}/{self._total}"
        if state.failure is not None:
            _print_line(f"{counter} failed: {state.failure}")
        elif best_text != self._last_best_text:
            _print_line(f"{counter} {best_text}")
        self._last_best_text = best_text

    def close(self) -> None:
        """Remove the progress bar."""
        if self._bar is not None:
            self._bar.close()

    def _describe_best(self, state: Any) -> str:
        """Return a few words on the best result so far, such as "best 0.25"."""
        if not state.feasible:
            return "no feasible point yet"
        if getattr(state.fun, "ndim", 0) == 2:  # shape (n_points, n_objectives)
            return f"Pareto front of {counted(len(state.fun), 'point')}"
        if "cost" in state:  # Only a fit to data has a cost.
            name = "total loss" if self._options.scoring.loss.is_robust else "sum of squares"
            return f"best {name} {state.sum_of_squares:.5g}"
        sign = next(iter(self._options.scoring.goals.values()), 1)  # -1 if negated to maximise
        return f"best {sign * state.fun:.5g}"


def _print_line(line: str) -> None:
    """Print above the bar. Control characters, which a program's output may hold, become spaces."""
    tqdm.write("".join(char if char.isprintable() else " " for char in line), sys.stderr)

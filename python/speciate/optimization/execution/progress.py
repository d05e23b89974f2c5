"""What `verbose=True` and the command say while a run goes on."""

import sys
from typing import Any

from tqdm import tqdm

from speciate.optimization.journal.verify import Record
from speciate.optimization.options import Options

# A check that takes longer is announced.
_NOTICED_SECONDS = 2


class Progress:
    """A line on standard error for each improvement and failure, and on a terminal a bar too."""

    def __init__(self, options: Options) -> None:
        self._options, self._standing = options, ""
        self._bar: Any = None

    def check(self, records: list[Record]) -> None:
        """Announce evaluations that are about to be repeated."""
        if any(each.outcome.seconds > _NOTICED_SECONDS for each in records):
            numbers = ", ".join(str(each.number) for each in records)
            _say(f"Checking {self._options.journal} by repeating run {numbers}")

    def start(self, n_resumed: int) -> None:
        """Begin, once a journal has been accepted."""
        if journal := self._options.journal:
            _say(
                f"Resuming after {n_resumed:,} runs from {journal}"
                if n_resumed
                else f"Recording runs in {journal}"
            )
        total = self._options.max_evals
        self._bar = tqdm(total=total, initial=n_resumed, unit="run", leave=False, disable=None)

    def show(self, state: Any) -> None:
        """Take the state after an evaluation, as a callback does."""
        standing = self._in_words(state)
        self._bar.set_postfix_str(f"{standing}, {state.nfail} failed", refresh=False)
        self._bar.update()
        if state.failure is not None or standing != self._standing:
            news = standing if state.failure is None else f"failed: {state.failure}"
            _say(f"{state.nfev}/{self._options.max_evals} {news}")
        self._standing = standing

    def close(self) -> None:
        """Remove the bar."""
        if self._bar is not None:
            self._bar.close()

    def _in_words(self, state: Any) -> str:
        if not state.feasible:
            return "no allowed point yet"
        if getattr(state.fun, "ndim", 0) == 2:
            return f"a front of {len(state.fun):,}"
        sign = next(iter(self._options.scoring.goals.values()), 1)
        if "cost" in state:
            return f"best sum of squares {state.sum_of_squares:.5g}"
        return f"best {sign * state.fun:.5g}"


def _say(line: str) -> None:
    # A program's last words may hold line breaks and terminal codes.
    tqdm.write("".join(char if char.isprintable() else " " for char in line), sys.stderr)

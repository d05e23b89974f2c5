"""The clock, the history and the progress bar of a search."""

import time
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from speciate._messages import option_name
from speciate._validation import check_positive

if TYPE_CHECKING:
    from tqdm import tqdm

#: The lists "population_size", "best_inertia" and "seconds", with one entry for each generation.
History: TypeAlias = dict[str, list[float]]


class Progress:
    """Tracks a fit from the moment of creation. As a context manager, it closes its bar on exit."""

    def __init__(self, max_time: float | None = None, verbose: bool = False) -> None:
        self._start = time.perf_counter()
        if max_time is not None:
            max_time = check_positive(option_name("max_time"), max_time)
        self.max_time = max_time
        self.history: History = {"population_size": [], "best_inertia": [], "seconds": []}
        self._bar: tqdm[NoReturn] | None = None
        if verbose:
            from tqdm import auto

            layout = "{l_bar}{bar}| {elapsed}{postfix}"
            self._bar = auto.tqdm(desc="clustering", total=1.0, bar_format=layout, miniters=0)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            if error is None:
                self._bar.n = 1.0  # Show the bar as complete.
            self._bar.close()

    def elapsed(self) -> float:
        """Return the seconds since the fit began."""
        return time.perf_counter() - self._start

    def seconds_left(self, fraction: float = 1.0) -> float | None:
        """Return the seconds until `fraction * max_time`, or None if there is no time limit."""
        return None if self.max_time is None else fraction * self.max_time - self.elapsed()

    def is_out_of_time(self, fraction: float = 1.0) -> bool:
        """Say whether there is a time limit, and `fraction` of it has passed."""
        return self.max_time is not None and self.elapsed() >= fraction * self.max_time

    def record_generation(self, population_size: int, inertia: float, fraction_done: float) -> None:
        """Add a generation to the history, and update the progress bar."""
        self.history["population_size"].append(population_size)
        self.history["best_inertia"].append(inertia)
        self.history["seconds"].append(self.elapsed())
        self.update_bar(inertia, fraction_done)

    def final_history(self, final_inertia: float) -> History:
        """Return the history, with the final inertia and time as those of its last generation.

        Inertias on a coreset tend to be too low, because the search overfits the coreset. The
        earlier entries are therefore scaled up to agree with the exact `final_inertia`.
        """
        *earlier, last = self.history["best_inertia"]
        ratio = max(1.0, final_inertia / last) if last > 0 else 1.0
        rescaled = [max(ratio * inertia, final_inertia) for inertia in earlier]
        self.history["best_inertia"] = [*rescaled, final_inertia]
        self.history["seconds"][-1] = self.elapsed()
        return self.history

    def update_bar(self, inertia: float, fraction_done: float) -> None:
        """Advance the progress bar. With a time limit, the bar follows the elapsed time instead."""
        if self._bar is not None:
            if self.max_time is not None:
                fraction_done = self.elapsed() / self.max_time
            self._bar.set_postfix_str(f"inertia {inertia:.6g}", refresh=False)
            self._bar.update(max(min(fraction_done, 1.0) - self._bar.n, 0))

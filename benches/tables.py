"""What the comparison scripts share: Markdown tables, and timing that spares the next contender."""

import time
import timeit

# OpenMP and BLAS threads spin for a while after their work, and would slow whoever runs next.
PAUSE = 0.15


def table(*header):
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def seconds(call):
    """The quickest of five batches of about 20 ms."""
    time.sleep(PAUSE)
    count = max(1, int(0.02 / timeit.timeit(call, number=1)))
    return min(timeit.repeat(call, number=count, repeat=5)) / count

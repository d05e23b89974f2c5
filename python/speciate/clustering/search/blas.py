"""Matrix products that give the same bits at any thread count."""

from functools import cache
from typing import Any


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Return a context for products: BLAS rounds by its thread count, and its idle threads spin."""
    return _blas().limit(limits=1, user_api="blas")

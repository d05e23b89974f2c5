"""Calling a user's callback in the form that its signature asks for."""

import inspect
from collections.abc import Callable
from typing import Any

from speciate.optimization.options import Callback


def adapt_callback(callback: Callback) -> Callable[[Any], object]:
    """Wrap a callback with any of SciPy's signatures, so that it takes only the result so far."""
    try:
        signature = inspect.signature(callback)
    except (TypeError, ValueError):  # A compiled function may have no signature.
        return callback
    names = list(signature.parameters)

    def accepts(n_arguments: int, *keywords: str) -> bool:
        try:
            signature.bind(*range(n_arguments), **dict.fromkeys(keywords))
        except TypeError:
            return False
        return True

    def needs_x(call: Callable[[Any], object]) -> Callable[[Any], object]:
        """Wrap `call` so that it is skipped until there is a best point."""
        return lambda result: None if result.x is None else call(result)

    if "intermediate_result" in names and accepts(0, "intermediate_result"):
        return lambda result: callback(intermediate_result=result)
    if "convergence" in names and accepts(1, "convergence"):  # differential_evolution
        return needs_x(lambda result: callback(result.x, convergence=0.0))  # 0: not converged
    if accepts(1):
        return needs_x(lambda result: callback(result.x)) if names[0] == "xk" else callback
    if accepts(2):  # trust-constr
        return needs_x(lambda result: callback(result.x, result))
    if accepts(3):  # dual_annealing, where 0 is the `context` argument
        return needs_x(lambda result: callback(result.x, result.fun, 0))
    raise ValueError(
        f"callback must take one argument, the result so far, but its signature is {signature}."
    )

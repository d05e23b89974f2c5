"""Support for each of the callback signatures that SciPy's optimisers use."""

import inspect
from collections.abc import Callable
from typing import Any

from speciate.optimization.options import Callback


def adapt_callback(callback: Callback) -> Callable[[Any], object]:
    """Wrap the user's callback so that it takes one argument: the state after an evaluation."""
    try:
        signature = inspect.signature(callback)
    except (TypeError, ValueError):  # A compiled function may have no signature.
        return callback
    names = list(signature.parameters)

    def accepts(*args: None, **keywords: None) -> bool:
        """Say whether the callback can be called with arguments in these positions and names."""
        try:
            signature.bind(*args, **keywords)
        except TypeError:
            return False
        return True

    def needs_x(call: Callable[[Any], object]) -> Callable[[Any], object]:
        """Wrap `call` so that it is skipped until there is a best point, `state.x`."""
        return lambda state: None if state.x is None else call(state)

    if "intermediate_result" in names and accepts(intermediate_result=None):
        return lambda state: callback(intermediate_result=state)
    if "convergence" in names and accepts(None, convergence=None):  # differential_evolution
        return needs_x(lambda state: callback(state.x, convergence=0.0))
    if accepts(None):
        return needs_x(lambda state: callback(state.x)) if names[0] == "xk" else callback
    if accepts(None, None):  # trust-constr
        return needs_x(lambda state: callback(state.x, state))
    if accepts(None, None, None):  # dual_annealing
        return needs_x(lambda state: callback(state.x, state.fun, 0))
    raise ValueError(
        f"callback must take one argument, the result so far, but its signature is {signature}."
    )

"""A whole optimisation in one call."""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

from speciate._validation import Seed
from speciate.optimization.execution.evaluate import Objective
from speciate.optimization.execution.loop import Run
from speciate.optimization.execution.workers import start_workers
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.file import Journal
from speciate.optimization.journal.fingerprint import describe_function
from speciate.optimization.journal.replay import JournaledOptimizer
from speciate.optimization.journal.verify import Check, Record, Verifier
from speciate.optimization.options import (
    DEFAULT_MAX_EVALS,
    Callback,
    Options,
    WarmStart,
    ZSchedule,
)
from speciate.optimization.space import Point, Space

if TYPE_CHECKING:
    from speciate.optimization.frame import Result


def minimize(
    fun: Callable[..., Any],
    bounds: Any,
    max_evals: int = DEFAULT_MAX_EVALS,
    method: str = "adaptive",
    x0: Any = None,
    rng: Seed = None,
    z: ZSchedule = None,
    tol: float | None = None,
    confidence: float = 0.95,
    noisy: bool = False,
    constraints: Any = (),
    workers: int | Executor = 1,
    timeout: float | None = None,
    max_time: float | None = None,
    journal: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    *,
    args: tuple[Any, ...] = (),
    warm_start: WarmStart = (),
    max_generations: int | None = None,
    population_size: int | None = None,
    max_pending: int | None = None,
    tag: str | None = None,
    accept_changes: bool = False,
    retry_failed: bool = False,
    verify: bool = True,
    as_printed: bool = False,
    keep: str | None = None,
    keep_share: float | None = None,
    rtol: float | None = None,
    verbose: bool = False,
) -> "Result":
    """Minimise an expensive function in few evaluations.

    An evaluation that raises, returns NaN, crashes its worker or times out is recorded as a
    failure, and the search goes on. If the first 15 all fail, the first one's error is raised,
    and sooner for a plain mistake, such as a result of the wrong type.
    If points that worked begin to fail, the run stops with its budget left. Ctrl-C returns
    the best result so far.

    Parameters
    ----------
    fun : called as `fun(x, *args)`; returns one number, or an `Outcome` with constraints.
    bounds : a list of (low, high) or `scipy.optimize.Bounds`, and `x` is an array; or a dict of
        name to `Real`, `Integer`, `Share` or `Categorical`, and `x` is a dict. A bare number is a
        fixed value.
    max_evals : the most evaluations to spend, counting failures and those in the journal.
    method : "adaptive", "similarity" (Park et al.) or "plain" (their GA with nothing dropped).
    x0 : the first point to evaluate, and the search's start. What it leaves out, or gives as None,
        starts in the middle.
    rng : a seed or a NumPy generator. With one worker, it fixes the result.
    z : the Z-confidence: a number, or a function of progress such as `schedules.linear(3, 1)`.
    tol, rtol : stop once the best value is within `tol`, plus the share `rtol` of itself, of a
        local minimum's. Without either the whole budget is spent.
    confidence : the probability with which that must hold.
    noisy : whether one point can give different values. Only then is a point ever repeated.
    constraints : SciPy's constraint objects, or callables that return True, or numbers of at
        least zero, where a point is allowed. No other point is evaluated.
    workers : a number of local processes (-1 for one a core), any `concurrent.futures.Executor`,
        or a Dask client. With 1 and no `timeout`, `fun` runs in the caller's own thread.
    timeout : seconds after which one evaluation is ended, with the processes that it started.
    max_time : seconds after which this call starts no further evaluation.
    journal : a file that records every evaluation. The same call again resumes from it, once
        `fun` has given the same value at its best point.
    callback : called after each evaluation with the best `x` and `fun` so far, `nfev`, `nfail`
        and `nit`, and the `failure` of this one (or None), in an `OptimizeResult`. Return True or
        raise StopIteration to stop. SciPy's `callback(xk)` and `callback(xk, convergence)`
        work too.
    args : further arguments of `fun`.
    warm_start : an earlier result, or pairs of a point and its value. They cost none of the budget.
    max_generations, population_size : the most generations, and the size of the first.
    max_pending : how many evaluations an `Executor` is given at once; by default, its size.
    tag : a version of whatever `fun` depends on. If this, the bounds, the code of `fun` or `args`
        differ from the journal's, two more points are checked; with `noisy`, it is refused.
    accept_changes : resume although a value differs, because the old results still hold.
    verify : whether to check a journal by evaluating. Checks do not count against `max_evals`.
    retry_failed : evaluate the journal's failed points again, within `max_evals`.
    as_printed, keep, keep_share : options of `method="similarity"`: leave out the repairs to the
        paper's rule; evaluate the "farther" or "nearer" of a pair; solve Z from a share to keep.
    verbose : whether to print each improvement and failure on standard error.

    Returns
    -------
    A `scipy.optimize.OptimizeResult` as `Optimizer.result` describes it, with `seed` and `checks`
    too. Its `history` begins with the warm start, and has each evaluation's "id" and "seconds".

    Examples
    --------
    >>> result = minimize(lambda x: (x[0] - 1) ** 2 + x[1] ** 2, [(-5, 5)] * 2, 60, rng=0)
    >>> result.nfev, bool(result.fun < 1e-6)
    (60, True)
    """
    options = Options(
        Space(bounds), Scoring(Kind.VALUE), max_evals=max_evals, method=method, x0=x0, rng=rng, z=z,
        tol=tol, confidence=confidence, noisy=noisy, constraints=constraints, workers=workers,
        timeout=timeout, max_time=max_time, journal=journal, callback=callback,
        warm_start=warm_start, max_generations=max_generations, population_size=population_size,
        max_pending=max_pending, tag=tag, accept_changes=accept_changes, retry_failed=retry_failed,
        verify=verify, as_printed=as_printed, keep=keep, keep_share=keep_share,
        rtol=rtol, verbose=verbose,
    )  # fmt: skip
    return _optimize_function(fun, args, options)


def least_squares(
    residuals: Callable[..., Any],
    bounds: Any,
    max_evals: int = DEFAULT_MAX_EVALS,
    method: str = "adaptive",
    x0: Any = None,
    rng: Seed = None,
    z: ZSchedule = None,
    tol: float | None = None,
    confidence: float = 0.95,
    noisy: bool = False,
    constraints: Any = (),
    workers: int | Executor = 1,
    timeout: float | None = None,
    max_time: float | None = None,
    journal: str | os.PathLike[str] | None = None,
    callback: Callback | None = None,
    *,
    args: tuple[Any, ...] = (),
    warm_start: WarmStart = (),
    max_generations: int | None = None,
    population_size: int | None = None,
    max_pending: int | None = None,
    tag: str | None = None,
    accept_changes: bool = False,
    retry_failed: bool = False,
    verify: bool = True,
    as_printed: bool = False,
    keep: str | None = None,
    keep_share: float | None = None,
    rtol: float | None = None,
    verbose: bool = False,
    loss: str = "linear",
    f_scale: float = 1.0,
) -> "Result":
    """Fit an expensive model, given a function that returns its vector of residuals.

    It takes all of `minimize`'s options, and needs far fewer evaluations than `minimize` does on
    the summed squares, because it models each residual.

    Parameters
    ----------
    loss, f_scale : as in SciPy: "linear", "soft_l1", "huber", "cauchy" or "arctan", and the size
        from which a residual counts as an outlier.

    Returns
    -------
    As `minimize`. As in SciPy, `fun` is the residual vector at `x`, and `cost` is half its
    `sum_of_squares`. `stderr` has the parameters' standard errors, where the data determine them,
    with `covariance` and `correlation`. `jac` is the Jacobian, or None if it is not known.
    `sensitivity` is the residuals' root mean square change for 1% of each parameter, and
    `autocorrelation` says how alike neighbouring residuals are.

    Examples
    --------
    >>> import numpy as np
    >>> t = np.linspace(0, 4, 9)
    >>> measured = 2 * np.exp(-0.5 * t)
    >>> fit = least_squares(lambda p: p[0] * np.exp(-p[1] * t) - measured, [(0, 5)] * 2, 60, rng=0)
    >>> fit.x.round(3)
    array([2. , 0.5])
    """
    options = Options(
        Space(bounds, may_be_ends=True), Scoring(Kind.RESIDUALS, Loss(loss, f_scale)),
        max_evals=max_evals, method=method, x0=x0, rng=rng, z=z,
        tol=tol, confidence=confidence, noisy=noisy, constraints=constraints, workers=workers,
        timeout=timeout, max_time=max_time, journal=journal, callback=callback,
        warm_start=warm_start, max_generations=max_generations, population_size=population_size,
        max_pending=max_pending, tag=tag, accept_changes=accept_changes, retry_failed=retry_failed,
        verify=verify, as_printed=as_printed, keep=keep, keep_share=keep_share,
        rtol=rtol, verbose=verbose,
    )  # fmt: skip
    return _optimize_function(residuals, args, options)


def calibrate(
    model: Callable[..., Any],
    measured: Any,
    bounds: Any,
    sigma: Any = None,
    loss: str = "linear",
    max_evals: int = DEFAULT_MAX_EVALS,
    *,
    f_scale: float = 1.0,
    absolute_sigma: bool = False,
    args: tuple[Any, ...] = (),
    **options: Any,
) -> "Result":
    """Fit an expensive model to measurements.

    A journal keeps the predictions, so other measurements, `sigma` or `loss` cost no simulation.

    Parameters
    ----------
    model : called as `model(x, *args)`; returns what `measured` measures, or that in an `Outcome`.
    measured : an array, a dict of arrays, or a pandas or polars table, with NaN for gaps. Names and
        an index are matched where both sides have them.
    sigma : the measurements' standard deviations: one number, one a column, or one each.
    loss, f_scale : as in `least_squares`. `f_scale` counts in `sigma`.
    absolute_sigma : whether the standard errors follow from `sigma` alone. By default it only
        weighs, and they follow from the residuals, as in SciPy's `curve_fit`.
    bounds, max_evals, args, options : as in `minimize`.

    Returns
    -------
    As `least_squares`, whose residuals are `(predicted - measured) / sigma` without the gaps.
    `predicted` has the form of `measured`, and `series` holds both for each curve.

    Examples
    --------
    >>> import numpy as np
    >>> t = np.arange(5.0)
    >>> fit = calibrate(lambda p: p[0] * t + p[1], [1, 3, np.nan, 7, 9], [(0, 5)] * 2, max_evals=20)
    >>> fit.predicted.round(3)
    array([1., 3., 5., 7., 9.])
    """
    scoring = Scoring(
        Kind.RESIDUALS, Loss(loss, f_scale), Measured.of(measured, sigma), bool(absolute_sigma)
    )
    space = Space(bounds, may_be_ends=True)
    checked = _options("calibrate", space, scoring, max_evals=max_evals, **options)
    return _optimize_function(model, args, checked)


def pareto(
    objectives: Callable[..., Any],
    bounds: Any,
    max_evals: int = DEFAULT_MAX_EVALS,
    rng: Seed = None,
    *,
    args: tuple[Any, ...] = (),
    **options: Any,
) -> "Result":
    """Find the trade-offs between two to four expensive objectives.

    Parameters
    ----------
    objectives : called as `objectives(x, *args)`; returns 2 to 4 numbers to minimise, or those in
        an `Outcome`.
    bounds, max_evals, rng, args, options : as in `minimize`. `tol` and `rtol` stop it once no new
        point has moved the front by more than that for a while.

    Returns
    -------
    As `minimize`, but `x` and `fun` have a row for each allowed point that no other dominates, in
    the order of the first objective. So have `constraints` and `info`. With names, `x` is a list of
    dicts.

    Examples
    --------
    >>> front = pareto(lambda x: (x[0] ** 2, (x[0] - 1) ** 2), [(-5, 5)], 20, rng=0)
    >>> len(front.fun) > 10, bool(abs(front.x - 0.5).max() < 0.6)
    (True, True)
    """
    scoring = Scoring(Kind.OBJECTIVES)
    checked = _options("pareto", Space(bounds), scoring, max_evals=max_evals, rng=rng, **options)
    return _optimize_function(objectives, args, checked)


def _options(caller: str, space: Space, scoring: Scoring, /, **given: Any) -> Options:
    if unknown := given.keys() - {each.name for each in fields(Options)[2:]}:
        raise TypeError(f"{caller}() got an unexpected keyword argument {min(unknown)!r}")
    return Options(space, scoring, **given)


def _optimize_function(function: Any, args: Any, options: Options) -> "Result":
    if not callable(function):
        raise ValueError(f"the objective must be a function, not {function!r:.80}")
    args = tuple(args) if isinstance(args, tuple | list) else (args,)
    identity = {} if options.journal is None else describe_function(function, args)
    return optimize(partial(_call, function, args), identity, options)


def _call(function: Callable[..., Any], args: tuple[Any, ...], _number: int, x: Point) -> Any:
    return function(x, *args)


def optimize(
    call: Callable[[int, Point], Any],
    identity: dict[str, str],
    options: Options,
    *,
    from_command: bool = False,
    inputs: contextlib.AbstractContextManager[object] | None = None,
) -> "Result":
    """Minimise `call`, which takes an evaluation's number and its point.

    `identity` is what a journal compares to tell this objective from another. A run
    `from_command` always uses worker processes, which end their programs when the run ends.
    `inputs` is held while the journal is.
    """
    journaled = JournaledOptimizer(options)
    workers = start_workers(Objective(call, options.scoring), options, isolate=from_command)
    progress = None
    if options.verbose:
        from speciate.optimization.execution.progress import Progress  # tqdm is slow to load.

        progress = Progress(options)
    run = Run(journaled, workers, options, progress.show if progress else None)

    def check(records: list[Record]) -> Iterator[Check]:
        if progress:
            progress.check(records)
        return run.check(records)

    with contextlib.ExitStack() as stack:
        journal = None
        if options.journal is not None:
            journal = stack.enter_context(contextlib.closing(Journal(options.journal)))
        stack.enter_context(inputs or contextlib.nullcontext())
        stack.callback(workers.close)
        if progress:
            stack.callback(progress.close)

        def begin() -> None:
            if journal is not None:
                journaled.resume(journal, identity, Verifier(options, check, from_command))
            if progress:
                progress.start(journaled.n_resumed)

        return run.finish(begin)

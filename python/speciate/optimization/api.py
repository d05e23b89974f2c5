"""The functions that run a whole optimisation: minimize, least_squares, calibrate and pareto."""

import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

from speciate._validation import Seed
from speciate.optimization.execution.evaluate import Objective
from speciate.optimization.execution.loop import Run
from speciate.optimization.goal.loss import Loss
from speciate.optimization.goal.measured import Measured
from speciate.optimization.goal.numbers import WrongKindError
from speciate.optimization.goal.observation import Kind
from speciate.optimization.goal.scoring import Scoring
from speciate.optimization.journal.file import Journal
from speciate.optimization.journal.fingerprint import describe_function
from speciate.optimization.options import (
    DEFAULT_MAX_EVALS,
    OPTION_NAMES,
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

    An evaluation fails if it raises an exception, returns NaN, crashes its worker or times out. The
    failure is recorded and the search continues. If the first 15 evaluations all fail, the first
    error is raised. An obvious mistake, such as a result of the wrong type, is raised sooner. If
    points that succeeded before begin to fail, the run stops without using the rest of its budget.
    Ctrl-C returns the best result so far.

    Parameters
    ----------
    fun : the objective, called as `fun(x, *args)`. It returns one number, or an `Outcome` that
        also has constraints.
    bounds : a list of (low, high) pairs or a `scipy.optimize.Bounds`, in which case `x` is an
        array. Or a dict that maps names to pairs, `Real`, `Integer`, `Share` or `Categorical`, in
        which case `x` is a dict. A single number fixes a parameter at that value.
    max_evals : the maximum number of evaluations, including failures and those in the journal.
    method : "adaptive" (surrogate-based), "similarity" (the genetic algorithm of Park et al., which
        skips similar candidates) or "plain" (the same algorithm, evaluating every candidate).
    x0 : the start point, which is evaluated first. A parameter that is omitted from a dict, or is
        None in a list, starts in the middle of its range.
    rng : a seed or a NumPy generator. With one worker, the same seed gives the same result.
    z : the Z-confidence, which is the half-width of the method's intervals in standard deviations.
        It is a number, or a function of progress from 0 to 1 such as `schedules.linear(3, 1)`.
    tol, rtol : stop once the best value is within `tol + rtol * abs(value)` of a local minimum.
        If neither is given, the whole budget is used.
    confidence : the confidence level of that stopping test and, with noise, of `feasible`.
    noisy : whether the same point can give different values. The result is then an estimated mean.
        If the search detects noise, it continues as if this were True.
    constraints : SciPy's constraint objects, or cheap callables. Where a point is feasible, a
        callable returns True, or numbers that are all at least zero. Only feasible points are
        evaluated.
    workers : a number of local processes (-1 for one per core), a `concurrent.futures.Executor`, a
        submitit executor, or a Dask client or cluster. With 1 worker and no `timeout`, `fun` runs
        in the calling thread.
    timeout : the seconds after which an evaluation is terminated, along with its child processes.
    max_time : the seconds after which this call starts no more evaluations.
    journal : a file that records every evaluation. Repeating the call resumes from this file,
        after a check that `fun` still gives the recorded value at the best point.
    callback : a function that is called after each evaluation with an `OptimizeResult`. This has
        the best `x` and `fun` so far, `nfev`, `nfail`, `nit`, and the latest evaluation's `failure`
        (or None). Return True or raise StopIteration to stop the run. In indexing and in NumPy, the
        result stands for its `x`, so SciPy's `callback(x)` works. A parameter that is named `xk`
        gets `x` itself, and SciPy's forms with more parameters work too.
    args : further arguments of `fun`.
    warm_start : an earlier result, or (point, value) pairs. They do not count against `max_evals`.
        The best is evaluated again first. If its value differs, the search only starts there.
    max_generations : the maximum number of generations.
    population_size : the number of candidates in the first generation.
    max_pending : how many evaluations are submitted to an `Executor` at once. The default is its
        number of workers. A submitit executor has no default.
    tag : a version label for anything else that `fun` depends on. If the tag, the bounds, the code
        of `fun` or `args` differ from those in the journal, two more points are checked before
        resuming. With `noisy`, such a journal is rejected.
    accept_changes : whether to resume even if a checked value differs from the journal's. The old
        results then stay in the history, but the search and the best result use only new ones.
    verify : whether to check a journal and a warm start by evaluating known points again. These
        evaluations do not count against `max_evals`.
    retry_failed : whether to evaluate the journal's failed points again, within `max_evals`.
    as_printed : for `method="similarity"`, use the paper's rule without this package's corrections.
    keep : for `method="similarity"`, which of two similar candidates to evaluate: the one that is
        "farther" from the reference point, or the one that is "nearer".
    keep_share : for `method="similarity"`, choose Z so that this fraction of each generation is
        evaluated.
    verbose : whether to print each improvement and failure to standard error.

    Returns
    -------
    A `scipy.optimize.OptimizeResult` with the fields that `Optimizer.result` describes, plus `seed`
    and `checks`. Its `history` begins with the warm start, and also has the "id" and "seconds" of
    each evaluation.

    Examples
    --------
    >>> result = minimize(lambda x: (x[0] - 1) ** 2 + x[1] ** 2, [(-5, 5)] * 2, 60, rng=0)
    >>> result.nfev, bool(result.fun < 1e-6)
    (60, True)
    """
    return _optimize_function(fun, Space(bounds), Scoring(Kind.VALUE), locals())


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
    posterior_evals: int = 0,
    correlated_noise: bool | None = None,
) -> "Result":
    """Fit an expensive model, given a function that returns its vector of residuals.

    It accepts all the options of `minimize`. Because it models each residual, it needs far fewer
    evaluations than `minimize` needs for the sum of squares.

    Parameters
    ----------
    loss : the loss function, as in SciPy: "linear", "soft_l1", "huber", "cauchy" or "arctan".
    f_scale : the size above which a robust loss treats a residual as an outlier.
    posterior_evals : the most evaluations to spend on `posterior`, after those of `max_evals`.
        About 25 for each parameter are usually enough, and fewer are used if they suffice.
    correlated_noise : whether the posterior models the noise as an AR(1) process. By default it
        does if neighbouring residuals are significantly correlated.

    Returns
    -------
    A result like that of `minimize`. As in SciPy, `fun` is the residual vector at `x`, and `cost`
    is half of `sum_of_squares`, which with a robust loss is the total loss. `stderr`, `covariance`
    and `correlation` describe the uncertainty of the parameters that the data determine. `jac` is
    the Jacobian, or None if it is not known. `sensitivity` is the root mean square change of the
    residuals for a 1% change of each parameter. `autocorrelation` is the correlation between
    neighbouring residuals. `statistics` has "n", "dof", "rmse", "r2" and "aic". `posterior` is a
    `Posterior` with intervals and bands, or None without `posterior_evals`.

    Examples
    --------
    >>> import numpy as np
    >>> t = np.linspace(0, 4, 9)
    >>> measured = 2 * np.exp(-0.5 * t)
    >>> fit = least_squares(lambda p: p[0] * np.exp(-p[1] * t) - measured, [(0, 5)] * 2, 60, rng=0)
    >>> fit.x.round(3)
    array([2. , 0.5])
    """
    space = Space(bounds, allow_scipy_form=True)
    scoring = Scoring(
        Kind.RESIDUALS, Loss(loss, f_scale), correlated_noise=_optional_flag(correlated_noise)
    )
    return _optimize_function(residuals, space, scoring, locals())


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
    holdout: Any = None,
    posterior_evals: int = 0,
    correlated_noise: bool | None = None,
    args: tuple[Any, ...] = (),
    **options: Any,
) -> "Result":
    """Fit an expensive model to measurements.

    A journal stores the model's predictions. If you change the measured values, `sigma` or `loss`,
    the recorded simulations are therefore reused.

    Parameters
    ----------
    model : called as `model(x, *args)`. It returns a prediction of each measured value, either
        directly or in an `Outcome`.
    measured : an array, a dict of arrays, or a pandas or polars table, with NaN for missing values.
        Predictions are matched by column name and by index if both sides have them.
    sigma : the standard deviations of the measurements: one number, one per column, or one per
        measurement.
    loss, f_scale : as in `least_squares`. `f_scale` is in units of `sigma`.
    absolute_sigma : whether the standard errors are computed from `sigma` alone. By default `sigma`
        gives only relative weights, and the noise level is estimated from the residuals, as in
        SciPy's `curve_fit`.
    holdout : True for each measurement that is left out of the fit, and only scored. It has the
        form of `measured`, or one entry for each row.
    posterior_evals, correlated_noise : as in `least_squares`. Unless `absolute_sigma` is set, each
        series has its own unknown noise level in the posterior.
    bounds, max_evals, args, options : as in `minimize`.

    Returns
    -------
    A result like that of `least_squares`. The residuals are `(predicted - measured) / sigma`,
    without the missing values. `predicted` has the best predictions in the form of `measured`.
    `series` has the measurements, predictions and residuals of each curve. With `absolute_sigma`,
    `statistics` also has "chi2" and "p_value". `holdout_statistics` has "n", "rmse" and "r2".

    Examples
    --------
    >>> import numpy as np
    >>> t = np.arange(5.0)
    >>> fit = calibrate(lambda p: p[0] * t + p[1], [1, 3, np.nan, 7, 9], [(0, 5)] * 2, max_evals=20)
    >>> fit.predicted.round(3)
    array([1., 3., 5., 7., 9.])
    """
    _reject_unknown("calibrate", options)
    data = Measured.from_data(measured, sigma)
    if holdout is not None:
        data = data.with_holdout(holdout)
    if absolute_sigma and sigma is None:
        raise ValueError(
            "absolute_sigma=True needs sigma, the standard deviation of the measurements. Pass "
            "sigma, or leave out absolute_sigma to estimate the noise from the residuals."
        )
    scoring = Scoring(
        Kind.RESIDUALS,
        Loss(loss, f_scale),
        data,
        bool(absolute_sigma),
        correlated_noise=_optional_flag(correlated_noise),
    )
    space = Space(bounds, allow_scipy_form=True)
    return _optimize_function(model, space, scoring, locals() | options)


def pareto(
    objectives: Callable[..., Any],
    bounds: Any,
    max_evals: int = DEFAULT_MAX_EVALS,
    rng: Seed = None,
    *,
    args: tuple[Any, ...] = (),
    **options: Any,
) -> "Result":
    """Find the Pareto front (the best trade-offs) of two to four expensive objectives.

    Parameters
    ----------
    objectives : called as `objectives(x, *args)`. It returns 2 to 4 numbers to minimise, either
        directly or in an `Outcome`.
    bounds, max_evals, rng, args, options : as in `minimize`. With `tol` or `rtol`, the run stops
        once a series of new points has not moved the front by more than that tolerance.

    Returns
    -------
    A result like that of `minimize`, but `x`, `fun`, `constraints` and `info` have one entry for
    each feasible, non-dominated point, sorted by the first objective. If the parameters have names,
    `x` is a list of dicts.

    Examples
    --------
    >>> front = pareto(lambda x: (x[0] ** 2, (x[0] - 1) ** 2), [(-5, 5)], 20, rng=0)
    >>> len(front.fun) > 10, bool(abs(front.x - 0.5).max() < 0.6)
    (True, True)
    """
    _reject_unknown("pareto", options)
    scoring = Scoring(Kind.OBJECTIVES)
    return _optimize_function(objectives, Space(bounds), scoring, locals() | options)


def _optional_flag(value: object) -> bool | None:
    if value not in (None, True, False):
        raise ValueError(f"correlated_noise must be True, False or None, but got {value!r}.")
    return None if value is None else bool(value)


def _reject_unknown(caller: str, options: dict[str, Any]) -> None:
    if unknown := options.keys() - OPTION_NAMES:
        raise TypeError(f"{caller}() got an unexpected keyword argument {min(unknown)!r}")


def _optimize_function(
    function: Callable[..., Any], space: Space, scoring: Scoring, arguments: dict[str, Any]
) -> "Result":
    """Minimise `function(x, *args)`, given the caller's `arguments` by name."""
    options, args = Options.from_arguments(space, scoring, arguments), arguments["args"]
    if not callable(function):
        raise ValueError(f"The objective must be a function, but got {function!r:.80}.")
    args = tuple(args) if isinstance(args, tuple | list) else (args,)  # as in SciPy
    # A journal stores `identity`, in order to detect that the function or `args` has changed.
    identity = {} if options.journal is None else describe_function(function, args)
    result = optimize(partial(_call_objective, function, args), identity, options)
    result.provenance.add_subject(
        {"function": getattr(function, "__name__", type(function).__name__)}
    )
    return result


def _call_objective(function: Callable[..., Any], args: tuple[Any, ...], _id: int, x: Point) -> Any:
    """Call `function(x, *args)`. Only an external program needs `_id`, the evaluation's number."""
    try:
        return function(x, *args)
    except TypeError as error:
        is_from_function_body = error.__traceback__ and error.__traceback__.tb_next
        if is_from_function_body or "positional argument" not in str(error):
            raise
        raise WrongKindError(
            f"{error}. The function is called as f(x, *args), where the one argument x is an array "
            "or a dict that holds all the parameters."
        ) from None


def optimize(
    call: Callable[[int, Point], Any],
    identity: dict[str, str],
    options: Options,
    *,
    isolate: bool = False,
    inputs: contextlib.AbstractContextManager[object] | None = None,
) -> "Result":
    """Start the workers, resume from the journal if there is one, and minimise `call(id, x)`.

    `identity` describes the objective, so that a journal can detect a change of objective. With
    `isolate`, evaluations always run in worker processes, which terminate their programs when
    the run ends. The context `inputs` (a program's files) is entered while the journal is locked.
    """
    run = Run(Objective(call, options.scoring), options, isolate)
    with contextlib.ExitStack() as stack:
        journal = None
        if options.journal is not None:
            journal = stack.enter_context(contextlib.closing(Journal(options.journal)))
        stack.enter_context(inputs or contextlib.nullcontext())
        stack.callback(run.close)
        return run.execute(journal, identity)

"""Building a `Posterior` from the sampler, and describing it."""

from itertools import compress

import numpy as np
import pandas as pd
from scipy.special import ndtri

from speciate._messages import counted, listed, option_name
from speciate._validation import FloatArray
from speciate.optimization.frame import Result
from speciate.optimization.parameters import Categorical
from speciate.optimization.posterior.noise import profile_depths
from speciate.optimization.posterior.posterior import PROFILE_LEVELS, Posterior, PredictionDraws
from speciate.optimization.posterior.rounds import Rounds

N_PREDICTION_DRAWS = 2_000


def add_posterior(result: Result, rounds: Rounds) -> None:
    """Set a fit's `posterior`, and add its message to the result's notes."""
    result["posterior"] = posterior = _build_posterior(rounds)
    for key in ("note", "message"):
        result[key] = f"{result[key]} {posterior.message}".strip()


def _build_posterior(rounds: Rounds) -> Posterior:
    """Draw the final samples, and find the profile intervals."""
    rounds.catch_up()
    space = rounds.space
    points = rounds.sampler.draws()
    if not points:  # No chain found a point that is predicted to be feasible.
        assert rounds.state.history.best is not None
        points = [space.to_unit(rounds.state.history.best.row).tolist()]
    rows = [space.from_unit(np.array(unit)) for unit in points]
    names = space.names or [f"x{index}" for index in range(len(space.parameters))]
    samples = pd.DataFrame(list(map(space.point, rows)), columns=names)
    profile = _profile_ends(rounds)
    open_ends: dict[str, tuple[str, ...]] = {}
    for side, ends in zip(
        ("lower", "upper"), profile[1 + PROFILE_LEVELS.index(0.95)].T, strict=True
    ):
        for index, reached in space.active_bounds(tuple(ends)).items():
            if reached == side:
                open_ends[names[index]] = (*open_ends.get(names[index], ()), side)
    open_ends = {name: open_ends[name] for name in names if name in open_ends}

    assert rounds.state.history.best is not None
    low, high = profile[1 + PROFILE_LEVELS.index(0.95)].T
    best = np.array(rounds.state.history.best.row)
    outside = list(
        compress(names, (best < low - 0.1 * (high - low)) | (best > high + 0.1 * (high - low)))
    )

    chosen = np.linspace(0, len(points) - 1, min(len(points), N_PREDICTION_DRAWS)).astype(int)
    points = [points[index] for index in chosen]
    noise_draws = np.array(rounds.sampler.draw_noise(points))  # (n_draws, n_groups, 2)
    medians = np.median(noise_draws, axis=0)
    by_series = {name: medians[i] for i, group in enumerate(rounds.noise.groups) for name in group}
    noise = pd.DataFrame.from_dict(by_series, "index", columns=["level", "autocorrelation"])
    return Posterior(
        samples,
        converged=rounds.has_converged,
        message=_describe(rounds, open_ends, noise, outside),
        nfev=rounds.n_spent,
        open_ends=open_ends,
        noise=noise.loc[list(rounds.noise.curves)],
        _profile=profile,
        _draws=_draw_predictions(rounds, points, noise_draws[..., 0]),
        _measured=rounds.state.history.scoring.measured,
    )


def _profile_ends(rounds: Rounds) -> FloatArray:
    """Return `Posterior._profile`."""
    space, history = rounds.space, rounds.state.history
    assert history.best is not None
    depths = profile_depths(history, PROFILE_LEVELS)
    directions = space.parameter_directions(history.best.row)
    varying = np.flatnonzero(directions.any(axis=1))
    found = rounds.sampler.profile(directions[varying].tolist(), depths)
    most_likely, *rows = (space.from_unit(np.array(unit)) for unit in found)
    ends = np.broadcast_to(np.array(most_likely)[:, None], (len(depths) + 1, len(directions), 2))
    ends = ends.copy()
    extremes = np.reshape(rows, (len(depths), len(varying), 2, len(directions)))
    for position, index in enumerate(varying):
        ends[1:, index] = extremes[:, position, :, index]
    ends[:, [isinstance(parameter, Categorical) for parameter in space.parameters]] = np.nan
    return ends


def _draw_predictions(
    rounds: Rounds, points: list[list[float]], levels: FloatArray
) -> PredictionDraws:
    """Emulate the model's outputs at `points`. `levels` has each point's noise level by group."""
    weights = rounds.sampler.smoother(points)
    used = np.flatnonzero(weights.any(axis=0))
    weights = weights[:, used]
    outputs = np.array([rounds.evaluations[index].outcome.returned for index in used])
    if outputs.shape[1] < len(used):  # The draws themselves take less memory than their factors.
        weights, outputs = weights @ outputs, np.eye(outputs.shape[1])
        outputs[:, np.isnan(weights).any(axis=0)] = np.nan
        weights = np.nan_to_num(weights)

    # Evenly spaced normal quantiles, which all values share, give smooth bands.
    deviates = ndtri((np.arange(len(points)) + 0.5) / len(points))
    deviates = np.random.default_rng(rounds.state.seed).permutation(deviates)
    noise = deviates[:, None] * levels
    groups, sigma = np.zeros(outputs.shape[1], int), np.ones(outputs.shape[1])
    scoring = rounds.state.history.scoring
    if scoring.measured:
        # A series without fitted values has no noise level, unless sigma gives it.
        unknown = deviates if scoring.absolute_sigma else np.full(len(points), np.nan)
        noise = np.column_stack([noise, unknown])
        group_of = {name: i for i, names in enumerate(rounds.noise.groups) for name in names}
        for name, _, part in scoring.measured.series():
            groups[part] = group_of.get(name, -1)
            given = pd.Series(scoring.measured.sigma[part])
            # Where nothing was measured, sigma may be missing too.
            sigma[part] = given.where(given > 0).interpolate(limit_direction="both")
    return PredictionDraws(weights, outputs, noise, groups, sigma)


def _describe(
    rounds: Rounds, open_ends: dict[str, tuple[str, ...]], noise: pd.DataFrame, outside: list[str]
) -> str:
    """Return `Posterior.message`."""
    evaluations = counted(rounds.n_spent, "more evaluation")
    if not rounds.state.was_fit_finished:
        sentences = [
            "The posterior has not converged, because the fit has not reached a minimum, so the "
            f"intervals may be wrong. Increase {option_name('max_evals')}."
        ]
    elif not rounds.has_converged:
        sentences = [
            f"The posterior has not converged: after {evaluations}, its surrogate is not "
            f"confirmed, so the intervals may be wrong. Increase {option_name('posterior_evals')}."
        ]
    else:
        sentences = [f"The posterior converged after {evaluations}."]
    if open_ends:
        limits = [f"{name} ({' and '.join(sides)})" for name, sides in open_ends.items()]
        sentences.append(f"These ends of the 95% intervals go to the bound: {listed(limits)}.")
    if rounds.has_converged and outside:
        sentences.append(
            f"The best fit lies outside the 95% interval of {listed(outside)}, because least "
            "squares does not use the posterior's noise model. Report the intervals "
            "with their medians."
        )
    if rounds.noise.is_correlated:
        sentences.append(
            "The posterior allows for correlated noise, with an AR(1) coefficient of up to "
            f"{noise['autocorrelation'].max():.2f}."
        )
    return " ".join(sentences)

//! Every number of the adaptive search that was chosen, and not derived. Guards against rounding
//! and overflow stay beside the code that they guard.
//!
//! Each number is followed by its source. `benches/tune.py` reads the table, and tunes the numbers
//! of one source. No published figure uses the problems on which a number was tuned.
//!
//! | Source | The number was |
//! |---|---|
//! | `Bbob` | Tuned on BBOB's instances 4 to 15 |
//! | `Basins` | Tuned on those instances of f15 to f24, the functions with many basins |
//! | `Small` | Tuned on the random problems of `benches/tuning_problems.py`, with small budgets |
//! | `Models` | Chosen with `benches/compare_models.py --data friedman` |
//! | `Fits` | Tuned on synthetic least-squares fits |
//! | `Designs` | Tuned on constrained problems of `benches/designs.py` |
//! | `Fronts` | Tuned on problems of `benches/compare_fronts.py` |
//! | `Posteriors` | Tuned with `benches/compare_posteriors.py --tuning`, on synthetic fits |
//! | `Hand` | Set by hand, on problems like those in `tests/optimization` |
//!
//! A length "per axis" is a fraction of the box, which is multiplied by the root of the dimension
//! d. The "spread" is the typical difference between a value and the best one (`Archive::spread`).

macro_rules! table {
    ($($(#[$meaning:meta])+ $name:ident = $value:literal, $source:ident;)*) => {
        pub struct Tuning { $($(#[$meaning])+ pub $name: f64,)* }

        #[cfg(not(feature = "tuning"))]
        pub const TUNED: Tuning = Tuning { $($name: $value,)* };

        /// In a build for `tune.py`, the variable `SPECIATE_name` replaces a number.
        #[cfg(feature = "tuning")]
        pub static TUNED: std::sync::LazyLock<Tuning> = std::sync::LazyLock::new(|| Tuning {
            $($name: std::env::var(concat!("SPECIATE_", stringify!($name)))
                .map_or($value, |text| text.parse().expect("a number")),)*
        });
    };
}

table! {
    // The initial design
    /// The initial design's step per axis.
    design_step = 0.18, Bbob;
    /// The longest step of the initial design, as a fraction of the box.
    max_design_step = 0.4, Small;
    /// The initial design's step, as a fraction of the box, once a constraint has been violated.
    constrained_design_step = 0.125, Designs;
    /// A fit also tries the box's centre, unless its first step predicts a reduction by this
    /// fraction.
    good_start_reduction = 0.9, Hand;

    // Measuring the parameters' scales
    /// The first step along each axis, as a fraction of the parameter's length scale.
    scaling_step = 0.01, Hand;
    /// The first step along each axis in a least-squares fit, where it serves as a finite
    /// difference.
    fit_scaling_step = 0.003, Hand;
    /// A step along an axis is repeated if it should be longer or shorter by this factor.
    scaling_tolerance = 5.0, Hand;
    /// The factor by which a least-squares fit's step may be too long or short without a repeat.
    fit_scaling_tolerance = 300.0, Hand;
    /// A step from a coordinate of zero should change the residuals by this fraction.
    change_from_zero = 0.05, Hand;
    /// The factor on a step along an axis that failed, or was worse in both directions.
    scaling_shrink = 0.05, Hand;
    /// The largest factor by which the first trust region corrects a measured step.
    max_scaling_correction = 3.0, Hand;
    /// A least-squares fit's first radius per axis, in lengths of its steps along the axes.
    fit_initial_radius = 22.0, Fits;

    // Screening
    /// Screening is used from this number of real parameters.
    min_screened_parameters = 12.0, Small;
    /// The step of the screening design, as a fraction of the box.
    screening_step = 0.25, Small;
    /// A group of parameters is unimportant if its effect is below this fraction of the largest.
    screening_threshold = 0.01, Small;
    /// Screening is repeated once the best value has fallen by this fraction of the spread.
    rescreening_reduction = 0.1, Small;

    // The scheduler
    /// A local search's first radius per axis.
    initial_radius = 0.14, Bbob;
    /// The first radius per axis of a search from a new best point, once a constraint has been
    /// violated.
    constrained_initial_radius = 0.26, Designs;
    /// A local search takes over results from elsewhere that lie within this many radii.
    adoption_radii = 3.0, Hand;
    /// The evaluations that refine the best basin, for each one that explores.
    refinement_ratio = 0.6, Small;
    /// The evaluations that refine the best basin for each one that explores, with noise.
    noisy_refinement_ratio = 2.0, Small;
    /// The factor on refinement's share for each round of sampling that finds no new basin.
    refinement_growth = 3.0, Small;
    /// The objective counts as having many basins until this many rounds find no new one.
    many_basins_rounds = 4.0, Hand;
    /// After this many rounds of sampling without a new basin, no more basins are expected.
    exhausted_rounds = 10.0, Hand;
    /// Two precise minima are the same if they are closer than this per axis.
    same_minimum = 1e-3, Hand;
    /// Two roughly located minima are the same if they are closer than this per axis.
    same_basin = 0.01, Hand;
    /// With noise, two searches share a basin if their centres are within this many radii.
    noisy_same_basin = 0.7, Small;
    /// A search ends if its step leaves less than this fraction of the way to a known minimum.
    merge_fraction = 0.15, Basins;
    /// The most searches in neighbouring categories and integers for one best point.
    max_neighbour_searches = 12.0, Hand;

    // Global sampling
    /// A space-filling sample is the most remote of this many random points.
    space_filling_draws = 4.0, Hand;
    /// The number of points that the model compares for each sample that it chooses.
    acquisition_draws = 36.0, Bbob;
    /// The factor on the number of compared points if constraints are modelled too.
    constrained_draws_factor = 4.0, Small;
    /// The step per axis of the random search that improves the model's choice.
    acquisition_step = 0.08, Bbob;
    /// The radius per axis of the global model's basis.
    global_model_radius = 0.28, Bbob;
    /// The distance that samples keep from the bounds, as a fraction of the box.
    bound_margin = 0.04, Bbob;
    /// The factor on Z in the lower confidence bound that chooses samples.
    sampling_z_factor = 1.8, Basins;
    /// A link to the nearest better point may leave a basin if it is this multiple of the mean
    /// link.
    long_link = 0.8, Basins;
    /// A link's midpoint shows a hill only if it is higher than expected by this multiple of the
    /// noise.
    hill_noise_margin = 2.0, Small;
    /// With many basins, the probability that a round samples a small window around the best point.
    small_window_probability = 0.3, Basins;
    /// The probability of sampling a small window if there are discrete parameters.
    discrete_small_window_probability = 0.7, Models;
    /// The smallest width of a small window, as a fraction of the box.
    smallest_window = 0.011, Basins;
    /// The distance per axis within which one evaluation at first represents the others.
    representative_spacing = 0.035, Bbob;
    /// The most evaluations that represent the box, unless a model needs more.
    max_representatives = 110.0, Bbob;

    // Line searches along the axes
    /// The samples per dimension before the second test of separability.
    separability_test_interval = 100.0, Hand;
    /// The objective looks separable if effects add up to within this fraction of the smaller one.
    max_interaction = 0.05, Hand;
    /// For each basin on its line, a line search may use this many evaluations without finding a
    /// better one.
    line_patience_per_basin = 18.0, Bbob;
    /// The most evaluations that a line search may use without finding a better basin.
    max_line_patience = 48.0, Bbob;
    /// A line search refines its best basin after this many evaluations without a better one.
    line_refinement_delay = 11.0, Bbob;
    /// The reduction that a line search looks for, as a fraction of the line's median excess value.
    line_target_reduction = 0.1, Bbob;
    /// An interval's difficulty is multiplied by its distance from the line's best point, plus this.
    line_distance_offset = 0.07, Bbob;
    /// A bracket's far end is replaced once it is this many times as far away as the near end.
    max_bracket_ratio = 6.0, Bbob;
    /// A parabolic step is taken if it predicts this fraction of the line's median excess value.
    min_parabola_reduction = 0.002, Bbob;
    /// The first radius per axis of the local search that follows the line searches.
    radius_after_lines = 0.002, Hand;

    // CMA-ES
    /// CMA-ES runs only once this many basins are known.
    cma_min_basins = 3.0, Hand;
    /// The samples per dimension before CMA-ES gets an equal share of the evaluations.
    cma_delay = 70.0, Basins;
    /// A population's first standard deviation, as a fraction of the box.
    cma_initial_sigma = 0.1, Basins;
    /// A population's largest standard deviation in any direction, as a fraction of the box.
    cma_max_sigma = 0.3, Bbob;
    /// The largest fraction of a generation that is evaluated.
    cma_evaluated_fraction = 0.09, Basins;
    /// The factor on Z when candidates are ranked, which needs less certainty than a step.
    ranking_z_factor = 0.37, Bbob;
    /// A population is judged by its last 6 results, and this many more for each dimension.
    cma_history = 4.0, Bbob;
    /// A population ends if the best known value is below its recent results by this many of their
    /// ranges.
    cma_max_lag = 2.7, Basins;
    /// A local search starts each time that a population has contracted by this factor.
    cma_contraction = 0.01, Basins;

    // The Gaussian process
    /// The training points for each coefficient of a full quadratic.
    points_per_coefficient = 1.6, Bbob;
    /// The further training points that average out noise.
    noisy_extra_points = 100.0, Hand;
    /// The most training points, which bounds the time for a step.
    max_training_points = 400.0, Hand;
    /// The hyperparameters are updated one fit less often for each this many training points.
    points_per_learning_interval = 60.0, Hand;
    /// A small model is fitted again this many times, divided by its number of points.
    early_refits = 70.0, Designs;
    /// The most extra fits of a small model for one step.
    max_refits = 3.0, Designs;
    /// The points per dimension below which a learned warp or linear map would fit chance.
    min_points_for_warp = 4.0, Bbob;
    /// The median of the length scale's prior, in radii.
    prior_length_scale = 3.4, Bbob;
    /// The largest change of the length scale's logarithm in one fit.
    max_length_scale_step = 0.3, Bbob;
    /// An output's model scales each axis by this power of its slope relative to the steepest.
    relevance_power = 0.35, Designs;
    /// The smallest scale that an output's model gives to an axis.
    min_relevance = 0.02, Designs;
    /// The step, in radii, of the differences that give a model's curvature.
    curvature_step = 0.75, Bbob;
    /// The fraction of the residuals' largest possible effect on the cost that intervals allow for.
    residual_deviation_factor = 0.032, Fits;
    /// The fraction of the residuals' posterior variance that is added to the expected cost.
    residual_variance_weight = 0.25, Fits;

    // The kernel's first variances, where those of the constant and linear terms are 1
    /// The first variance of the isotropic and of the separable quadratic term.
    initial_isotropic_variance = 0.3, Bbob;
    /// The first variance of the general quadratic term.
    initial_quadratic_variance = 0.1, Bbob;
    /// The first variance of the inverse multiquadric term.
    initial_remainder_variance = 0.03, Bbob;
    /// The first variance of the noise, if noise is expected.
    initial_noise_variance = 0.1, Hand;
    /// The first variance of the noise in a least-squares fit that begins with finite differences.
    fit_noise_variance = 3e-9, Fits;
    /// The learned noise variance stays within this factor of the variance of repeats.
    max_noise_ratio = 2.0, Hand;

    // Priors on those variances, in degrees of freedom
    /// The prior degrees of freedom of each constant, linear and quadratic term.
    polynomial_prior = 0.3, Bbob;
    /// The prior degrees of freedom of the inverse multiquadric term.
    remainder_prior = 2.4, Bbob;
    /// The prior degrees of freedom of the noise, if none is expected.
    noise_prior = 0.025, Bbob;
    /// The prior degrees of freedom of the noise, if noise is expected.
    expected_noise_prior = 1.0, Hand;

    // Output warping
    /// The warp changes only for this gain in log likelihood.
    min_warp_improvement = 0.1, Bbob;
    /// The step by which the logarithm of the warp's offset is varied.
    log_offset_step = 0.8, Bbob;
    /// The largest magnitude of the logarithm of the warp's offset.
    max_log_offset = 4.5, Bbob;
    /// The logarithm of the multiple of the best residuals above which residuals are compressed.
    residual_log_offset = 2.0, Fits;
    /// The first logarithm of the offset in a fit that begins with finite differences.
    linear_fit_log_offset = 4.5, Fits;

    // Trust-region steps
    /// The factor on Z in a least-squares fit.
    fit_z_factor = 0.27, Fits;
    /// The descent on the lower confidence bound starts this fraction of a step from the mean's
    /// minimum.
    start_perturbation = 0.095, Bbob;
    /// The factor on Z in a greedy step.
    greedy_z_factor = 0.16, Bbob;
    /// Below this dimension, some steps are greedy, and the last steps explore less.
    exploring_dimension = 5.9, Bbob;
    /// A search is near its end once it predicts less than this fraction of its reduction so far.
    near_end_fraction = 0.0042, Bbob;
    /// The fraction of the way to the model's shape that a trust region goes in d steps.
    shape_rate = 0.58, Bbob;
    /// The fraction of the way to the model's shape that a fit's trust region goes in d steps.
    fit_shape_rate = 0.3, Fits;
    /// The trust region's shape ignores curvature below this fraction of the largest.
    curvature_floor = 0.02, Bbob;
    /// The learning rate of the trust region's shape along the likelihood's gradient.
    likelihood_rate = 0.15, Bbob;
    /// One step in this many changes an integer or a category.
    discrete_step_interval = 3.0, Models;
    /// Discrete moves are tried again once the centre has moved this far per axis.
    discrete_retry_distance = 0.04, Hand;

    // The radius
    /// A step is very successful if it achieves this fraction of the predicted reduction.
    very_successful_ratio = 0.5, Bbob;
    /// The radius after a very successful step, in lengths of that step.
    expansion = 1.75, Bbob;
    /// Within wide bounds, the factor on a radius that has limited three steps in a row.
    wide_expansion = 4.0, Hand;
    /// The smallest factor on the radius that follows from a step being short.
    short_step_contraction = 0.76, Bbob;
    /// A rejected step lowers the radius's logarithm by this, divided by the root of the dimension.
    rejection_contraction = 0.35, Bbob;
    /// The power of a rejected step's factor on the radius, on a plateau of discrete parameters.
    plateau_contraction_power = 0.2, Models;
    /// The factor on the radius after a failed evaluation.
    failure_contraction = 0.7, Hand;
    /// After a jump to a better point, the radius is at least this fraction of the jump.
    jump_radius_fraction = 0.1, Hand;
    /// A jump widens the radius to at most this fraction of the parameters' length scales.
    max_jump_radius = 0.1, Hand;

    // Pausing a local search
    /// The steps over which a search's progress is measured, before those added for each dimension.
    progress_window = 2.5, Bbob;
    /// The steps that each dimension adds to the window in which progress is measured.
    progress_window_per_dimension = 0.6, Bbob;
    /// A fit pauses if this multiple of its recent progress would not reach the best known value.
    fit_progress_factor = 2.0, Fits;
    /// A search that tests a claim pauses if this multiple of its progress would not refute it.
    refuting_progress_factor = 3.0, Hand;
    /// A minimum is roughly located once reductions are below this fraction of the spread.
    coarse_precision = 0.001, Small;
    /// A fit's minimum is roughly located once reductions are below this fraction of the cost.
    fit_coarse_precision = 0.003, Fits;
    /// Points beyond this distance per axis show whether the objective is one convex basin.
    far_distance = 0.1, Small;
    /// A far point suggests other basins if it rises by less than this fraction of the local
    /// quadratic.
    concave_ratio = 0.2, Small;
    /// A search stalls after 10 rejected steps, and this many more for each dimension.
    patience_per_dimension = 8.0, Bbob;

    // Failures and cheap constraints
    /// A failure within this distance per axis may be what stops a search.
    near_failure_distance = 0.005, Hand;
    /// A step ignores failures that are more than this many radii away.
    ignored_failure_radii = 30.0, Hand;
    /// Where steps end, from midway to the failures (0) to the nearest successes (1).
    failure_boundary_position = 0.7, Hand;
    /// The distance, in radii, that a failure adds to the margin which steps keep from failures.
    failure_margin_step = 0.015, Hand;
    /// The factor on the margin from failures after a failure.
    failure_margin_growth = 1.5, Hand;
    /// The factor on the margin from failures after a success.
    failure_margin_decay = 0.4, Hand;
    /// The largest margin from failures, in radii.
    max_failure_margin = 0.7, Hand;
    /// The fraction of a step by which a tangent may miss its cheap constraint.
    linearisation_error = 0.02, Hand;

    // Constraints that the objective returns
    /// A step aims this many standard deviations inside each constraint.
    clearance = 0.8, Designs;
    /// A step that is not the last, or is on a front, aims this many standard deviations inside
    /// each constraint.
    boundary_step_clearance = 0.13, Designs;
    /// With noise, a step aims this many standard deviations inside each constraint.
    noisy_clearance = 2.0, Small;
    /// A step drops its clearance if that leaves less than this fraction of the predicted
    /// reduction.
    min_cleared_reduction = 0.2, Designs;
    /// The merit function's penalty on a violation, as a multiple of its Lagrange multiplier.
    penalty_factor = 1.5, Designs;
    /// The smallest Lagrange multiplier from which a penalty is computed.
    min_multiplier = 0.2, Designs;
    /// The factor on the damping when an SQP iteration does not improve.
    damping_growth = 3.0, Designs;
    /// A trust region follows the Lagrangian's curvature after this many times d + 1 steps.
    constrained_reshape_delay = 4.0, Designs;
    /// A geometry step follows this many rejected steps.
    rejections_before_geometry = 3.0, Designs;
    /// The length of a geometry step, in radii.
    geometry_step = 0.5, Designs;
    /// A constrained step that is shorter than this, in radii, is replaced by a geometry step.
    min_constrained_step = 1e-4, Hand;
    /// The factor on the radius when the models offer no useful constrained step.
    no_step_contraction = 0.1, Hand;

    // Fronts
    /// The fewest training points of a front's models, once that many exist.
    front_training_points = 120.0, Fronts;
    /// The generations of NSGA-II on each set of models.
    front_generations = 14.0, Fronts;
    /// The distribution index of simulated binary crossover.
    crossover_eta = 3.0, Fronts;
    /// The distribution index of polynomial mutation.
    mutation_eta = 20.0, Fronts;
    /// How far genes may lie outside the trust region before they are clipped, in sides of it.
    gene_overshoot = 0.2, Fronts;
    /// The number of mutations that refine the chosen candidate.
    refining_mutations = 60.0, Fronts;
    /// The first length of a refining mutation, in sides of the trust region.
    refining_mutation_step = 0.05, Hand;
    /// The factor on Z in a candidate's hypervolume improvement.
    front_z_factor = 0.1, Fronts;
    /// The first side of the trust region around a point of the front, as a fraction of the box.
    front_initial_side = 0.5, Fronts;
    /// The probability that a step may go anywhere in the box.
    global_step_probability = 0.35, Fronts;
    /// The probability that a rejected candidate is followed by a step on one objective alone.
    end_step_probability = 0.25, Fronts;
    /// The weight of the other objectives in the search for one objective's end of the front.
    end_tie_weight = 0.001, Hand;
    /// The size of the tournament for the point of the front from which a step starts.
    anchor_tournament = 4.0, Fronts;
    /// The fraction that counts of a prediction below an objective's best value.
    extrapolation_weight = 0.4, Fronts;
    /// The fraction of all objectives that is added to each one (alpha-dominance).
    dominance_alpha = 0.015, Fronts;
    /// The farthest reference point of the hypervolume, in ranges of the front.
    max_reference = 4.0, Fronts;
    /// The distance of the hypervolume's reference point beyond the front, in its ranges.
    reference_margin = 0.15, Fronts;

    // Noise
    /// With noise, the centre is evaluated again after this many rejected steps, and d / 2 more.
    rejections_before_repeat = 2.0, Small;
    /// With noise, one step in this many may evaluate the centre again.
    repeat_interval = 10.0, Small;
    /// Undeclared noise is suspected only from points within this distance per axis of the centre.
    roughness_distance = 0.01, Hand;
    /// The test for undeclared noise compares near points with points this many times farther away.
    roughness_distance_ratio = 5.0, Hand;
    /// Noise is suspected if the near points differ by this fraction of what the farther ones do.
    roughness_change_ratio = 0.5, Hand;
    /// Noise matters to a search once it is this fraction of the predicted reduction.
    min_relevant_noise = 0.1, Small;
    /// The largest factor by which the radius grows when noise is found to matter.
    max_noisy_expansion = 5.0, Small;
    /// A trust region is kept so wide that the value rises across it by this multiple of the noise.
    signal_to_noise = 7.0, Hand;
    /// The factor by which the radius changes in a step that promises less than the noise.
    noisy_radius_factor = 1.1, Hand;
    /// The noise is measured again once the value has fallen by this multiple of it.
    noise_remeasuring_reduction = 10.0, Hand;
    /// A noisy point is an outlier if its leave-one-out error is this multiple of the median.
    outlier_ratio = 30.0, Hand;
    /// Values within this multiple of the noise of the lowest are averaged without a warp.
    averaging_range = 15.0, Hand;
    /// The factor on an estimate's standard error, for having been chosen as the best of many.
    selection_error_factor = 1.6, Hand;
    /// The mean of repeats replaces a model's estimate that is this many standard errors from it.
    repeats_disagreement = 3.0, Hand;

    // Convergence
    /// A reduction is negligible below this fraction of the value's magnitude.
    negligible_reduction = 1e-6, Hand;
    /// A value's magnitude counts as at least this fraction of the spread.
    min_magnitude = 1e-6, Hand;
    /// A step is negligible below this fraction of every parameter's size.
    negligible_step = 1e-5, Hand;
    /// Outputs are smooth if the models' errors of slope are below this fraction of the spread.
    smoothness_tolerance = 1e-2, Hand;
    /// The fraction of the spread that an error of slope may have, in a step of negligible length.
    tiny_step_smoothness_tolerance = 5e-4, Hand;
    /// A step whose slope is above this multiple of the spread has met a discontinuity.
    jump_slope = 1e4, Hand;
    /// A search that confirms a minimum at a kink starts at this distance per axis from it.
    confirmation_radius = 0.02, Hand;
    /// Confirming search n + 1 waits for this many times n (n - 1) d exploring evaluations.
    confirmation_delay = 10.0, Hand;
    /// The stopping rule multiplies the remaining reduction by this for each dimension.
    stop_safety_factor = 10.0, Bbob;
    /// With noise, the stopping rule multiplies the remaining reduction by this for each dimension.
    noisy_stop_safety_factor = 1.5, Hand;

    // Plateaus
    /// A direction is flat if a tenth of the box changes the value by less than this fraction.
    flatness_tolerance = 1e-3, Hand;
    /// The most points on one line that test for a plateau.
    scan_points = 5.0, Hand;
    /// The most flat directions that are tested at one point.
    max_scanned_lines = 8.0, Hand;
    /// A worse minimum is tested at this fraction of the way to the best one.
    slope_test_step = 0.05, Hand;
    /// A parameter is far from its start once they differ by this factor.
    far_ratio = 10.0, Hand;
    /// A parameter has diverged once it has grown by this factor.
    divergence_ratio = 1e5, Hand;
    /// The ratio between neighbouring test points on a parameter's way back to its start.
    scan_ratio = 4.0, Hand;
    /// If a parameter started at zero, the test points end at this fraction of its value.
    scan_end_fraction = 1e-6, Hand;
    /// A stop on a plateau waits for this many evaluations per dimension, and 4 times those that
    /// found it.
    plateau_delay = 20.0, Hand;

    // The posterior's emulators
    /// The most principal components of the residuals, unless three for each dimension are more.
    max_components = 40.0, Hand;
    /// A point is remote if its residuals' squared change, per dimension, is this many variances.
    remote_change = 4.0, Posteriors;
    /// An emulator uses the points within this multiple of the radius that holds its samples.
    training_reach = 2.0, Posteriors;
    /// An emulator uses only a few points that are closer together than this many standard
    /// deviations.
    training_spacing = 0.2, Posteriors;
    /// The steps towards an emulator's most likely hyperparameters, in each round.
    emulator_steps = 10.0, Posteriors;
    /// The learning rate of an emulator's linear map.
    emulator_map_rate = 0.3, Posteriors;
    /// A parameter's power changes only for this gain in log likelihood.
    min_power_improvement = 1.0, Posteriors;
    /// An emulator is not used where its variance, summed over the residuals, exceeds this many
    /// noise variances.
    max_emulator_variance = 30.0, Posteriors;
    /// An evaluation may show another mode if its fall in log likelihood is below this multiple of
    /// the plausible one.
    mode_depth = 1.3, Hand;
    /// An evaluation belongs to a mode within this multiple of the radius that holds its samples.
    mode_distance = 2.0, Posteriors;

    // Sampling the posterior
    /// The Metropolis steps in an epoch, before one is added for each dimension.
    epoch_steps = 5.0, Hand;
    /// The shortest step of a chain, as a fraction of the usual one.
    shortest_chain_step = 0.05, Posteriors;
    /// The epochs that give a round's samples.
    round_epochs = 14.0, Hand;
    /// The epochs in the first half of the run that gives the final samples.
    final_epochs = 32.0, Hand;
    /// A round's log density falls less by this fraction, divided by the root of the dimension.
    tempering_fraction = 0.6, Posteriors;
    /// The most that tempering adds to the log density.
    max_tempering_gain = 2.0, Posteriors;
    /// The generations in which a round improves the ends of the profile intervals.
    round_generations = 15.0, Hand;
    /// The generations, for each dimension, that find the final ends of the profile intervals.
    final_generations_per_dimension = 8.0, Posteriors;
    /// A sample's weight in the clustering is this power of the emulator's variance.
    design_weight_power = 1.0, Posteriors;
    /// The emulator's variance counts in a sample's weight only up to this many noise variances.
    max_design_variance = 10.0, Posteriors;
    /// A round confirms the emulators if the error of its log likelihoods is at most this.
    max_likelihood_error = 0.4, Posteriors;
    /// An end of a profile interval is confirmed if the emulator's variance there is below this.
    max_end_variance = 0.2, Posteriors;
    /// The variance that an emulator may have at the ends of the deeper profile.
    max_deep_end_variance = 2.0, Posteriors;
    /// The error of the log likelihood at the end of a profile interval is divided by this.
    end_leniency = 5.0, Hand;
    /// A round confirms the samples if no interval's end moves by this fraction of the width.
    max_quantile_movement = 0.1, Posteriors;
}

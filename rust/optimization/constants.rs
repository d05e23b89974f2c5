//! Every number of the adaptive search that was chosen, and not derived. Guards against rounding
//! and overflow stay beside the code that they guard.
//!
//! `tune.py`, beside this file, reads the table and tunes the numbers of one source.
//!
//! | Source | The number was |
//! |---|---|
//! | `Bbob` | Tuned on BBOB's instances 4 to 15 |
//! | `Basins` | Tuned on those instances of f15 to f24, the functions with many basins |
//! | `Models` | Chosen with `benches/compare_models.py --data friedman` |
//! | `Fits` | Tuned on synthetic least-squares fits |
//! | `Designs` | Tuned on the constrained problems of `benches/designs.py` that are not reported |
//! | `Fronts` | Tuned on the problems of `benches/compare_fronts.py` that are not reported |
//! | `Hand` | Set by hand, on problems like those in `tests/optimization` |
//!
//! A length "per axis" is a share of the box, and is multiplied by the root of the dimension.

macro_rules! table {
    ($($name:ident = $value:literal, $source:ident, $meaning:literal;)*) => {
        pub struct Tuning { $(#[doc = $meaning] pub $name: f64,)* }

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
    // The schedule
    value_step = 0.18, Bbob, "The initial design's step per axis";
    residual_step = 0.13, Fits, "The same with residuals, whose slopes it must measure";
    fair_start = 0.9, Hand, "A fit tries the box's middle unless its first step promises this share of the value";
    scarce_radius = 0.1, Hand, "Per axis, how near a success to sample while most points fail";
    first_step = 0.01, Hand, "Within generous bounds, the first step along an axis, in spans";
    first_residual_step = 0.003, Hand, "The same with residuals";
    imbalance = 5.0, Hand, "That step is repeated if it should be longer or shorter by this factor";
    residual_imbalance = 300.0, Hand, "The same with residuals";
    unsized_change = 0.05, Hand, "A step from zero should change the residuals by this share";
    shortening = 0.05, Hand, "The factor on a step that failed, or was worse both ways";
    rebalance = 3.0, Hand, "The most by which the first basis corrects a step's length";
    scaled_radius = 1.0, Hand, "That basis's radius per axis, in such steps";
    scaled_residual_radius = 22.0, Fits, "The same with residuals";
    first_radius = 0.14, Bbob, "The first local search's radius per axis";
    restart_radius = 0.16, Basins, "The same after global sampling";
    polish_radius = 0.6, Bbob, "The same after CMA-ES, as a share of its basis";
    adoption_reach = 3.0, Hand, "A local search takes up outside results within this many radii";
    sampling_first = 70.0, Basins, "Evaluations a dimension before CMA-ES gets an equal share";
    sampling_share = 1.0, Hand, "After that, sampling's evaluations for each one of CMA-ES";
    first_spread = 0.1, Basins, "The first population's standard deviation per axis";
    later_spread = 0.2, Bbob, "The same for the later, larger ones";
    towards_best = 0.5, Basins, "Where a population starts, from the box's middle (0) to the best (1)";

    // Global sampling
    samples = 1.05, Basins, "Evaluations a dimension in one round, beyond the first";
    gap_samples = 0.52, Basins, "The share of them that go into gaps, whatever the model believes";
    gap_draws = 4.0, Hand, "Random points of which the one in the widest gap is evaluated";
    long_link = 0.8, Basins, "A link to a better point is long from this multiple of the mean";
    tests = 2.0, Hand, "The most long links that one round tests";
    link_radius = 0.55, Basins, "A new basin's first radius, as a share of its link";
    merge_share = 0.15, Basins, "A search ends if a step leaves this share of the way to a known minimum";
    rugged_rounds = 4.0, Hand, "Basins count as many until so many rounds find no new minimum";
    barren_rounds = 10.0, Hand, "After so many rounds without a new minimum, no more are expected";
    same_minimum = 1e-3, Hand, "Minima closer than this per axis are one";
    rung = 4.0, Hand, "The ratio between the points on a parameter's way back to its start";
    way_to_zero = 1e-6, Hand, "The share of a parameter at which its way back to a zero ends";
    stray = 10.0, Hand, "A parameter has strayed once it differs from its start by this factor";
    runaway = 1e5, Hand, "A parameter that has grown by this factor has run away";
    most_rungs = 6.0, Hand, "The most of them for one parameter";
    doubting_step = 0.05, Hand, "The share of the way to the best minimum that tests a lesser one";
    draws = 36.0, Bbob, "Points that the model compares for each one that is evaluated";
    global_radius = 0.28, Bbob, "The radius of the model's basis per axis";
    bound_margin = 0.04, Bbob, "The distance that draws keep from the bounds";
    taboo = 0.045, Basins, "The distance per axis that they keep from known minima";
    refinement = 0.08, Bbob, "The step per axis that refines a draw";
    sampling_z = 1.8, Basins, "The factor on Z";
    first_spacing = 0.035, Bbob, "The distance per axis within which one evaluation stands for others";
    representatives = 110.0, Bbob, "The most that stand for the box, unless a model takes more";

    // Searches along the axes
    crossover_every = 100.0, Hand, "Evaluations a dimension of sampling before the second crossover test";
    line_polish_after = 11.0, Bbob, "After so many tries without a better valley, a line refines its best";
    closeups = 0.3, Basins, "The share of rounds that look closely around the best point";
    closeup_widest = 0.8, Basins, "The most of the box's width that they see";
    closeup_range = 75.0, Basins, "The factor by which they may see less";
    population_minima = 3.0, Hand, "CMA-ES runs only once so many minima are known";
    interaction = 0.05, Hand, "The most by which values may fail to add up, over the smaller effect";
    first_line_tries = 6.0, Hand, "A line is given up after this many tries without a better valley";
    line_patience = 14.0, Bbob, "Plus this many for each valley that it has shown";
    line_tries = 48.0, Bbob, "But no more than this";
    line_margin = 0.05, Hand, "The distance of a line's first points from the bounds";
    line_gain = 0.1, Bbob, "The gain that a line looks for, as a share of its median rise";
    parabola_gain = 0.002, Bbob, "The share of that rise for which the bottom of a parabola is tried";
    line_remoteness = 1.2, Bbob, "The power of its distance from the best that an interval is held against";
    line_neighbourhood = 0.1, Bbob, "What is added to that distance";
    lopsided = 6.0, Bbob, "A valley's far end is replaced once it is so many times as far as the near";
    axis_radius = 0.002, Hand, "The radius per axis of the local search that follows";

    // CMA-ES
    evaluated_share = 0.09, Basins, "The most of a generation that is evaluated";
    ranking_z = 0.37, Bbob, "The factor on Z, since a rank needs less certainty than a step";
    learning_boost = 1.3, Bbob, "The factor on the covariance's rates, which smooth ranks allow";
    widest_spread = 0.3, Bbob, "The largest standard deviation along any direction";
    review_window = 4.0, Bbob, "Results a dimension, beyond 6, by which a population is judged";
    spread_reach = 2.7, Basins, "It gives up if the best known value is this many spreads below them";
    polish_at = 0.01, Basins, "A local search starts each time that it has narrowed by this factor";

    // The Gaussian process
    model_points = 1.6, Bbob, "Training points for each coefficient of a full quadratic";
    noisy_points = 100.0, Hand, "Further training points under noise";
    most_points = 400.0, Hand, "The cap on training points, which bounds the cost of a step";
    points_per_interval = 60.0, Hand, "A model learns one fit less often for each so many points";
    points_for_shapes = 4.0, Bbob, "With fewer points a dimension, a warp or a map would fit chance";
    usual_length = 3.4, Bbob, "The median of the length scale's prior, in a basis";
    first_bowl = 0.3, Bbob, "The bowl's first variance, where the constant's and the slope's are 1";
    first_quadratic = 0.1, Bbob, "The same for the general quadratic";
    first_remainder = 0.03, Bbob, "The same for the remainder";
    fit_noise = 3e-9, Fits, "The first variance of noise in a fit that opens with short steps";
    first_noise = 0.1, Hand, "The same for noise, where it is expected";
    constant_reserve = 0.17, Bbob, "Degrees of freedom that the constant keeps, so that it can recover";
    slope_reserve = 0.5, Bbob, "The same for the slope";
    bowl_reserve = 0.2, Bbob, "The same for the bowl";
    quadratic_reserve = 0.3, Bbob, "The same for the general quadratic";
    remainder_reserve = 2.4, Bbob, "The same for the remainder";
    far_noise_reserve = 0.03, Bbob, "The same for noise that grows with distance";
    noise_reserve = 0.02, Bbob, "The same for noise";
    noisy_remainder_reserve = 2.0, Hand, "The remainder's reserve where noise is expected";
    noisy_noise_reserve = 1.0, Hand, "The reserve of noise where it is expected";
    least_noise = 0.6, Hand, "The learned noise is at least this multiple of what repeats show";
    most_noise = 2.0, Hand, "And at most this multiple";
    length_step = 0.3, Bbob, "The largest change of the length scale's logarithm in one fit";
    warp_margin = 0.1, Bbob, "The gain in log likelihood for which the warp changes";
    leap_margin = 0.5, Designs, "The same for a leap to a quite different warp";
    offset_step = 0.8, Bbob, "The change of the logarithm of the warp's offset that is tried";
    highest_offset = 4.5, Bbob, "The upper end of that logarithm";
    lowest_offset = 3.0, Bbob, "Its lower end, negated";
    residual_headroom = 2.0, Fits, "The logarithm of how far above the best a residual is compressed";
    fit_offset = 4.5, Fits, "What is added to that in a fit that opens with short steps";
    residual_leverage = 0.032, Fits, "The share of the residuals' widest effect that intervals take";
    residual_caution = 0.25, Fits, "The share of their variance that is added to the expected cost";
    curvature_reach = 0.75, Bbob, "The distance in a basis across which curvature is measured";

    // Trust-region steps
    nudge = 0.095, Bbob, "How far from the mean's minimum the bound's descent starts, per step length";
    shape_rate = 0.58, Bbob, "The share of the way to the model's shape that a basis goes in d steps";
    residual_shape_rate = 0.3, Fits, "The same with residuals";
    curvature_floor = 0.02, Bbob, "Curvature below this share of the largest is not followed";
    slope_floor = 0.06, Bbob, "Nor below this share of the slope";
    likelihood_rate = 0.15, Bbob, "The basis's step along the likelihood's gradient";
    good_ratio = 0.5, Bbob, "A step is good if it gains this share of what was expected";
    after_good_step = 1.75, Bbob, "The next radius, in lengths of a good step";
    after_poor_step = 0.86, Bbob, "The same after a smaller gain";
    after_short_step = 0.76, Bbob, "The least factor on the radius that a short step brings";
    after_three_rims = 4.0, Hand, "Within generous bounds, the factor after three good steps on the rim";
    local_z = 1.0, Bbob, "The factor on Z";
    fit_z = 0.27, Fits, "The same with residuals";
    fit_growth = 2.1, Fits, "With residuals, this stands for `after_good_step`";
    endgame = 0.0042, Bbob, "The endgame begins when the predicted gain is this share of that so far";
    exploring_dimension = 5.9, Bbob, "Below this dimension, the endgame's Z falls in proportion";
    endgame_shrink = 1.15, Bbob, "The power of the radius' factor after a miss in the endgame";
    level_end = 3.0, Bbob, "Two steps that change under so many roundings end a settled search";
    after_tie = 1.7, Bbob, "The factor after an equal value, which only longer steps can leave";
    after_failure = 0.7, Hand, "The factor after a failure";
    miss_shrink = 0.35, Bbob, "The radius' logarithm falls by this over the root of d after a miss";
    first_steps = 2.9, Bbob, "A search's recent gain is that of so many steps";
    steps_a_dimension = 0.67, Bbob, "Plus so many a dimension";
    gain_reach = 1.03, Bbob, "A search gives up if it trails by this multiple of its recent gain";
    prediction_reach = 0.5, Bbob, "Plus this multiple of its predicted gain";
    patience = 8.0, Bbob, "It stalls after this many misses a dimension, beyond 10";
    discrete_every = 3.0, Models, "One step in so many is a move of an integer or a category";
    stepped_shrink = 0.2, Models, "The power of the factor after a miss, among plateaus of mixed parameters";
    stepped_patience = 1.0, Models, "There a search stalls after this many misses for each of d + 2";
    terraced_patience = 3.0, Bbob, "Among plateaus of real parameters, this stands for `patience`";
    stepped_closeups = 0.7, Models, "The share of close-ups with discrete parameters";
    jump_share = 0.1, Hand, "The radius after a jump to a better point, as a share of the jump";
    jump_radius = 0.1, Hand, "The most that a jump widens the radius to";
    moved_far = 0.04, Hand, "How far the centre must move before discrete moves are tried again";

    // Failures and constraints
    near_failure = 0.005, Hand, "A failure this near in the box may be what holds a search back";
    far_failure = 30.0, Hand, "A failure this far in the basis is ignored";
    gap_share = 0.7, Hand, "Where steps end, from midway to the failures (0) to the successes (1)";
    first_retreat = 0.015, Hand, "How much farther back steps keep after a failure";
    retreat_growth = 1.5, Hand, "The factor on that distance after a failure";
    retreat_decay = 0.4, Hand, "And after a success";
    most_retreat = 0.7, Hand, "Its cap";
    linearisation_error = 0.02, Hand, "The share of a step by which a tangent may miss its constraint";

    // Simulated constraints
    relevance_power = 0.35, Designs, "An axis counts for this power of its share of an output's steepest slope";
    least_relevance = 0.02, Designs, "But for no less than this";
    early_lessons = 70.0, Designs, "A model learns this many times in a fit, over its number of points";
    most_lessons = 3.0, Designs, "But no more often than this";
    constrained_radius = 0.26, Designs, "A descent's first radius, in spans";
    generous_radius = 0.02, Hand, "The same within generous bounds";
    geometry_share = 0.5, Designs, "The share of the radius at which steps for the models' sake lie";
    misses_before_geometry = 3.0, Designs, "One of those follows so many misses";
    shortest_step = 1e-4, Hand, "A shorter step, as a share of the radius, is not taken";
    closer_look = 0.1, Hand, "The factor on the radius then";
    constrained_z = 0.02, Designs, "The factor on Z";
    caution = 0.8, Designs, "The standard deviations by which a step aims inside a constraint";
    rim_caution = 0.13, Designs, "The same for a step to the rim";
    careful_share = 0.2, Designs, "Caution is dropped if it leaves less than this share of the gain";
    least_multiplier = 0.2, Designs, "No breach is priced as if its multiplier were lower";
    price_factor = 1.5, Designs, "A breach's price, in multipliers";
    constrained_growth = 2.0, Designs, "The next radius, in lengths of a good step";
    poor_shrink = 1.0, Designs, "The same after a smaller gain";
    missed_shrink = 0.8, Designs, "The same after a miss";
    least_shrink = 0.56, Designs, "The least factor on the radius that a step brings";
    constrained_reach = 1.8, Designs, "A descent gives up if it trails by this multiple of its recent gains";
    clipped_depth = 1.0, Hand, "A margin that is clipped to zero counts as this share of the nearest breach";
    merge_distance = 0.01, Hand, "It ends within this distance per axis of where another has";
    samples_a_descent = 0.7, Designs, "Samples a dimension from which the next one's start is chosen";
    restart_z = 0.3, Designs, "The factor on Z for those";

    // Fronts
    front_design = 1.0, Fronts, "Random points before the first model, for each of d + 1";
    front_points = 120.0, Fronts, "The fewest points that a model stands on, once there are as many";
    front_generations = 14.0, Fronts, "The generations on each set of models";
    mutations = 60.0, Fronts, "The mutations that refine the chosen candidate";
    first_mutation = 0.05, Hand, "Their first length, as a share of the region";
    front_basis = 1.0, Fronts, "The basis's radius, in distances to the 2d nearest points";
    front_z = 0.1, Fronts, "The factor on Z";
    front_clearance = 0.3, Hand, "The standard deviations by which candidates aim inside a constraint";
    front_side = 0.5, Fronts, "The first side of the region around a point, in spans";
    side_growth = 1.1, Fronts, "The factor on it for a point that joins the front";
    side_shrink = 0.7, Fronts, "And for the anchor of one that does not";
    wide_steps = 0.35, Fronts, "The share of steps that may go anywhere";
    end_steps = 0.25, Fronts, "The share of steps that push one objective alone";
    anchor_tournament = 4.0, Fronts, "The points from which any other anchor is chosen";
    side_weight = 0.5, Fronts, "The power of its region's side that counts beside its room";
    undercut = 0.4, Fronts, "The share of a promise below an objective's best value that counts";
    cone = 0.015, Fronts, "The share of all objectives that each one carries";
    farthest_reference = 4.0, Fronts, "The most that candidates extend the front, in its own ranges";
    reference_margin = 0.15, Fronts, "How far beyond the front hypervolume is measured from";

    x_far = 0.1, Hand, "";
    concave = 0.2, Hand, "";
    concave_share = 0.5, Hand, "";
    ard = 0.0, Hand, "";
    ard_prior = 1.0, Hand, "";
    global_length = 3.4, Hand, "";
    z_first = 1.0, Hand, "";
    z_success = 1.0, Hand, "";
    z_greedy = 0.16, Hand, "";
    z_noisy = 0.8, Hand, "";
    greedy_every = 2.0, Hand, "";
    x_lessons = 0.0, Hand, "";
    x_noisy = 0.0, Hand, "";
    first_separable = 0.3, Hand, "";
    separable_reserve = 0.5, Hand, "";
    x_nowarp = 0.0, Hand, "";
    x_noshape = 0.0, Hand, "";
    z_noisy_greedy = 0.16, Hand, "";
    noisy_shrink = 1.0, Hand, "";
    x_pess = 0.6, Hand, "";
    x_q = 0.85, Hand, "";
    restart_idle = 1.0, Hand, "";
    x_rfin = 1.0, Hand, "";
    x_steppow = 0.5, Hand, "";
    x_maxstep = 0.4, Hand, "";
    warm_fits = 200.0, Hand, "";
    hill_noise = 2.0, Hand, "";
    x_same = 0.7, Hand, "";
    noisy_share = 2.0, Hand, "";
    x_regrow = 0.2, Hand, "";
    x_regrow_most = 5.0, Hand, "";
    refute_reach = 3.0, Hand, "";
    reshape_after = 4.0, Hand, "";
    finish_after = 3.0, Hand, "";
    fit_reach = 2.0, Hand, "";
    scan_lines = 8.0, Hand, "";
    x_objrel = 1.0, Hand, "";
    x_damp = 3.0, Hand, "";
    x_early = 0.0, Hand, "";
    x_reshape = 1.0, Hand, "";
    x_rep = 0.1, Hand, "";
    x_widest = 1.0, Hand, "";
    x_sig = 1.0, Hand, "";
    x_floor = 1e-6, Hand, "";
    x_notest = 1.0, Hand, "";
    x_gfits = 0.0, Hand, "";
    x_zrange = 1.0, Hand, "";
    x_cdraws = 4.0, Hand, "";
    x_closeups = 0.0, Hand, "";
    x_axes = 0.5, Hand, "";
    x_cstep = 0.125, Hand, "";
    x_over = 0.2, Hand, "";
    x_flen = 2.0, Hand, "";
    noisy_clearance = 2.0, Hand, "";
    pause_steps = 2.0, Hand, "";
    pause_steps_d = 0.5, Hand, "";
    pause_pred = 1.0, Hand, "";
    coarse = 0.001, Hand, "";
    coarse_fit = 0.003, Hand, "";
    coarse_travel = 0.02, Hand, "";
    smooth = 1e-2, Hand, "";
    flat = 1e-3, Hand, "";
    repeat_after = 2.0, Hand, "";
    repeat_every = 10.0, Hand, "";
    rough_ratio = 5.0, Hand, "";
    rough_share = 0.5, Hand, "";
    rough_within = 0.01, Hand, "";
    samples_0 = 1.0, Hand, "";
    scan_points = 5.0, Hand, "";
    same_basin = 0.01, Hand, "";
    polish_share = 0.6, Hand, "";
    polish_growth = 3.0, Hand, "";
    confirm_wait = 10.0, Hand, "";
    confirm_radius = 0.02, Hand, "";
    neighbours = 12.0, Hand, "";
    neighbour_radius = 0.14, Hand, "";
    crossover_first = 0.0, Hand, "";
    crossover_basins = 0.0, Hand, "";
    screening_from = 12.0, Hand, "";
    screening_step = 0.25, Hand, "";
    screening_threshold = 0.01, Hand, "";
    rescreen = 0.1, Hand, "";
    crossover_eta = 3.0, Hand, "";
    mutation_eta = 20.0, Hand, "";
    end_weight = 0.001, Hand, "";
    // Noise and the stop
    settled_gain = 1e-6, Hand, "A gain under this share of the value and of the descent is negligible";
    settled_step = 1e-5, Hand, "So is a step under this share of every parameter's size";
    outlier = 30.0, Hand, "Under noise, a point is dropped if it is missed by this many median errors";
    signal_to_noise = 7.0, Hand, "A basis is kept so wide that the value rises by this much noise";
    noisy_resize = 1.1, Hand, "The factor by which it moves towards that";
    clear_of_noise = 10.0, Hand, "Noise is forgotten once the value has fallen by this much of it";
    unwarped_noise = 15.0, Hand, "Values within this much noise of the least are averaged unwarped";
    selection_widening = 1.6, Hand, "The factor on an estimate's error for being the lowest of many";
    disagreement = 3.0, Hand, "Repeats overrule a model from this many standard errors away";
    plateau_wait = 20.0, Hand, "Evaluations a dimension before a stop on a plateau, beyond 4 times its index";
    stop_reach = 10.0, Bbob, "A region sees part of a valley, so a gain counts so many times an axis";
}

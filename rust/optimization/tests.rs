//! Property tests of the numerical parts, and of the engine with extreme results.

use faer::Mat;
use proptest::prelude::*;
use rand::RngExt;

use super::algebra::{
    Cholesky, add_scaled, apply, as_column, dot, multiply, norm, squared_distance,
};
use super::archive::Archive;
use super::basis::Basis;
use super::compression::Compression;
use super::constraints::Constraints;
use super::dominance::{covers, improvement};
use super::engine::{Engine, Options};
use super::estimates::{gain, jacobian, noise};
use super::evaluation::Evaluation;
use super::gp::fit::Fitter;
use super::gp::model::Surrogate;
use super::grid::Grid;
use super::qp::{HalfSpace, nearest_point};
use super::trust_region::TrustRegion;
use crate::random::{Rng, stream};

fn vector(rng: &mut Rng, size: usize) -> Vec<f64> {
    (0..size).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// A model of a wavy function, or of two wavy residuals, from 30 points.
fn wavy_model(rng: &mut Rng, with_residuals: bool) -> (Archive, Surrogate) {
    let mut archive = Archive::new(Grid::unit(&[0; 3]), false);
    for _ in 0..30 {
        let x = add_scaled(&[0.5; 3], 0.5, &vector(rng, 3));
        let waves = vec![(7.0 * x[0] * x[1]).sin(), x[2] + (6.0 * x[0]).cos()];
        let value = 0.5 * dot(&waves, &waves);
        let residuals = if with_residuals { waves } else { Vec::new() };
        archive
            .add(Evaluation {
                x,
                value,
                residuals,
                ..Default::default()
            })
            .unwrap();
    }
    let mut fitter = Fitter::among(0..30);
    let basis = Basis::axis_aligned(vec![0.5; 3], &[0.4; 3]);
    let model = (0..5)
        .map(|_| fitter.fit(&archive, &basis, &[]))
        .last()
        .flatten()
        .unwrap();
    (archive, model)
}

proptest! {
    #![proptest_config(crate::testing::seeded(20))]

    #[test]
    fn cholesky_solves_a_singular_system(seed: u64, size in 2..80usize) {
        let rng = &mut stream(seed, &[]);
        let mut root = Mat::from_fn(size, size + 10, |_, _| rng.random_range(-1.0..1.0));
        root.row_mut(rng.random_range(0..size)).fill(0.0);
        let square = &root * root.transpose();
        let right = apply(square.as_ref(), &vector(rng, size));
        let (factor, mut x) = (Cholesky::new(square.clone()), right.clone());
        factor.whiten(as_column(&mut x));
        factor.back_substitute(as_column(&mut x));
        assert!(squared_distance(&apply(square.as_ref(), &x), &right) < 1e-18);
        let lower = factor.inverse(size);
        let inverse = Mat::from_fn(size, size, |i, j| lower[(i.max(j), i.min(j))]);
        assert!(squared_distance(&apply(inverse.as_ref(), &right), &x) < 1e-18);
    }

    #[test]
    fn compression_keeps_every_length_and_the_first_distances(seed: u64) {
        let (rng, mut compression) = (&mut stream(seed, &[]), Compression::default());
        let long: Vec<Vec<f64>> = (0..105).map(|_| vector(rng, 1001)).collect();
        let short: Vec<Vec<f64>> = long.iter().map(|r| compression.compress(r.clone())).collect();
        assert!(long.iter().zip(&short).all(|(a, b)| (norm(a) - norm(b)).abs() < 1e-10));
        let [before, after] = [&long, &short].map(|all| squared_distance(&all[3], &all[99]));
        assert!((before - after).abs() < 1e-9);
        assert!(squared_distance(&compression.expand(short[50].clone()), &long[50]) < 1e-20);
    }

    #[test]
    fn the_lower_bounds_gradient_matches_finite_differences(seed: u64, with_residuals: bool) {
        let rng = &mut stream(seed, &[]);
        let (_, model) = wavy_model(rng, with_residuals);
        let (z, along) = (vector(rng, 3), vector(rng, 3));
        let gradient = model.lower_bound(&z, 2.0).gradient;
        let [ahead, behind] =
            [1e-4, -1e-4].map(|step| model.lower_bound(&add_scaled(&z, step, &along), 2.0).warped_value);
        assert!(((ahead - behind) / 2e-4 - dot(&gradient, &along)).abs() < 1e-4 * norm(&gradient));
    }

    #[test]
    fn the_model_passes_near_its_points(seed: u64) {
        let (archive, model) = wavy_model(&mut stream(seed, &[]), false);
        let (mean, deviation) = model.predict(&model.training_point(0));
        let truth = model.warped.forward(archive[model.members[0]].value);
        // The model may explain some of the waves as noise.
        let spread = deviation.hypot(model.noise());
        assert!((mean - truth).abs() < 3.0 * spread + 1e-9, "{mean} {truth} {spread}");
        assert!(deviation < model.predict(&[2.0; 3]).1);
    }

    #[test]
    fn projection_onto_the_box_is_clipping(seed: u64, size in 1..12usize) {
        let rng = &mut stream(seed, &[]);
        let grid = Grid::unit(&vec![0; size]);
        let centre = add_scaled(&vec![0.5; size], 0.5, &vector(rng, size));
        let basis = Basis::axis_aligned(centre, &vec![10.0; size]);
        let x = add_scaled(&basis.centre, 1.0, &vector(rng, size));
        let projected = basis.to_box(&TrustRegion::new(&basis, &grid).project(&basis.to_local(&x)));
        assert!(squared_distance(&projected, &grid.clip(x)) < 1e-12);
    }

    #[test]
    fn proposals_stay_in_the_box_after_extreme_results(
        seed: u64, size in 1..5usize, noisy: bool, outputs in 0..3usize
    ) {
        let rng = &mut stream(seed, &[]);
        let levels: Vec<u64> = (0..size).map(|_| 3 * rng.random_range(0..2)).collect();
        let mut grid = Grid::unit(&levels);
        for axis in &mut grid.axes {
            (axis.low, axis.typical) = (-rng.random::<f64>(), [1.0, 1e-12][rng.random_range(0..2)]);
        }
        let start = rng.random::<bool>().then(|| grid.snap(vec![1e-12; size]));
        let options = Options {
            start,
            population_size: 2,
            population_limit: 7,
            stop: None,
        };
        let mut archive = Archive::new(grid, noisy);
        let mut engine = Engine::new(&archive, options, seed).unwrap();
        for ticket in 0..250 {
            let x = engine.propose(&archive, ticket, 3.0, Constraints(None));
            let value = [0.0, 1.0, 1e-150, 1e150, -1e150, f64::INFINITY, rng.random()]
                [rng.random_range(0..7)];
            let residuals = vec![value; if value.is_finite() { outputs } else { 0 }];
            let value = value * if outputs > 0 { value } else { 1e150 };
            let evaluation = Evaluation { x, value, residuals, ..Default::default() };
            // `add` returns an error for a point outside the box.
            let index = archive.add(evaluation).unwrap();
            engine.observe(&archive, index, Some(ticket), true);
        }
        noise::best_mean(&archive, &[0], 2.0);
        gain::remaining_gain(&archive, 2.0);
        jacobian::jacobian(&archive, 0, 0.0);
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(200))]

    #[test]
    fn hypervolume_improvement_counts_the_cells_that_only_the_new_point_covers(
        seed: u64, n_objectives in 2..5u32, n_others in 0..9usize
    ) {
        let rng = &mut stream(seed, &[]);
        let mut draw = || -> Vec<f64> {
            (0..n_objectives).map(|_| f64::from(rng.random_range(0..5u8))).collect()
        };
        let point = draw();
        let others: Vec<Vec<f64>> = (0..n_others).map(|_| draw()).collect();
        // The digits of a cell's number in base 5 are its lowest corner.
        let corner = |cell: u32| -> Vec<f64> {
            (0..n_objectives).map(|axis| f64::from(cell / 5u32.pow(axis) % 5)).collect()
        };
        let is_new = |corner: &Vec<f64>| {
            covers(&point, corner) && !others.iter().any(|other| covers(other, corner))
        };
        let count = (0..5u32.pow(n_objectives)).map(corner).filter(is_new).count();
        assert_eq!(improvement(&point, &others, &vec![5.0; point.len()]), count as f64);
    }

    #[test]
    fn the_nearest_point_satisfies_the_kkt_conditions(
        seed: u64, size in 1..7usize, n_half_spaces in 1..12usize
    ) {
        let rng = &mut stream(seed, &[]);
        let compliance: Vec<f64> = vector(rng, size).iter().map(|x| 10f64.powf(*x)).collect();
        let target = add_scaled(&vector(rng, size), 2.0, &vector(rng, size));
        // The hard half-spaces all contain this point. The soft ones may contradict each other.
        let feasible = vector(rng, size);
        let half_space = |_| {
            let normal = vector(rng, size);
            let (slack, softness) = if rng.random() {
                (rng.random_range(0.0..1.0), 0.0)
            } else {
                (rng.random_range(-1.0..1.0), rng.random_range(0.01..1.0))
            };
            HalfSpace { limit: dot(&normal, &feasible) + slack, normal, softness }
        };
        let half_spaces: Vec<HalfSpace> = (0..n_half_spaces).map(half_space).collect();

        let cold = vec![0.0; n_half_spaces];
        let mut warm = cold.clone();
        nearest_point(&half_spaces, &compliance, &vector(rng, size), &mut warm);
        let arbitrary = vector(rng, n_half_spaces).iter().map(|x| x.max(0.0)).collect();
        for mut multipliers in [cold, warm, arbitrary] {
            let point = nearest_point(&half_spaces, &compliance, &target, &mut multipliers);
            let mut stationary = target.clone();
            for (half, &multiplier) in half_spaces.iter().zip(&multipliers) {
                let violation = dot(&half.normal, &point) - half.limit - half.softness * multiplier;
                assert!(multiplier >= 0.0, "dual feasibility: {multiplier}");
                assert!(violation < 1e-7, "primal feasibility: {violation}");
                assert!(multiplier == 0.0 || violation > -1e-7, "complementarity: {violation}");
                let displacement = multiply(&half.normal, &compliance);
                stationary = add_scaled(&stationary, -multiplier, &displacement);
            }
            assert!(squared_distance(&point, &stationary) < 1e-18, "stationarity");
        }
    }
}

//! The model against its definitions, and the engine against awkward results.

use faer::Mat;
use proptest::prelude::*;
use rand::RngExt;

use super::algebra::{Cholesky, add_scaled, apply, as_column, dot, norm, squared_distance};
use super::archive::Archive;
use super::basis::Basis;
use super::compression::Compression;
use super::constraints::Constraints;
use super::engine::{Engine, Options};
use super::estimates::{gain, jacobian, noise};
use super::evaluation::Evaluation;
use super::gp::fit::Fitter;
use super::gp::model::Surrogate;
use super::grid::Grid;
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
        factor.finish(as_column(&mut x));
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
    fn the_lower_bound_has_the_gradient_of_its_differences(seed: u64, with_residuals: bool) {
        let rng = &mut stream(seed, &[]);
        let (_, model) = wavy_model(rng, with_residuals);
        let (z, along) = (vector(rng, 3), vector(rng, 3));
        let gradient = model.lower_bound(&z, 2.0).gradient;
        let [ahead, behind] =
            [1e-4, -1e-4].map(|step| model.lower_bound(&add_scaled(&z, step, &along), 2.0).height);
        assert!(((ahead - behind) / 2e-4 - dot(&gradient, &along)).abs() < 1e-4 * norm(&gradient));
    }

    #[test]
    fn the_model_passes_near_its_points(seed: u64) {
        let (archive, model) = wavy_model(&mut stream(seed, &[]), false);
        let (mean, deviation) = model.interval(&model.place(0));
        let truth = model
            .warped
            .forward(archive[model.members[0]].value);
        // The model may put some of the waves down to noise.
        let spread = deviation.hypot(model.noise());
        assert!((mean - truth).abs() < 3.0 * spread + 1e-9, "{mean} {truth} {spread}");
        assert!(deviation < model.interval(&[2.0; 3]).1);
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
    fn no_results_drive_a_proposal_out_of_the_box(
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
            seed,
            start,
            population_size: 2,
            population_limit: 7,
            stop: None,
        };
        let mut archive = Archive::new(grid, noisy);
        let mut engine = Engine::new(&archive, options).unwrap();
        for ticket in 0..250 {
            let x = engine.propose(&archive, ticket, 3.0, Constraints(None));
            let value = [0.0, 1.0, 1e-150, 1e150, -1e150, f64::INFINITY, rng.random()]
                [rng.random_range(0..7)];
            let residuals = vec![value; if value.is_finite() { outputs } else { 0 }];
            let value = value * if outputs > 0 { value } else { 1e150 };
            // This refuses a point outside the box.
            let index = archive.add(Evaluation { x, value, residuals, ..Default::default() }).unwrap();
            engine.observe(&archive, index, Some(ticket), true);
        }
        noise::best_mean(&archive, &[0]);
        gain::remaining_gain(&archive, 2.0);
        jacobian::jacobian(&archive, 0, 0.0);
    }
}

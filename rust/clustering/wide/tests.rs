//! Compares the incremental costs and inertia with direct computations from the rows.

use proptest::prelude::*;
use rand::RngExt;

use super::criterion::RowTerms;
use super::{Criterion, DenseSpace, SparseSpace, start};
use crate::clustering::search::{SearchSettings, StopConditions};
use crate::kernels::SparseRows;
use crate::matrix::Matrix;
use crate::parallel::Cancel;
use crate::random::stream;

fn direct_inertia(values: &[f64], weights: &[f64], centres: &[f64], d: usize) -> f64 {
    let distance = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum();
    let min_distance = |row| {
        centres
            .chunks(d)
            .map(|centre| distance(row, centre))
            .fold(f64::INFINITY, f64::min)
    };
    values
        .chunks(d)
        .zip(weights)
        .map(|(row, weight)| weight * min_distance(row))
        .sum()
}

proptest! {
    #![proptest_config(crate::testing::seeded(24))]

    #[test]
    fn the_cost_of_a_move_equals_the_change_in_inertia(rows in prop::collection::vec((0.0..3.0f64, 0.1..1.0f64), 2..9), is_spherical: bool) {
        let criterion = if is_spherical { Criterion::Spherical } else { Criterion::Euclidean };
        // Each row is a unit vector in the plane, given as (angle, weight). The first row moves.
        let (moving_angle, moving_weight) = rows[0];
        let evaluate = |rows: &[(f64, f64)]| {
            let sum = |f: fn(f64) -> f64| rows.iter().map(|&(angle, weight)| weight * f(angle)).sum::<f64>();
            let (x, y, weight) = (sum(f64::cos), sum(f64::sin), sum(|_| 1.0));
            let divisor = if is_spherical { x.hypot(y) } else { weight };
            let cost = |&(angle, weight): &(f64, f64)| weight * (angle.cos() - x / divisor).hypot(angle.sin() - y / divisor).powi(2);
            let dot = (x * moving_angle.cos() + y * moving_angle.sin()) as f32;
            (criterion.cost_terms(weight, x * x + y * y), dot, rows.iter().map(cost).sum::<f64>())
        };
        let (terms_with, dot_with, inertia_with) = evaluate(&rows);
        let (terms_without, dot_without, inertia_without) = evaluate(&rows[1..]);
        let row = RowTerms { weight: moving_weight as f32, squared_norm: 1.0 };
        let change = ((inertia_with - inertia_without) / moving_weight) as f32;
        prop_assert!((criterion.joining_cost(terms_without, row, dot_without) - change).abs() < 1e-3);
        prop_assert!((criterion.current_cost(terms_with, row, dot_with).leaving_gain - change).abs() < 1e-3);
    }

    #[test]
    fn the_reported_inertia_matches_the_centres(n in 60..300usize, d in 8..70usize, k in 1..25usize, seed: u64, is_sparse: bool) {
        let rng = &mut stream(seed, &[]);
        let values: Vec<f64> = (0..n * d).map(|_| rng.random_range(-1.0..1.0f64).max(0.0)).collect();
        let weights: Vec<f64> = (0..n).map(|_| f64::from(rng.random_range(0..4u8))).collect();
        let (origin, factor, cancel) = (vec![0.25; d], vec![1.0; d], Cancel::default());
        let settings = SearchSettings { factor: &factor, k, population_size: 1, seed, init: None };
        let stop = StopConditions { cancel: &cancel, deadline: None };
        let mut search = if is_sparse {
            let nonzero: Vec<usize> = (0..n * d).filter(|&index| values[index] > 0.0).collect();
            let stored: Vec<f64> = nonzero.iter().map(|&index| values[index]).collect();
            let columns: Vec<i32> = nonzero.iter().map(|index| (index % d) as i32).collect();
            let starts: Vec<i64> = (0..=n).map(|row| nonzero.partition_point(|&index| index < row * d) as i64).collect();
            let rows = SparseRows::new(&stored, &columns, &starts, d)?;
            start(SparseSpace::new(rows, &factor), Criterion::Euclidean, Some(&weights), &settings, stop)?
        } else {
            let mut space = DenseSpace::new(&origin, &factor);
            space.extend(Matrix::new(&values, d)?, &cancel)?;
            start(space, Criterion::Euclidean, Some(&weights), &settings, stop)?
        };
        let first = search.best_inertia();
        for _ in 0..8 {
            search.breed(0, stop)?;
        }
        let (centres, reported) = (search.best_centres(), search.best_inertia());
        prop_assert_eq!(centres.len(), k * d);
        prop_assert!(reported <= first * 1.001);
        let ratio = direct_inertia(&values, &weights, &centres, d) / reported;
        prop_assert!((0.99..1.001).contains(&ratio), "{ratio}");
    }
}

//! The sums that a partition keeps must stay those of its rows, and no step may lose ground.

use proptest::prelude::*;
use rand::RngExt;

use super::criterion::Row;
use super::{Criterion, DenseSpace, SparseSpace, start};
use crate::clustering::search::{SearchSettings, StopConditions};
use crate::kernels::SparseRows;
use crate::matrix::Matrix;
use crate::parallel::Cancel;
use crate::random::stream;

fn plain_inertia(values: &[f64], weights: &[f64], centres: &[f64], d: usize) -> f64 {
    let distance = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum();
    let least = |row| {
        centres
            .chunks(d)
            .map(|centre| distance(row, centre))
            .fold(f64::INFINITY, f64::min)
    };
    values
        .chunks(d)
        .zip(weights)
        .map(|(row, weight)| weight * least(row))
        .sum()
}

proptest! {
    #![proptest_config(crate::testing::seeded(24))]

    #[test]
    fn a_move_costs_what_the_inertia_changes_by(angles in prop::collection::vec((0.0..3.0f64, 0.1..1.0f64), 2..9), is_spherical: bool) {
        let criterion = if is_spherical { Criterion::Spherical } else { Criterion::Euclidean };
        let cluster = |rows: &[(f64, f64)]| {
            let sum = |of: fn(f64) -> f64| rows.iter().map(|row| row.1 * of(row.0)).sum::<f64>();
            let (x, y, weight) = (sum(f64::cos), sum(f64::sin), sum(|_| 1.0));
            let divisor = if is_spherical { x.hypot(y) } else { weight };
            let cost = |row: &(f64, f64)| row.1 * (row.0.cos() - x / divisor).hypot(row.0.sin() - y / divisor).powi(2);
            let product = (x * angles[0].0.cos() + y * angles[0].0.sin()) as f32;
            (criterion.shape(weight, x * x + y * y), product, rows.iter().map(cost).sum::<f64>())
        };
        let (with, without) = (cluster(&angles), cluster(&angles[1..]));
        let (row, change) = (Row { weight: angles[0].1 as f32, square: 1.0 }, ((with.2 - without.2) / angles[0].1) as f32);
        prop_assert!((criterion.joining(without.0, row, without.1) - change).abs() < 1e-3);
        prop_assert!((criterion.stay(with.0, row, with.1).saved - change).abs() < 1e-3);
    }

    #[test]
    fn the_inertia_is_that_of_the_centres(n in 60..300usize, d in 8..70usize, k in 1..25usize, seed: u64, is_sparse: bool) {
        let rng = &mut stream(seed, &[]);
        let values: Vec<f64> = (0..n * d).map(|_| rng.random_range(-1.0..1.0f64).max(0.0)).collect();
        let weights: Vec<f64> = (0..n).map(|_| f64::from(rng.random_range(0..4u8))).collect();
        let (origin, factor, cancel) = (vec![0.25; d], vec![1.0; d], Cancel::default());
        let settings = SearchSettings { factor: &factor, k, population_size: 1, seed, init: None };
        let limits = StopConditions { cancel: &cancel, deadline: None };
        let mut search = if is_sparse {
            let kept: Vec<usize> = (0..n * d).filter(|&at| values[at] > 0.0).collect();
            let stored: Vec<f64> = kept.iter().map(|&at| values[at]).collect();
            let columns: Vec<i32> = kept.iter().map(|at| (at % d) as i32).collect();
            let starts: Vec<i64> = (0..=n).map(|row| kept.partition_point(|&at| at < row * d) as i64).collect();
            let rows = SparseRows::new(&stored, &columns, &starts, d)?;
            start(SparseSpace::new(rows, &factor), Criterion::Euclidean, Some(&weights), &settings, limits)?
        } else {
            let mut space = DenseSpace::new(&origin, &factor);
            space.extend(Matrix::new(&values, d)?, &cancel)?;
            start(space, Criterion::Euclidean, Some(&weights), &settings, limits)?
        };
        let first = search.best_inertia();
        for _ in 0..8 {
            search.breed(0, limits)?;
        }
        let (centres, claimed) = (search.best_centres(), search.best_inertia());
        prop_assert_eq!(centres.len(), k * d);
        prop_assert!(claimed <= first * 1.001);
        let ratio = plain_inertia(&values, &weights, &centres, d) / claimed;
        prop_assert!((0.99..1.001).contains(&ratio), "{ratio}");
    }
}

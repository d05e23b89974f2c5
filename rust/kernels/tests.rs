//! Each kernel against plain loops, on shapes around the widths of tiles, panels and slabs.

use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::matrix::Matrix;
use crate::parallel::{Cancel, pool};

fn uniform(count: usize, key: u64) -> Vec<f64> {
    let mut rng = crate::random::stream(count as u64, &[key]);
    // Values that float32 holds exactly, a third of them zero.
    (0..count)
        .map(|_| f64::from((rng.random::<f32>() - 0.33).max(0.0)))
        .collect()
}

fn plain_distances(row: &[f64], centres: &[f64], factor: &[f64]) -> Vec<f64> {
    let square = |centre: &[f64]| {
        (0..row.len())
            .map(|at| ((row[at] - centre[at]) * factor[at]).powi(2))
            .sum()
    };
    centres.chunks(row.len()).map(square).collect()
}

fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

fn assert_close(found: f64, expected: f64) {
    assert!(
        (found - expected).abs() <= 1e-5 * expected.abs() + 1e-9,
        "{found} is not {expected}"
    );
}

fn check_passes(source: &dyn Distances, rows: Matrix<f64>, weights: &[f64], factor: &[f64]) {
    let (n, d, k, cancel) = (
        rows.n_rows(),
        rows.n_columns(),
        source.centres().n_rows(),
        &Cancel::default(),
    );
    let (mut labels, mut labels_alone, mut distances) = (vec![0; n], vec![0; n], vec![0.0; n * k]);
    let totals = assign(source, Some(weights), &mut labels, Means::OfRows, cancel).unwrap();
    assert!(label(source, &mut labels_alone, &mut [], cancel).unwrap());
    assert!(transform::<f64>(source, 1.0, &mut distances, cancel).unwrap());
    assert_eq!(labels, labels_alone);
    let (mut inertia, mut sums) = (0.0, vec![0.0; k * d]);
    for (index, row) in rows.rows().enumerate() {
        let (expected, own) = (
            plain_distances(row, source.centres().values(), factor),
            labels[index] as usize,
        );
        assert_close(expected[own], least(&expected));
        (0..k).for_each(|centre| {
            assert_close(distances[index * k + centre].powi(2), expected[centre])
        });
        (0..d).for_each(|column| sums[own * d + column] += weights[index] * row[column]);
        inertia += weights[index] * expected[own];
    }
    assert_close(totals.inertia.iter().sum(), inertia);
    (0..k * d).for_each(|at| assert_close(totals.means[at] * totals.weights[at / d], sums[at]));
}

proptest! {
    #![proptest_config(crate::testing::seeded(40))]

    #[test]
    fn passes_equal_plain_loops(n in 1..700usize, d in prop_oneof![1..6usize, 6..40usize], k in 1..20usize) {
        let (values, centres, weights) = (uniform(n * d, 0), uniform(k * d, 1), uniform(n, 2));
        let factor: Vec<_> = (0..d).map(|column| 0.5 + (column % 3) as f64).collect();
        let scaling = Scaling { origin: &vec![0.25; d], factor: &factor };
        let (rows, centres) = (Matrix::new(&values, d)?, Matrix::new(&centres, d)?);
        let single: Vec<_> = values.iter().map(|&value| value as f32).collect();
        check_passes(&DenseDistances::new(rows, centres, scaling)?, rows, &weights, &factor);
        check_passes(&DenseDistances::new(rows.with_values(&single), centres, scaling)?, rows, &weights, &factor);

        let stored: Vec<_> = (0..n * d).filter(|&at| values[at] != 0.0).collect();
        let (entries, columns): (Vec<_>, Vec<_>) = stored.iter().map(|&at| (values[at], (at % d) as i32)).unzip();
        let starts: Vec<_> = (0..=n).map(|row| stored.partition_point(|&at| at < row * d) as i64).collect();
        let sparse = SparseRows::new(&entries, &columns, &starts, d)?;
        check_passes(&SparseDistances::new(sparse, centres, scaling)?, rows, &weights, &factor);
    }

    #[test]
    fn inertia_equals_plain_loops(n in 1..3000usize, d in 1..20usize, k in 1..9usize, size in 1..6usize) {
        let (values, genes, weights) = (uniform(n * d, 0), uniform(size * k * d, 1), uniform(n, 2));
        let (rows, population) = (Matrix::new(&values, d)?, Matrix::new(&genes, k * d)?);
        let inertia = || population_inertia(rows, Some(&weights), population, &Cancel::default());
        let found = inertia()?;
        prop_assert_eq!(&found, &pool(Some(3))?.install(inertia)?);
        for (found, centres) in found.into_iter().zip(population.rows()) {
            let costs = rows.rows().zip(&weights).map(|(row, weight)| weight * least(&plain_distances(row, centres, &vec![1.0; d])));
            assert_close(found, costs.sum());
        }
    }

    #[test]
    fn statistics_equal_plain_loops(n in 1..900usize, d in 1..70usize) {
        let values: Vec<_> = uniform(n * d, 0).iter().map(|value| value + 1e6).collect();
        let found = column_statistics(Matrix::new(&values, d)?, None, &Cancel::default())?;
        for column in 0..d {
            let own: Vec<_> = values[column..].iter().step_by(d).map(|value| value - 1e6).collect();
            let mean = own.iter().sum::<f64>() / n as f64;
            assert_close(found.low[column] - 1e6, least(&own));
            assert_close(found.high[column] - 1e6, own.iter().copied().fold(0.0, f64::max));
            assert_close(found.mean[column] - 1e6, mean);
            assert_close(found.variance[column], own.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / n as f64);
        }
    }
}

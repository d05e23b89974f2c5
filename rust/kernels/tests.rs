//! Compares each kernel with naive loops, for shapes near the sizes of tiles, panels and batches.

use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::matrix::Matrix;
use crate::parallel::{Cancel, pool};

/// Returns random values that `f32` represents exactly. About a third of them are zero.
fn random_values(count: usize, key: u64) -> Vec<f64> {
    let mut rng = crate::random::stream(count as u64, &[key]);
    (0..count)
        .map(|_| f64::from((rng.random::<f32>() - 0.33).max(0.0)))
        .collect()
}

/// Returns the scaled squared distance from `row` to each centre.
fn naive_distances(row: &[f64], centres: &[f64], factor: &[f64]) -> Vec<f64> {
    let square = |centre: &[f64]| {
        (0..row.len())
            .map(|i| ((row[i] - centre[i]) * factor[i]).powi(2))
            .sum()
    };
    centres.chunks(row.len()).map(square).collect()
}

fn minimum(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

fn assert_close(actual: f64, expected: f64) {
    assert!(
        (actual - expected).abs() <= 1e-5 * expected.abs() + 1e-9,
        "Expected {expected}, but got {actual}."
    );
}

/// Checks the results of `assign`, `label` and `transform` on `source` against naive loops.
fn check_passes(source: &dyn DistanceSource, rows: Matrix<f64>, weights: &[f64], factor: &[f64]) {
    let (n, d, k) = (rows.n_rows(), rows.n_columns(), source.centres().n_rows());
    let (update, cancel) = (MeanUpdate::CompleteRows, &Cancel::default());
    let (mut labels, mut label_output, mut distances) = (vec![0; n], vec![0; n], vec![0.0; n * k]);
    let totals = assign(source, Some(weights), &mut labels, update, cancel).unwrap();
    assert!(label(source, &mut label_output, &mut [], cancel).unwrap());
    assert!(transform::<f64>(source, 1.0, &mut distances, cancel).unwrap());
    assert_eq!(labels, label_output);
    let (mut inertia, mut sums) = (0.0, vec![0.0; k * d]);
    for (index, row) in rows.rows().enumerate() {
        let expected = naive_distances(row, source.centres().values(), factor);
        let cluster = labels[index] as usize;
        assert_close(expected[cluster], minimum(&expected));
        (0..k).for_each(|centre| {
            assert_close(distances[index * k + centre].powi(2), expected[centre])
        });
        (0..d).for_each(|column| sums[cluster * d + column] += weights[index] * row[column]);
        inertia += weights[index] * expected[cluster];
    }
    assert_close(totals.inertia.iter().sum(), inertia);
    (0..k * d).for_each(|i| assert_close(totals.means[i] * totals.weights[i / d], sums[i]));
}

proptest! {
    #![proptest_config(crate::testing::seeded(40))]

    #[test]
    fn passes_equal_naive_loops(n in 1..700usize, d in prop_oneof![1..6usize, 6..40usize], k in 1..20usize) {
        let (values, weights) = (random_values(n * d, 0), random_values(n, 2));
        let centres = random_values(k * d, 1);
        let factor: Vec<_> = (0..d).map(|column| 0.5 + (column % 3) as f64).collect();
        let scaling = ColumnScaling { origin: &vec![0.25; d], factor: &factor };
        let (rows, centres) = (Matrix::new(&values, d)?, Matrix::new(&centres, d)?);
        let values_f32: Vec<_> = values.iter().map(|&value| value as f32).collect();
        check_passes(&DenseDistances::new(rows, centres, scaling)?, rows, &weights, &factor);
        check_passes(&DenseDistances::new(rows.with_values(&values_f32), centres, scaling)?, rows, &weights, &factor);

        let stored: Vec<_> = (0..n * d).filter(|&i| values[i] != 0.0).collect();
        let (entries, columns): (Vec<_>, Vec<_>) = stored.iter().map(|&i| (values[i], (i % d) as i32)).unzip();
        let starts: Vec<_> = (0..=n).map(|row| stored.partition_point(|&i| i < row * d) as i64).collect();
        let sparse = SparseRows::new(&entries, &columns, &starts, d)?;
        check_passes(&SparseDistances::new(sparse, centres, scaling)?, rows, &weights, &factor);
    }

    #[test]
    fn inertia_equals_naive_loops(n in 1..3000usize, d in 1..20usize, k in 1..9usize, size in 1..6usize) {
        let (values, weights) = (random_values(n * d, 0), random_values(n, 2));
        let genes = random_values(size * k * d, 1);
        let (rows, population) = (Matrix::new(&values, d)?, Matrix::new(&genes, k * d)?);
        let inertia = || population_inertia(rows, Some(&weights), population, &Cancel::default());
        let actual = inertia()?;
        prop_assert_eq!(&actual, &pool(Some(3))?.install(inertia)?);
        for (actual, centres) in actual.into_iter().zip(population.rows()) {
            let min_distance = |row| minimum(&naive_distances(row, centres, &vec![1.0; d]));
            let costs = rows.rows().zip(&weights).map(|(row, weight)| weight * min_distance(row));
            assert_close(actual, costs.sum());
        }
    }

    #[test]
    fn statistics_equal_naive_loops(n in 1..900usize, d in 1..70usize) {
        let values: Vec<_> = random_values(n * d, 0).iter().map(|value| value + 1e6).collect();
        let stats = column_statistics(Matrix::new(&values, d)?, None, &Cancel::default())?;
        for column in 0..d {
            let offsets: Vec<_> = values[column..].iter().step_by(d).map(|value| value - 1e6).collect();
            let mean = offsets.iter().sum::<f64>() / n as f64;
            assert_close(stats.min[column] - 1e6, minimum(&offsets));
            assert_close(stats.max[column] - 1e6, offsets.iter().copied().fold(0.0, f64::max));
            assert_close(stats.mean[column] - 1e6, mean);
            assert_close(stats.variance[column], offsets.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / n as f64);
        }
    }
}

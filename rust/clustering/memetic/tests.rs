//! Tests that the pruned assignment passes give the same result as computing every distance.

use proptest::prelude::*;
use rand::RngExt;

use super::context::Context;
use super::index::{Chunk, Points, distinct_rows};
use super::member::Member;
use super::operators::Mate;
use super::state::KMeansSolution;
use crate::clustering::search::StopConditions;
use crate::kernels::Float;
use crate::matrix::Matrix;
use crate::parallel::Cancel;
use crate::random::stream;

fn naive_squared_distance<T: Float>(a: &[Chunk<T>], b: &[Chunk<T>]) -> f64 {
    let pairs = a.as_flattened().iter().zip(b.as_flattened());
    pairs.map(|(a, b)| (a.to_f64() - b.to_f64()).powi(2)).sum()
}

fn assert_matches_brute_force<T: Float>(points: &Points<T>, solution: &KMeansSolution<T>) {
    let mut inertia = 0.0;
    for point in 0..points.n {
        let (label, _) = solution.label_and_distance(point);
        let (row, label) = (points.row(point), label as usize);
        let distance_to = |cluster| naive_squared_distance(row, solution.centre(cluster));
        let min_distance = (0..solution.k())
            .map(distance_to)
            .fold(f64::INFINITY, f64::min);
        assert!(
            distance_to(label) <= min_distance * 1.0001,
            "point {point} has a nearer centre"
        );
        inertia += points.weight(point) * naive_squared_distance(row, solution.mean(label));
    }
    assert!(
        (solution.inertia / inertia - 1.0).abs() < 1e-4,
        "{} is not {inertia}",
        solution.inertia
    );
    assert!(solution.clusters.iter().all(|cluster| cluster.count > 0));
    solution.debug_check_caches(points);
}

fn evolve_and_check<T: Float>(n: usize, d: usize, k: usize, seed: u64) {
    let (mut rng, cancel) = (stream(seed, &[]), &Cancel::default());
    let values: Vec<f64> = (0..n * d)
        .map(|index| rng.random::<f64>().powi(3) + (index / d % 5) as f64 / d as f64)
        .collect();
    let weights: Vec<f64> = (0..n)
        .map(|_| 10f64.powf(rng.random_range(-2.0..2.0)))
        .collect();
    let rows = Matrix::new(&values, d).unwrap();
    let distinct = distinct_rows(rows, Some(&weights), cancel).unwrap();
    let points = &Points::<T>::new(rows, &distinct, &vec![1.0; d], cancel).unwrap();
    let deadline = None;
    let context = Context {
        points,
        stop: StopConditions { cancel, deadline },
    };
    let [mut member, mut serial_member, other_member] =
        [1, 1, 2].map(|key| Member::new(context, k, &[], stream(seed, &[key])).unwrap());
    for _ in 0..6 {
        let before = member.solution.inertia;
        let mate = Mate::new(&other_member.solution);
        member.breed(context, &[&mate], 1_000_000, 3).unwrap();
        serial_member
            .breed(context, &[&mate], 1_000_000, 1)
            .unwrap();
        assert!(member.solution.means() == serial_member.solution.means());
        assert!(member.solution.inertia <= before);
        assert_matches_brute_force(points, &member.solution);
    }
    member.polish(context).unwrap();
    assert_matches_brute_force(points, &member.solution);
}

proptest! {
    #![proptest_config(crate::testing::seeded(10))]

    #[test]
    fn pruning_by_boxes_is_exact(n in prop_oneof![70..400usize, 4000..14000usize], d in 1..4usize, k in 2..60usize, seed: u64) {
        evolve_and_check::<f32>(n, d, k, seed);
        evolve_and_check::<f64>(n / 4 + k, d, k, seed);
    }

    #[test]
    fn pruning_by_bounds_is_exact(n in 100..1500usize, d in 12..40usize, k in 20..60usize, seed: u64) {
        evolve_and_check::<f32>(n, d, k, seed);
    }
}

#[test]
fn duplicates_become_weights_whatever_the_sign_of_zero() {
    let rows = Matrix::new(&[0.0, 1.0, 1.0, 0.0, -0.0, 1.0, 5.0, 5.0], 2).unwrap();
    let mut distinct =
        distinct_rows(rows, Some(&[1.0, 2.0, 3.0, 0.0]), &Cancel::default()).unwrap();
    distinct.sort_by_key(|entry| entry.row);
    let pairs: Vec<_> = distinct
        .iter()
        .map(|entry| (entry.row, entry.weight))
        .collect();
    assert_eq!(pairs, [(0, 4.0), (1, 2.0)]);
}

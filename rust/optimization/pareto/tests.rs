//! Hypervolume against counting cells, and the quadratic programme against its own conditions.

use faer::Mat;
use proptest::prelude::*;
use rand::RngExt;

use crate::optimization::dominance::{covers, gain};
use super::quadratic::{Wall, minimise};
use crate::optimization::algebra::{add_scaled, apply, dot, norm};
use crate::random::stream;

proptest! {
    #![proptest_config(crate::testing::seeded(48))]

    #[test]
    fn the_gain_is_the_cells_that_one_point_alone_covers(m in 2..5usize, n in 0..9usize, seed: u64) {
        let rng = &mut stream(seed, &[]);
        let points: Vec<Vec<f64>> = (0..=n).map(|_| (0..m).map(|_| f64::from(rng.random_range(0..5u8))).collect()).collect();
        let cell = |number: usize| (0..m).map(|axis| (number / 5usize.pow(axis as u32) % 5) as f64).collect::<Vec<_>>();
        let is_own = |cell: &Vec<f64>| covers(&points[0], cell) && !points[1..].iter().any(|other| covers(other, cell));
        let count = (0..5usize.pow(m as u32)).map(cell).filter(is_own).count();
        prop_assert_eq!(gain(&points[0], points[1..].iter(), &vec![5.0; m]), count as f64);
    }

    #[test]
    fn a_step_meets_the_conditions_of_a_minimum(d in 1..7usize, m in 1..12usize, seed: u64) {
        let rng = &mut stream(seed, &[]);
        let mut draw = |count: usize| (0..count).map(|_| rng.random_range(-1.0..1.0)).collect::<Vec<f64>>();
        let (root, gradient) = (draw(d * d), draw(d));
        let root = Mat::from_fn(d, d, |i, j| root[i * d + j]);
        let curvature = root.transpose() * &root + Mat::<f64>::identity(d, d) * 0.01;
        let walls: Vec<Wall> = (0..m).map(|_| Wall { normal: draw(d), limit: draw(1)[0], price: 100.0 }).collect();
        let (step, multipliers) = minimise(&gradient, &curvature, &walls);
        let mut slope = add_scaled(&gradient, 1.0, &apply(curvature.as_ref(), &step));
        for (wall, multiplier) in walls.iter().zip(multipliers) {
            slope = add_scaled(&slope, multiplier, &wall.normal);
            let excess = dot(&wall.normal, &step) - wall.limit;
            prop_assert!((-excess * multiplier).max(excess * (wall.price - multiplier)) < 1e-6);
        }
        prop_assert!(norm(&slope) < 1e-4, "{slope:?}");
    }
}

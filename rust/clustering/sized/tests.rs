//! Checks that an assignment is optimal: it is feasible, and its duality gap is zero.

use proptest::prelude::*;
use rand::RngExt;

use super::problem::SizedProblem;
use super::transport::Transport;
use crate::matrix::Matrix;
use crate::parallel::Cancel;
use crate::random::stream;

proptest! {
    #![proptest_config(crate::testing::seeded(64))]

    #[test]
    fn the_cost_equals_the_dual_bound(n in 1..200usize, k in 1..12usize, slack in 0..3u8, seed: u64) {
        let (rng, cancel) = (&mut stream(seed, &[]), Cancel::default());
        let mut draw = |count: usize| (0..count).map(|_| f64::from(rng.random_range(1..20u8))).collect::<Vec<_>>();
        let (values, weights, centres, proportions, duals) = (draw(2 * n), draw(n), draw(2 * k), draw(k), draw(k));
        let weights: Vec<f64> = weights.iter().map(|weight| weight.powf(2.5) / 100.0).collect();
        let unit = weights.iter().sum::<f64>() / proportions.iter().sum::<f64>();
        let limits: Vec<f64> = proportions.iter().flat_map(|proportion| [-0.2, 0.2].map(|side| proportion * unit * (1.0 + side * f64::from(slack)))).collect();
        let problem = SizedProblem::new(Matrix::new(&values, 2)?, Some(&weights), &[1.0; 2], Matrix::new(&limits, 2)?, false)?;
        let mut transport = Transport::new(&problem, &centres, &duals, &cancel)?;
        transport.solve(&problem.limits, &cancel)?;
        let distance = |row: usize, cluster: usize| (0..2).map(|column| (values[2 * row + column] - centres[2 * cluster + column]).powi(2)).sum::<f64>();
        let (duals, mut duality_gap) = (transport.cluster_duals(), 0.0);
        for (cluster, [low, high]) in problem.limits.iter().enumerate() {
            let members = || transport.parts.iter().filter(|part| part.cluster == cluster);
            prop_assert!((low - 1e-8..high + 1e-8).contains(&members().map(|part| part.weight).sum::<f64>()));
            duality_gap += members().map(|part| part.weight * distance(part.row, cluster)).sum::<f64>() + (duals[cluster] * low).max(duals[cluster] * high);
        }
        for (row, weight) in weights.iter().enumerate() {
            duality_gap -= weight * (0..k).map(|cluster| distance(row, cluster) + duals[cluster]).fold(f64::INFINITY, f64::min);
        }
        prop_assert!(duality_gap.abs() < 1e-5, "{duality_gap}");
    }
}

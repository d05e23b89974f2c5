//! Prices prove an assignment the cheapest, by the duality of linear programmes.

use proptest::prelude::*;
use rand::RngExt;

use super::problem::Problem;
use super::transport::Transport;
use crate::matrix::Matrix;
use crate::parallel::Cancel;
use crate::random::stream;

proptest! {
    #![proptest_config(crate::testing::seeded(64))]

    #[test]
    fn the_cost_equals_the_bound_that_its_prices_give(n in 1..200usize, k in 1..12usize, slack in 0..3u8, seed: u64) {
        let (rng, cancel) = (&mut stream(seed, &[]), Cancel::default());
        let mut draw = |count: usize| (0..count).map(|_| f64::from(rng.random_range(1..20u8))).collect::<Vec<_>>();
        let (values, weights, centres, shares, prices) = (draw(2 * n), draw(n), draw(2 * k), draw(k), draw(k));
        let weights: Vec<f64> = weights.iter().map(|weight| weight.powf(2.5) / 100.0).collect();
        let unit = weights.iter().sum::<f64>() / shares.iter().sum::<f64>();
        let limits: Vec<f64> = shares.iter().flat_map(|share| [-0.2, 0.2].map(|side| share * unit * (1.0 + side * f64::from(slack)))).collect();
        let problem = Problem::new(Matrix::new(&values, 2)?, Some(&weights), &[1.0; 2], Matrix::new(&limits, 2)?, false)?;
        let mut transport = Transport::new(&problem, &centres, &prices, &cancel)?;
        transport.balance(&problem.limits, &cancel)?;
        let distance = |row: usize, at: usize| (0..2).map(|column| (values[2 * row + column] - centres[2 * at + column]).powi(2)).sum::<f64>();
        let (prices, mut gap) = (transport.prices(), 0.0);
        for (at, [low, high]) in problem.limits.iter().enumerate() {
            let own = || transport.parts.iter().filter(|part| part.cluster == at);
            prop_assert!((low - 1e-8..high + 1e-8).contains(&own().map(|part| part.weight).sum::<f64>()));
            gap += own().map(|part| part.weight * distance(part.row, at)).sum::<f64>() + (prices[at] * low).max(prices[at] * high);
        }
        for (row, weight) in weights.iter().enumerate() {
            gap -= weight * (0..k).map(|at| distance(row, at) + prices[at]).fold(f64::INFINITY, f64::min);
        }
        prop_assert!(gap.abs() < 1e-5, "{gap}");
    }
}

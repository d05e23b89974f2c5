//! Lloyd's method with every assignment under the limits.

use super::pricing::Part;
use super::problem::Problem;
use super::transport::Transport;
use crate::clustering::search::StopConditions;
use crate::error::Result;
use crate::parallel::{self, Cancel};

/// Any step of less than twice the way to the mean lowers the inertia, and longer ones do so sooner.
const OVERSHOOT: f64 = 1.7;
/// A descent is given up once so many more rounds like its last would not beat its rival.
const HOPE: f64 = 12.0;
/// With more rows a cluster than this, the first prices come from an eighth of them.
const MANY_ROWS: usize = 200;

#[derive(Clone)]
pub struct Solution {
    /// Row-major and scaled.
    pub centres: Vec<f64>,
    pub prices: Vec<f64>,
    pub inertia: f64,
}

/// When a descent ends.
#[derive(Clone, Copy)]
pub struct Patience {
    /// The share of the inertia that a round must gain.
    pub tolerance: f64,
    pub rounds: usize,
    pub rival: f64,
}

impl Solution {
    /// With prices that come near to balancing the clusters.
    pub fn at(problem: &Problem, centres: Vec<f64>, cancel: &Cancel) -> Result<Self> {
        let mut prices = vec![0.0; problem.k()];
        if problem.n() > MANY_ROWS * problem.k() {
            let few = problem.thinned(8);
            let mut transport = Transport::new(
                &few,
                &centres,
                &Self::at(&few, centres.clone(), cancel)?.prices,
                cancel,
            )?;
            transport.balance(&few.limits, cancel)?;
            prices = transport.prices();
        }
        Ok(Self {
            centres,
            prices,
            inertia: f64::INFINITY,
        })
    }

    /// Returns roughly the processor cycles that it took.
    pub fn descend(
        &mut self,
        problem: &Problem,
        patience: Patience,
        limits: StopConditions,
    ) -> Result<usize> {
        let (mut points, mut work) = (self.centres.clone(), 0);
        self.inertia = f64::INFINITY;
        for _ in 0..patience.rounds {
            let mut transport = Transport::new(problem, &points, &self.prices, limits.cancel)?;
            transport.balance(&problem.limits, limits.cancel)?;
            let (centres, inertia) = means(problem, &transport.parts, &points);
            let gain = self.inertia - inertia;
            work += transport.work;
            points
                .iter_mut()
                .zip(&centres)
                .for_each(|(point, mean)| *point += OVERSHOOT * (mean - *point));
            if problem.is_spherical {
                points.chunks_mut(problem.d).for_each(normalise);
            }
            *self = Self {
                centres,
                prices: transport.prices(),
                inertia,
            };
            if gain <= patience.tolerance * inertia
                || inertia - HOPE * gain > patience.rival
                || limits.is_past_deadline()
            {
                break;
            }
        }
        Ok(work)
    }
}

fn normalise(point: &mut [f64]) {
    let length = point.iter().map(|value| value * value).sum::<f64>().sqrt();
    match length > 0.0 {
        true => point.iter_mut().for_each(|value| *value /= length),
        false => point[0] = 1.0,
    }
}

/// The best centres for `parts`, whose distances are to `points`, and their inertia.
pub fn means(problem: &Problem, parts: &[Part], points: &[f64]) -> (Vec<f64>, f64) {
    let d = problem.d;
    // Sums of differences, which do not cancel far from the origin, and the weight behind each.
    let size = parts.len().div_ceil(64).max(32 * problem.k()).max(4096);
    let totals = parallel::map(parts.chunks(size), |parts| {
        let (mut sums, mut inertia) = (vec![[0.0; 2]; points.len()], 0.0);
        for part in parts {
            let pairs = problem
                .row(part.row)
                .iter()
                .zip(&points[part.cluster * d..]);
            for ([step, weight], (value, point)) in sums[part.cluster * d..].iter_mut().zip(pairs) {
                if !value.is_nan() {
                    *step += part.weight * (value - point);
                    *weight += part.weight;
                }
            }
            inertia += part.weight * part.distance;
        }
        (sums, inertia)
    });
    let mut inertia: f64 = totals.iter().map(|total| total.1).sum();
    let mut centres = points.to_vec();
    for (cluster, centre) in centres.chunks_mut(d).enumerate() {
        let mut weight = 0.0;
        for (value, at) in centre.iter_mut().zip(cluster * d..) {
            let sum = |part: usize| totals.iter().map(|total| total.0[at][part]).sum::<f64>();
            weight = sum(1);
            let step = if weight > 0.0 { sum(0) / weight } else { 0.0 };
            *value += step;
            inertia -= weight * step * step;
        }
        if problem.is_spherical && weight > 0.0 {
            inertia += weight
                * (1.0 - centre.iter().map(|value| value * value).sum::<f64>().sqrt()).powi(2);
            normalise(centre);
        }
    }
    (centres, inertia.max(0.0))
}

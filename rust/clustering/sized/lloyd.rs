//! Lloyd iterations in which every assignment satisfies the size limits.

use super::assignment::RowPart;
use super::problem::SizedProblem;
use super::transport::Transport;
use crate::clustering::search::StopConditions;
use crate::error::Result;
use crate::parallel::{self, Cancel};

/// A centre moves by this multiple of the step to its cluster's mean. Any factor between 0 and 2
/// lowers the inertia, and a factor above 1 converges faster.
const OVER_RELAXATION: f64 = 1.7;
/// A run is abandoned if this many more iterations like the last would not reach `inertia_to_beat`.
const LOOKAHEAD_ITERATIONS: f64 = 12.0;
/// With more rows per cluster than this, the first dual variables are estimated on a subsample.
const SUBSAMPLE_THRESHOLD: usize = 200;

#[derive(Clone)]
pub struct SizedSolution {
    /// In scaled units, with shape (k, d).
    pub centres: Vec<f64>,
    /// The dual variable of each cluster, which is the warm start for the next assignment.
    pub duals: Vec<f64>,
    pub inertia: f64,
}

/// When to end the Lloyd iterations.
#[derive(Clone, Copy)]
pub struct LloydSettings {
    /// Stop when an iteration lowers the inertia by no more than this fraction.
    pub tolerance: f64,
    pub max_iterations: usize,
    /// The inertia of the parent, or infinity. A run that is unlikely to reach it is abandoned.
    pub inertia_to_beat: f64,
}

impl SizedSolution {
    /// Creates a solution whose inertia is not yet known. The duals of the size limits start at
    /// zero or, for a large problem, at their values for an eighth of the rows (found recursively).
    pub fn new(problem: &SizedProblem, centres: Vec<f64>, cancel: &Cancel) -> Result<Self> {
        let mut duals = vec![0.0; problem.k()];
        if problem.n() > SUBSAMPLE_THRESHOLD * problem.k() {
            let sample = problem.subsample(/* divisor */ 8);
            let warm_start = Self::new(&sample, centres.clone(), cancel)?;
            let mut transport = Transport::new(&sample, &centres, &warm_start.duals, cancel)?;
            transport.solve(&sample.limits, cancel)?;
            duals = transport.cluster_duals();
        }
        Ok(Self {
            centres,
            duals,
            inertia: f64::INFINITY,
        })
    }

    /// Runs over-relaxed Lloyd iterations under the size limits. Returns the estimated CPU cycles.
    pub fn run_lloyd(
        &mut self,
        problem: &SizedProblem,
        settings: LloydSettings,
        stop: StopConditions,
    ) -> Result<usize> {
        // The rows are assigned to these over-relaxed centres, while `self` keeps the true means.
        let mut centres = self.centres.clone();
        let mut work = 0;
        self.inertia = f64::INFINITY;
        for _ in 0..settings.max_iterations {
            let mut transport = Transport::new(problem, &centres, &self.duals, stop.cancel)?;
            transport.solve(&problem.limits, stop.cancel)?;
            let (means, inertia) = means_and_inertia(problem, &transport.parts, &centres);
            let gain = self.inertia - inertia;
            work += transport.work;
            for (centre, mean) in centres.iter_mut().zip(&means) {
                *centre += OVER_RELAXATION * (mean - *centre);
            }
            if problem.is_spherical {
                centres.chunks_mut(problem.d).for_each(normalise);
            }
            *self = Self {
                centres: means,
                duals: transport.cluster_duals(),
                inertia,
            };
            let has_converged = gain <= settings.tolerance * inertia;
            let is_too_slow = inertia - LOOKAHEAD_ITERATIONS * gain > settings.inertia_to_beat;
            if has_converged || is_too_slow || stop.is_past_deadline() {
                break;
            }
        }
        Ok(work)
    }
}

fn norm(vector: &[f64]) -> f64 {
    vector.iter().map(|value| value * value).sum::<f64>().sqrt()
}

/// Scales a vector to unit length. The zero vector becomes (1, 0, ..., 0).
fn normalise(vector: &mut [f64]) {
    let length = norm(vector);
    if length > 0.0 {
        vector.iter_mut().for_each(|value| *value /= length);
    } else {
        vector[0] = 1.0;
    }
}

/// Returns the cluster means (normalised if the problem is spherical) and the inertia around them.
/// The distances in `parts` must be to `centres`. An empty cluster keeps its centre.
pub fn means_and_inertia(
    problem: &SizedProblem,
    parts: &[RowPart],
    centres: &[f64],
) -> (Vec<f64>, f64) {
    const OFFSET: usize = 0;
    const WEIGHT: usize = 1;
    let d = problem.d;
    // For each cluster and column, sum weight * (value - centre) and weight, skipping NaN values.
    // Offsets from the centre stay accurate when the data are far from the origin.
    let chunk_size = parts.len().div_ceil(64).max(32 * problem.k()).max(4096); // At most 64 tasks.
    let chunks = parallel::map(parts.chunks(chunk_size), |parts| {
        let (mut sums, mut inertia) = (vec![[0.0; 2]; centres.len()], 0.0);
        for part in parts {
            let start = part.cluster * d;
            let pairs = problem.row(part.row).iter().zip(&centres[start..]);
            for (sum, (value, centre)) in sums[start..].iter_mut().zip(pairs) {
                if !value.is_nan() {
                    sum[OFFSET] += part.weight * (value - centre);
                    sum[WEIGHT] += part.weight;
                }
            }
            inertia += part.weight * part.distance;
        }
        (sums, inertia)
    });
    let mut inertia: f64 = chunks.iter().map(|(_, inertia)| inertia).sum();
    let mut means = centres.to_vec();
    for (cluster, mean) in means.chunks_mut(d).enumerate() {
        let mut weight = 0.0;
        for (value, index) in mean.iter_mut().zip(cluster * d..) {
            let total = |field: usize| chunks.iter().map(|(sums, _)| sums[index][field]).sum();
            weight = total(WEIGHT);
            let offset: f64 = total(OFFSET);
            let step = if weight > 0.0 { offset / weight } else { 0.0 };
            *value += step;
            inertia -= weight * step * step;
        }
        if problem.is_spherical && weight > 0.0 {
            inertia += weight * (1.0 - norm(mean)).powi(2);
            normalise(mean);
        }
    }
    (means, inertia.max(0.0))
}

//! Bisecting splits: a few steps of 2-means divide a cluster into an upper and a lower part. Each
//! step projects the rows onto the line through the two means, and finds the best threshold on it.

use fearless_simd::prelude::*;
use rand::RngExt;

use super::criterion::Criterion;
use super::partition::Partition;
use super::space::Space;
use crate::kernels::Lanes;
use crate::random::Rng;
use crate::with_simd;

const TWO_MEANS_STEPS: usize = 3;
/// In a larger cluster, the first steps of 2-means use a sample of about this many rows.
const SAMPLE_SIZE: usize = 96;

/// A group of points that could leave its cluster to form a new one.
pub struct Split {
    /// Indices into [`Partition::points`].
    pub points: Vec<u32>,
    /// The decrease in inertia.
    pub gain: f64,
}

/// Proposes up to `max_splits` disjoint splits of a cluster, whose point indices are `members`.
/// Each bisection splits off its smaller part, and the larger part is bisected again. This lets a
/// cluster of many small groups release several at once. `scratch` is zero before and after.
pub fn propose_splits<P: Space>(
    partition: &Partition<P>,
    cluster: usize,
    members: &[u32],
    max_splits: usize,
    scratch: &mut [Lanes<f32>],
    rng: &mut Rng,
) -> Vec<Split> {
    let space = &partition.space;
    let mut splits = Vec::new();
    let mut remaining = members.to_vec();
    let mut squared_norm = partition.squared_norms[cluster]; // Of the sum of the remaining points.
    while splits.len() < max_splits && remaining.len() > 1 {
        let points = || remaining.iter().map(|&i| &partition.points[i as usize]);
        let (rows, weights): (Vec<_>, Vec<_>) =
            points().map(|point| (point.row, point.weight)).unzip();
        // As in k-means++, draw the seed row in proportion to its inertia, to find distant groups.
        let mut draw = rng.random::<f32>() * points().map(|point| point.inertia).sum::<f32>();
        let seed = points().position(|point| {
            draw -= point.inertia;
            draw < 0.0
        });
        let seed = seed.unwrap_or(0) as u32;
        let bisection =
            with_simd!(simd => bisect(simd, space, &rows, &weights, seed, scratch, rng));
        let [upper_square, lower_square] = bisection.squared_norms(squared_norm);
        let mut gain = bisection.gain;
        if partition.criterion == Criterion::Spherical && gain > 0.0 {
            gain = 2.0 * (upper_square.sqrt() + lower_square.sqrt() - squared_norm.sqrt());
        }
        if gain <= 0.0 {
            break;
        }
        let mut is_upper = vec![false; remaining.len()];
        for &index in &bisection.upper {
            is_upper[index as usize] = true;
        }
        let (mut upper, mut lower) = (Vec::new(), Vec::new());
        for (&point, is_upper) in remaining.iter().zip(is_upper) {
            let part = if is_upper { &mut upper } else { &mut lower };
            part.push(point);
        }
        let points;
        (points, remaining, squared_norm) = if upper.len() < lower.len() {
            (upper, lower, lower_square)
        } else {
            (lower, upper, upper_square)
        };
        splits.push(Split { points, gain });
    }
    splits
}

/// A division of rows into two parts. The vector u is (mean of upper part - mean of lower part).
#[derive(Default)]
struct Bisection {
    upper: Vec<u32>,   // The upper part, as indices into the bisected rows.
    gain: f64, // The decrease in Euclidean inertia: ‖u‖² W_upper W_lower / (W_upper + W_lower).
    weights: [f64; 2], // The total weights [W_upper, W_lower].
    mean_dot_u: f64, // The dot product m·u, where m is the mean of all the rows.
}

impl Bisection {
    /// Returns ‖Σ w x‖² for the [upper, lower] parts of this bisection, given that of all its rows.
    /// With m the overall mean and u = upper mean - lower mean, each part's mean is m + t u for
    /// some t, and ‖m + t u‖² = ‖m‖² + t (2 m·u + t ‖u‖²).
    fn squared_norms(&self, total_squared_norm: f64) -> [f64; 2] {
        let [upper, lower] = self.weights;
        let total = upper + lower;
        let m_squared = total_squared_norm / (total * total);
        let u_squared = self.gain * total / (upper * lower);
        [(upper, lower / total), (lower, -upper / total)].map(|(weight, t)| {
            weight * weight * (m_squared + t * (2.0 * self.mean_dot_u + t * u_squared)).max(0.0)
        })
    }
}

/// Divides `rows` into an upper and a lower part by 2-means, and returns the best complete division
/// that it sees. The upper part starts as `rows[seed]` alone, so that it can find a small group.
#[inline(always)]
fn bisect<S: Simd, P: Space>(
    simd: S,
    space: &P,
    rows: &[u32],
    weights: &[f32],
    seed: u32,
    direction: &mut [Lanes<f32>],
    rng: &mut Rng,
) -> Bisection {
    // `all`, `sample`, `active` and `upper` hold indices into `rows`.
    let all: Vec<u32> = (0..rows.len() as u32).collect();
    let stride = rows.len().div_ceil(SAMPLE_SIZE);
    let sample: Vec<u32> = (rng.random_range(0..stride) as u32..rows.len() as u32)
        .step_by(stride)
        .filter(|&index| index != seed)
        .chain([seed])
        .collect();
    // If the steps use a sample, one more step is needed to measure the gain on all rows.
    let last_step = TWO_MEANS_STEPS + if stride > 1 { 1 } else { 0 };
    let weight = |index: u32| weights[index as usize];
    let sum_weights = |indices: &[u32]| indices.iter().map(|&i| f64::from(weight(i))).sum::<f64>();
    let (mut active, mut upper) = (&sample, vec![seed]);
    let mut coefficients = vec![0.0; rows.len()];
    let mut best = Bisection::default();
    for step in 0..=last_step {
        let (upper_weight, total_weight) = (sum_weights(&upper), sum_weights(active));
        let lower_weight = total_weight - upper_weight;
        if !(upper_weight > 0.0 && lower_weight > 1e-6 * total_weight) {
            break;
        }
        // direction = Σ coefficient * row = mean of the upper part - mean of the lower part.
        for &index in active {
            coefficients[index as usize] = -weight(index) / lower_weight as f32;
        }
        for &index in &upper {
            coefficients[index as usize] = weight(index) / upper_weight as f32;
        }
        for (position, &index) in active.iter().enumerate() {
            space.prefetch(rows[*active.get(position + 1).unwrap_or(&index) as usize]);
            let (row, coefficient) = (rows[index as usize], coefficients[index as usize]);
            space.add_row(simd, row, coefficient, direction);
        }
        let next_active = if step < TWO_MEANS_STEPS { active } else { &all };
        let (mut squared_separation, mut weighted_dots) = (0.0, 0.0);
        let mut projections = Vec::with_capacity(next_active.len());
        for &index in next_active {
            let (row, coefficient) = (rows[index as usize], coefficients[index as usize]);
            let dot = space.dot_direction(simd, row, direction);
            weighted_dots += f64::from(weight(index) * dot);
            squared_separation += f64::from(coefficient * dot);
            // The row's own term in the direction biases it towards its current part. Remove half.
            let bias = 0.5 * coefficient * space.squared_norms()[row as usize];
            projections.push((dot - bias, index));
        }
        space.clear_direction(rows, direction);
        let gain = squared_separation * upper_weight * lower_weight / total_weight;
        if active.len() == rows.len() && gain > best.gain {
            best = Bisection {
                upper: upper.clone(),
                gain,
                weights: [upper_weight, lower_weight],
                mean_dot_u: weighted_dots / total_weight,
            };
        }
        if step < last_step {
            active = next_active;
            upper = above_best_threshold(projections, weights);
        }
    }
    best
}

/// Solves 2-means in one dimension for (value, index) pairs: finds the threshold that maximises the
/// weighted sum of squares between the two parts. Returns the indices above that threshold.
fn above_best_threshold(mut pairs: Vec<(f32, u32)>, weights: &[f32]) -> Vec<u32> {
    pairs.sort_unstable_by(|(a, i), (b, j)| b.total_cmp(a).then(i.cmp(j))); // Largest value first.
    let weight = |index: u32| f64::from(weights[index as usize]);
    let weighted_values = pairs.iter().map(|&(x, i)| (weight(i), f64::from(x)));
    let (mut total_weight, mut sum) = (0.0, 0.0);
    for (weight, value) in weighted_values.clone() {
        total_weight += weight;
        sum += weight * value;
    }
    let (mut upper_weight, mut deviation) = (0.0, 0.0);
    let (mut best_score, mut n_upper) = (0.0, 1);
    for (count, (weight, value)) in (1..pairs.len()).zip(weighted_values) {
        upper_weight += weight;
        deviation += weight * (value - sum / total_weight);
        let score = deviation * deviation / (upper_weight * (total_weight - upper_weight));
        if score > best_score {
            (best_score, n_upper) = (score, count);
        }
    }
    pairs[..n_upper].iter().map(|&(_, index)| index).collect()
}

//! How similar the values at two points are expected to be, and how that is learned from data.
//!
//! The covariance is a sum of terms: a constant, a slope, a round bowl, any other quadratic, a
//! rational quadratic remainder and two kinds of noise. The bowl has its own term because a frame that has
//! learned the curvature leaves little else, and then a few points fix the model.

use fearless_simd::{Level, dispatch, f64x8, prelude::*};

use super::dense::{Dense, LANES, dot, wide_dot};

pub const CONSTANT: usize = 0;
pub const SLOPE: usize = 1;
pub const BOWL: usize = 2;
pub const QUADRATIC: usize = 3;
pub const REMAINDER: usize = 4;
/// Noise that grows as a quadratic does, so that far points count for less.
pub const FAR_NOISE: usize = 5;
pub const NOISE: usize = 6;
pub const TERMS: usize = 7;

#[derive(Debug, Clone)]
pub struct Prior {
    /// The terms' variances, relative to the largest.
    variances: [f64; TERMS],
    /// The remainder's length scale.
    length: f64,
}

/// The sums of a matrix's entries, weighted by each term and then by the kernel's derivative by
/// the logarithm of the length scale.
pub type Traces = [f64; TERMS + 1];

impl Default for Prior {
    fn default() -> Self {
        Self {
            variances: [
                1.0,
                1.0,
                knob!("v2", 0.3),
                knob!("v3", 0.1),
                knob!("v4", 0.02),
                1e-6,
                1e-6,
            ],
            length: knob!("len", 2.0),
        }
    }
}

impl Prior {
    pub fn show(&self) -> String {
        format!(
            "{:.0?} l {:.1}",
            self.variances.map(f64::log10),
            self.length
        )
    }

    /// The variance of the noise-free value at a squared radius, and its derivative by that.
    pub fn variance(&self, squared: f64) -> (f64, f64) {
        let v = &self.variances;
        let curved = (v[BOWL] + v[QUADRATIC]) * squared;
        (
            v[CONSTANT] + v[REMAINDER] + squared * (v[SLOPE] + curved),
            v[SLOPE] + 2.0 * curved,
        )
    }

    pub fn noise(&self, squared: f64) -> f64 {
        self.variances[FAR_NOISE] * squared * squared + self.variances[NOISE]
    }

    /// One step towards the maximum of the likelihood, by MacKay's rule: a variance is multiplied
    /// by the part of the data that its term explains, over the part that it was expected to.
    pub fn stepped(&self, explained: &Traces, expected: &Traces) -> Self {
        // Each term keeps at least about this many degrees of freedom, so that it can recover.
        let reserve = [
            knob!("a0", 0.3),
            knob!("a1", 0.5),
            knob!("a2", 0.13),
            knob!("a3", 0.3),
            knob!("a4", 0.8),
            knob!("a5", 0.03),
            knob!("a6", 0.02),
        ];
        let v = self.variances;
        let most = knob!("vstep", 4.0);
        let mut variances: [f64; TERMS] = std::array::from_fn(|term| {
            let ratio = (v[term] * explained[term].max(0.0) + reserve[term])
                / (v[term] * expected[term]).max(1e-9);
            v[term] * ratio.clamp(1.0 / most, most)
        });

        // A scoring step for the length, under a weak normal prior. The remainder's variance
        // follows, since the data fix little more than a combination of the two.
        let freedom = (v[REMAINDER] * expected[REMAINDER]).max(1e-9);
        let coupling = expected[TERMS] / freedom;
        let slope = |index: usize| 0.5 * (explained[index] - expected[index]);
        let lp = knob!("lenp", 2.0);
        let pull = slope(TERMS)
            - coupling * v[REMAINDER] * slope(REMAINDER)
            - lp * (self.length / knob!("len", 2.0)).ln();
        let step = (pull / (lp + 2.0 + knob!("lenf", 1.0) * freedom)).clamp(-0.3, 0.3);
        variances[REMAINDER] *= (-coupling * step).clamp(-2.0, 2.0).exp();

        let largest = variances.iter().fold(0.0, |a: f64, &b| a.max(b));
        if !(variances.iter().sum::<f64>() + step).is_finite() {
            return Self::default();
        }
        Self {
            variances: variances.map(|variance| (variance / largest).max(1e-22)),
            length: (self.length * step.exp()).clamp(0.05, 100.0),
        }
    }
}

/// The points that a model stands on, one a column, with a prior.
pub struct Kernel {
    pub prior: Prior,
    pub places: Dense,
    /// The columns' squared radii, padded.
    squares: Vec<f64>,
}

/// One point's terms against every column, padded.
pub struct Terms {
    products: Vec<f64>,
    /// The remainder's correlation.
    remainder: Vec<f64>,
    /// The derivative of that by the squared distance.
    decay: Vec<f64>,
    pub covariances: Vec<f64>,
}

#[inline(always)]
fn load<S: Simd>(simd: S, start: usize, row: &[f64]) -> f64x8<S> {
    f64x8::from_slice(simd, &row[start..start + LANES])
}

impl Kernel {
    pub fn new(prior: Prior, places: Dense) -> Self {
        Self {
            prior,
            squares: places.column_squares(),
            places,
        }
    }

    pub fn blank_terms(&self) -> Terms {
        let blank = || vec![0.0; self.squares.len()];
        Terms {
            products: blank(),
            remainder: blank(),
            decay: blank(),
            covariances: blank(),
        }
    }

    /// Fills `terms` from column `start` on.
    #[inline(always)]
    fn fill<S: Simd>(&self, simd: S, z: &[f64], squared: f64, start: usize, terms: &mut Terms) {
        let end = self.squares.len();
        self.places
            .combine(simd, z, 0, start..end, &mut terms.products);
        let v = self.prior.variances;
        let rate = self.prior.length.powi(-2);
        for block in (start..end).step_by(LANES) {
            let (squares, product) = (
                load(simd, block, &self.squares),
                load(simd, block, &terms.products),
            );
            let distance = (squares + squared - product * 2.0).abs();
            let remainder = f64x8::splat(simd, 1.0) / (distance * rate + 1.0).sqrt();
            let decay = remainder * remainder * remainder * (-0.5 * rate);
            let polynomial = product * (product * v[QUADRATIC] + v[SLOPE])
                + squares * (v[BOWL] * squared)
                + v[CONSTANT];
            let lanes = block..block + LANES;
            remainder.store_slice(&mut terms.remainder[lanes.clone()]);
            decay.store_slice(&mut terms.decay[lanes.clone()]);
            (polynomial + remainder * v[REMAINDER]).store_slice(&mut terms.covariances[lanes]);
        }
    }

    /// Sets `terms` for the point `z`.
    pub fn compare(&self, z: &[f64], terms: &mut Terms) {
        dispatch!(Level::new(), simd => self.fill(simd, z, dot(z, z), 0, terms));
    }

    /// The gradient at `z` of the covariances' weighted sum, from what [`Self::compare`] gave.
    pub fn gradient(&self, z: &[f64], terms: &Terms, weights: &[f64]) -> Vec<f64> {
        let v = self.prior.variances;
        let mut gradient = vec![0.0; z.len()];
        let mut towards = weights.to_vec();
        dispatch!(Level::new(), simd => {
            for ((weight, product), decay) in towards.iter_mut().zip(&terms.products).zip(&terms.decay) {
                *weight *= v[SLOPE] + 2.0 * (v[QUADRATIC] * product - v[REMAINDER] * decay);
            }
            let outwards = 2.0 * (v[BOWL] * wide_dot(simd, &self.squares, weights) + v[REMAINDER] * wide_dot(simd, &terms.decay, weights));
            for (row, slope) in gradient.iter_mut().enumerate() {
                *slope = wide_dot(simd, &self.places[row], &towards) + outwards * z[row];
            }
        });
        gradient
    }

    /// The variance of each slope at the centre, and the slopes' covariances with the columns.
    pub fn gradient_links(&self) -> (f64, Dense) {
        let (v, places) = (self.prior.variances, &self.places);
        let mut terms = self.blank_terms();
        self.compare(&vec![0.0; places.n_rows()], &mut terms);
        let link = |row: usize, column: usize| {
            places[row][column] * (v[SLOPE] - 2.0 * v[REMAINDER] * terms.decay[column])
        };
        (
            v[SLOPE] + v[REMAINDER] / self.prior.length.powi(2),
            Dense::from_fn(places.n_rows(), places.n_columns(), link),
        )
    }

    /// The upper triangle of the columns' covariance matrix, noise included.
    pub fn matrix(&self) -> Dense {
        let size = self.places.n_columns();
        let (mut matrix, mut terms) = (Dense::zeros(size, size), self.blank_terms());
        let points = self.places.transposed();
        dispatch!(Level::new(), simd => for row in 0..size {
            let start = row / LANES * LANES;
            self.fill(simd, &points[row], self.squares[row], start, &mut terms);
            matrix[row][start..].copy_from_slice(&terms.covariances[start..size]);
            matrix[row][row] = matrix[row][row] * (1.0 + knob!("jit", 1e-13)) + self.prior.noise(self.squares[row]);
        });
        matrix
    }

    /// The [`Traces`] of two symmetric matrices on the leading columns, from their upper triangles.
    pub fn traces(&self, matrices: [&Dense; 2]) -> [Traces; 2] {
        let size = matrices[0].n_rows();
        let points = self.places.transposed();
        let mut terms = self.blank_terms();
        let mut traces = [[0.0; TERMS + 1]; 2];
        let mut doubled = vec![0.0; self.squares.len()];
        dispatch!(Level::new(), simd => {
            let mut sums = [[f64x8::splat(simd, 0.0); REMAINDER + 2]; 2];
            for row in 0..size {
                let (start, squared) = (row / LANES * LANES, self.squares[row]);
                self.fill(simd, &points[row], squared, start, &mut terms);
                doubled[start..row].fill(0.0);
                doubled[row] = 1.0;
                doubled[row + 1..size].fill(2.0);
                for (matrix, (sums, traces)) in matrices.iter().zip(sums.iter_mut().zip(&mut traces)) {
                    for block in (start..size).step_by(LANES) {
                        let weight = load(simd, block, matrix.padded(row)) * load(simd, block, &doubled);
                        let (squares, product) = (load(simd, block, &self.squares), load(simd, block, &terms.products));
                        sums[CONSTANT] += weight;
                        sums[SLOPE] += weight * product;
                        sums[BOWL] += weight * squares * squared;
                        sums[QUADRATIC] += weight * product * product;
                        sums[REMAINDER] += weight * load(simd, block, &terms.remainder);
                        sums[REMAINDER + 1] += weight * load(simd, block, &terms.decay) * (squares + squared - product * 2.0);
                    }
                    traces[FAR_NOISE] += matrix[row][row] * squared * squared;
                    traces[NOISE] += matrix[row][row];
                }
            }
            for (sums, traces) in sums.iter().zip(&mut traces) {
                for term in 0..=REMAINDER {
                    traces[term] = sums[term].reduce_sum();
                }
                traces[TERMS] = -2.0 * self.prior.variances[REMAINDER] * sums[REMAINDER + 1].reduce_sum();
            }
        });
        traces
    }
}

//! Output warping: monotonic maps of the values that bring a steep objective closer to a quadratic.

use faer::Mat;

use crate::optimization::algebra::norm;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Evaluation;

/// The parameters of the map, which are chosen by maximum likelihood.
#[derive(Debug, Clone, Copy)]
pub struct Warp {
    /// The Box-Cox power: 1 is linear, and 0 is the logarithm.
    power: f64,
    /// The logarithm of how far the origin of the power lies below the lowest value, in units of
    /// the values' spread. For residuals, it sets the size above which `asinh` compresses them.
    log_offset: f64,
}

impl Default for Warp {
    fn default() -> Self {
        Self::new(1.0, 0.0)
    }
}

/// A [`Warp`] applied to a set of evaluations.
pub struct Warped {
    power: f64,
    lowest: f64,
    offset: f64,
    /// The warped residuals of the best evaluation, if it has any. The outputs are relative to
    /// them.
    pub base: Vec<f64>,
    /// A row for each evaluation, and a column for each output.
    pub outputs: Mat<f64>,
    /// The logarithm of the map's Jacobian determinant, per output.
    pub log_jacobian: f64,
}

impl Warp {
    /// Leaves values and residuals as they are.
    pub const NONE: Self = Self::new(1.0, 20.0);

    /// Very different warps, from linear to a steep logarithm.
    pub const PRESETS: [Self; 4] = [
        Self::new(1.0, 0.0),
        Self::new(0.0, 2.0),
        Self::new(0.0, 0.7),
        Self::new(0.0, -0.5),
    ];

    const fn new(power: f64, log_offset: f64) -> Self {
        Self { power, log_offset }
    }

    /// Compresses residuals only if they are far above the best.
    pub fn nearly_linear() -> Self {
        Self::new(1.0, TUNED.linear_fit_log_offset)
    }

    /// The two neighbours of this warp in a coordinate search. Successive values of `trial`
    /// alternate between the power and the offset. Residuals have only an offset.
    pub fn variants(self, trial: usize, has_residuals: bool) -> [Self; 2] {
        let highest = TUNED.max_log_offset
            + if has_residuals {
                TUNED.linear_fit_log_offset
            } else {
                0.0
            };
        [-1.0, 1.0].map(|sign: f64| {
            if has_residuals || (trial % 2 == 1 && self.power != 1.0) {
                let log_offset = self.log_offset + sign * TUNED.log_offset_step;
                Self::new(self.power, log_offset.clamp(-TUNED.max_log_offset, highest))
            } else {
                let step = if trial.is_multiple_of(4) {
                    0.25
                } else {
                    0.0625
                };
                Self::new((self.power + sign * step).clamp(-0.5, 2.0), self.log_offset)
            }
        })
    }

    /// `members` must not be empty, and must be sorted from the nearest to the farthest.
    pub fn apply(self, members: &[&Evaluation]) -> Warped {
        let lowest = members.iter().min_by(|a, b| a.value.total_cmp(&b.value));
        let best = lowest.unwrap_or(&members[0]);
        if best.residuals.is_empty() {
            self.warp_values(members, best.value)
        } else {
            self.warp_residuals(members, best)
        }
    }

    fn warp_values(self, members: &[&Evaluation], lowest: f64) -> Warped {
        let n_near = members.len().min(2 * members[0].x.len() + 2);
        let excesses = members.iter().map(|member| member.value - lowest);
        let mut nearest: Vec<f64> = excesses.clone().take(n_near).collect();
        nearest.sort_by(f64::total_cmp);
        // The spread is the median excess of the nearest points or, if that is 0, the next above 0.
        let mut candidates = nearest[n_near / 2..].iter().copied().chain(excesses);
        let spread = candidates.find(|&excess| excess > 0.0);
        let offset = (spread.unwrap_or(1.0) * self.log_offset.exp()).clamp(1e-300, 1e300);
        let mut warped = Warped {
            power: self.power,
            lowest,
            offset,
            base: Vec::new(),
            outputs: Mat::zeros(members.len(), 1),
            log_jacobian: 0.0,
        };
        for (i, member) in members.iter().enumerate() {
            let (output, log) = warped.forward_with_log(member.value);
            warped.outputs[(i, 0)] = output;
            warped.log_jacobian += (self.power - 1.0) * log - offset.ln();
        }
        warped
    }

    fn warp_residuals(self, members: &[&Evaluation], best: &Evaluation) -> Warped {
        let count = best.residuals.len();
        let typical = norm(&best.residuals) / (count as f64).sqrt();
        let offset = (typical * (self.log_offset + TUNED.residual_log_offset).exp()).max(1e-150);
        let base: Vec<f64> = best
            .residuals
            .iter()
            .map(|residual| asinh(residual / offset, (residual / offset).hypot(1.0)))
            .collect();
        let mut outputs = Mat::zeros(members.len(), count);
        let mut log_jacobian = -(members.len() as f64) * offset.ln();
        for (i, member) in members.iter().enumerate() {
            let mut product = 1.0;
            for (j, residual) in member.residuals.iter().enumerate() {
                let ratio = (residual / offset).clamp(-1e100, 1e100);
                let root = (1.0 + ratio * ratio).sqrt();
                outputs[(i, j)] = asinh(ratio, root) - base[j];
                // Logarithms are slow, so take one of a product of many factors.
                product *= root;
                if product > 1e200 || j + 1 == count {
                    log_jacobian -= product.ln() / count as f64;
                    product = 1.0;
                }
            }
        }
        Warped {
            power: 1.0,
            lowest: best.value,
            offset,
            base,
            outputs,
            log_jacobian,
        }
    }
}

/// The inverse hyperbolic sine, given `root = sqrt(1 + x²)`. Reusing the root saves much time.
fn asinh(x: f64, root: f64) -> f64 {
    // The series keeps the digits that a logarithm near 1 would lose.
    if x.abs() < 1e-3 {
        x - x.powi(3) / 6.0
    } else {
        (x.abs() + root).ln().copysign(x)
    }
}

impl Warped {
    /// The norm of the best evaluation's residuals, in units of [`Self::unit`], if it has any.
    pub fn residual_length(&self) -> Option<f64> {
        let squares = self.base.iter().map(|base| base.sinh().powi(2));
        squares.reduce(|sum, square| sum + square).map(f64::sqrt)
    }

    /// The size of a residual that is 1 on the model's scale.
    pub fn unit(&self) -> f64 {
        self.offset
    }

    /// The Box-Cox transform of `value`, and the logarithm that its derivative needs.
    fn forward_with_log(&self, value: f64) -> (f64, f64) {
        let ratio = ((value - self.lowest) / self.offset).clamp(-0.999, 1e30);
        if self.power == 1.0 {
            return (ratio, 0.0);
        }
        let log = ratio.ln_1p();
        if self.power == 0.0 {
            return (log, log);
        }
        ((self.power * log).exp_m1() / self.power, log)
    }

    /// A value of the objective on the model's scale.
    pub fn forward(&self, value: f64) -> f64 {
        if self.base.is_empty() {
            self.forward_with_log(value).0
        } else {
            value / self.offset / self.offset
        }
    }

    /// The inverse of [`Self::unwarp`], for a value that may lie far below the lowest.
    pub fn forward_extrapolated(&self, value: f64) -> f64 {
        if value < self.lowest {
            (value - self.lowest) / self.offset
        } else {
            self.forward(value)
        }
    }

    /// Converts a value on the model's scale back to the objective's units.
    pub fn unwarp(&self, warped_value: f64) -> f64 {
        if !self.base.is_empty() {
            return warped_value * self.offset * self.offset;
        }
        // Below the lowest value, the map is extrapolated linearly.
        let ratio = if warped_value < 0.0 || self.power == 1.0 {
            warped_value
        } else if self.power == 0.0 {
            warped_value.exp_m1()
        } else {
            ((self.power * warped_value).max(-0.999).ln_1p() / self.power).exp_m1()
        };
        self.lowest + self.offset * ratio
    }
}

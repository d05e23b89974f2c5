//! Rising maps of the values, under which a steep or pointed objective looks more like a quadratic.

use faer::Mat;

use crate::optimization::algebra::norm;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Evaluation;

/// The shape of the map, which the likelihood chooses.
#[derive(Debug, Clone, Copy)]
pub struct Warp {
    /// Box and Cox's power: 1 changes nothing, and 0 is the logarithm.
    power: f64,
    /// The logarithm of the distance below the lowest value at which the power acts, in units of
    /// the values' spread. For residuals, of the size above which they are compressed.
    log_offset: f64,
}

impl Default for Warp {
    fn default() -> Self {
        Self {
            power: 1.0,
            log_offset: 0.0,
        }
    }
}

/// A [`Warp`] applied to a set of evaluations.
pub struct Warped {
    power: f64,
    lowest: f64,
    offset: f64,
    /// For residuals, the warped ones of the best evaluation, from which the others are measured.
    pub base: Vec<f64>,
    /// One row an evaluation, one column an output.
    pub outputs: Mat<f64>,
    /// The logarithm of the map's Jacobian determinant, per output.
    pub log_slope: f64,
}

impl Warp {
    /// Leaves values and residuals as they are.
    pub const NONE: Self = Self {
        power: 1.0,
        log_offset: 20.0,
    };

    /// Compresses residuals only if they are far above the best.
    pub fn slight() -> Self {
        Self {
            power: 1.0,
            log_offset: TUNED.fit_offset,
        }
    }

    /// Shapes far apart, from none to a steep logarithm.
    pub const LEAPS: [Self; 4] = [
        Self {
            power: 1.0,
            log_offset: 0.0,
        },
        Self {
            power: 0.0,
            log_offset: 2.0,
        },
        Self {
            power: 0.0,
            log_offset: 0.7,
        },
        Self {
            power: 0.0,
            log_offset: -0.5,
        },
    ];

    /// The two shapes beside this one, along an axis that changes with `turn`.
    pub fn variants(self, turn: usize, residuals: bool) -> [Self; 2] {
        let highest = TUNED.highest_offset + if residuals { TUNED.fit_offset } else { 0.0 };
        [-1.0, 1.0].map(|sign: f64| {
            if residuals || (turn % 2 == 1 && self.power != 1.0) {
                Self {
                    log_offset: (self.log_offset + sign * TUNED.offset_step)
                        .clamp(-TUNED.lowest_offset, highest),
                    ..self
                }
            } else {
                let step = if turn.is_multiple_of(4) { 0.25 } else { 0.0625 };
                Self {
                    power: (self.power + sign * step).clamp(-0.5, 2.0),
                    ..self
                }
            }
        })
    }

    /// `members` come nearest first, and there is at least one.
    pub fn apply(self, members: &[&Evaluation]) -> Warped {
        let lowest = members.iter().min_by(|a, b| a.value.total_cmp(&b.value));
        let best = lowest.unwrap_or(&members[0]);
        if best.residuals.is_empty() {
            self.values(members, best.value)
        } else {
            self.residuals(members, best)
        }
    }

    fn values(self, members: &[&Evaluation], lowest: f64) -> Warped {
        let near = members.len().min(2 * members[0].x.len() + 2);
        let mut gaps: Vec<f64> = members[..near]
            .iter()
            .map(|member| member.value - lowest)
            .collect();
        gaps.sort_by(f64::total_cmp);
        let positive = gaps[near / 2..]
            .iter()
            .copied()
            .chain(members.iter().map(|member| member.value - lowest))
            .find(|&gap| gap > 0.0);
        let offset = (positive.unwrap_or(1.0) * self.log_offset.exp()).clamp(1e-300, 1e300);
        let mut warped = Warped {
            power: self.power,
            lowest,
            offset,
            base: Vec::new(),
            outputs: Mat::zeros(members.len(), 1),
            log_slope: 0.0,
        };
        for (i, member) in members.iter().enumerate() {
            let (output, log) = warped.forward_with_log(member.value);
            warped.outputs[(i, 0)] = output;
            warped.log_slope += (self.power - 1.0) * log - offset.ln();
        }
        warped
    }

    fn residuals(self, members: &[&Evaluation], best: &Evaluation) -> Warped {
        let count = best.residuals.len();
        let typical = norm(&best.residuals) / (count as f64).sqrt();
        let offset = (typical * (self.log_offset + TUNED.residual_headroom).exp()).max(1e-150);
        let base: Vec<f64> = best
            .residuals
            .iter()
            .map(|residual| asinh(residual / offset, (residual / offset).hypot(1.0)))
            .collect();
        let mut outputs = Mat::zeros(members.len(), count);
        let mut log_slope = -(members.len() as f64) * offset.ln();
        for (i, member) in members.iter().enumerate() {
            let mut slopes = 1.0;
            for (j, residual) in member.residuals.iter().enumerate() {
                let ratio = (residual / offset).clamp(-1e100, 1e100);
                let root = (1.0 + ratio * ratio).sqrt();
                outputs[(i, j)] = asinh(ratio, root) - base[j];
                // One logarithm serves many factors.
                slopes *= root;
                if slopes > 1e200 || j + 1 == count {
                    log_slope -= std::mem::replace(&mut slopes, 1.0).ln() / count as f64;
                }
            }
        }
        Warped {
            power: 1.0,
            lowest: best.value,
            offset,
            base,
            outputs,
            log_slope,
        }
    }
}

/// The inverse hyperbolic sine, given the `root` of `1 + x^2`. Fits spend much of their time here.
fn asinh(x: f64, root: f64) -> f64 {
    // The series keeps the digits that a logarithm near 1 would lose.
    if x.abs() < 1e-3 {
        x - x.powi(3) / 6.0
    } else {
        (x.abs() + root).ln().copysign(x)
    }
}

impl Warped {
    /// The length of the best evaluation's residuals on the model's scale, if there are residuals.
    pub fn residual_length(&self) -> Option<f64> {
        let squares = self.base.iter().map(|base| base.sinh().powi(2));
        squares.reduce(|sum, square| sum + square).map(f64::sqrt)
    }

    /// The size of a residual that is 1 on the model's scale.
    pub fn unit(&self) -> f64 {
        self.offset
    }

    fn forward_with_log(&self, value: f64) -> (f64, f64) {
        let ratio = ((value - self.lowest) / self.offset).clamp(-0.999, 1e30);
        if self.power == 1.0 {
            return (ratio, 0.0);
        }
        let log = ratio.ln_1p();
        (
            if self.power == 0.0 {
                log
            } else {
                (self.power * log).exp_m1() / self.power
            },
            log,
        )
    }

    /// A value of the objective on the model's scale.
    pub fn forward(&self, value: f64) -> f64 {
        if self.base.is_empty() {
            self.forward_with_log(value).0
        } else {
            value / self.offset / self.offset
        }
    }

    /// The inverse of [`Self::to_value`], for a value that may lie far below the lowest.
    pub fn height_of(&self, value: f64) -> f64 {
        if value < self.lowest {
            (value - self.lowest) / self.offset
        } else {
            self.forward(value)
        }
    }

    /// The value of the objective for which a height on the model's scale stands.
    pub fn to_value(&self, height: f64) -> f64 {
        if !self.base.is_empty() {
            return height * self.offset * self.offset;
        }
        // Below the lowest value the map goes on as a straight line.
        let ratio = if height < 0.0 || self.power == 1.0 {
            height
        } else if self.power == 0.0 {
            height.exp_m1()
        } else {
            ((self.power * height).max(-0.999).ln_1p() / self.power).exp_m1()
        };
        self.lowest + self.offset * ratio
    }
}

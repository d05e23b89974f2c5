//! Input warping: a Box-Cox power of each parameter, which can make a model nearly linear.
//!
//! For example, a rate that is searched on a logarithmic scale often acts linearly while it is
//! small, and as its reciprocal once it is large.

/// How an axis of the box relates to its parameter.
#[derive(Clone, Copy)]
pub enum Scale {
    /// The parameter may change its sign, or is not a number, so it has no power.
    Unwarped,
    /// The parameter is 0 at the coordinate `zero`, and has the same `sign` throughout the box.
    Linear { zero: f64, sign: f64 },
    /// The parameter's logarithm changes by this much along the axis.
    Logarithmic { width: f64 },
}

#[derive(Clone)]
pub struct InputWarp {
    scales: Vec<Scale>,
    /// The point that is mapped to 0.
    origin: Vec<f64>,
    /// For each axis, the power of its parameter. 0 stands for the logarithm.
    pub powers: Vec<f64>,
}

impl InputWarp {
    /// The warp that only shifts and scales each axis. `extents` are the sizes of typical offsets.
    pub fn linear(scales: &[Scale], origin: &[f64], extents: &[f64]) -> Self {
        let mut scales = scales.to_vec();
        for ((scale, origin), extent) in scales.iter_mut().zip(origin).zip(extents) {
            // Move the zero slightly outwards, so that a bound of 0 has a logarithm.
            if let Scale::Linear { zero, sign } = scale {
                *zero -= *sign * 1e-3 * (origin - *zero).abs().max(*extent);
            }
        }
        let power = |scale: &Scale| match scale {
            Scale::Logarithmic { .. } => 0.0,
            _ => 1.0,
        };
        Self {
            powers: scales.iter().map(power).collect(),
            scales,
            origin: origin.to_vec(),
        }
    }

    /// The warp that gives this `power` to each parameter of a linear axis, and leaves other axes.
    pub fn with_power(&self, power: f64) -> Self {
        let power = |scale: &Scale| {
            if matches!(scale, Scale::Linear { .. }) {
                power
            } else {
                0.0
            }
        };
        Self {
            powers: self.scales.iter().map(power).collect(),
            ..self.clone()
        }
    }

    pub fn has_power(&self, axis: usize) -> bool {
        !matches!(self.scales[axis], Scale::Unwarped)
    }

    /// The logarithm of the ratio of an axis's parameter at `coordinate` to that at the origin.
    fn log_ratio(&self, axis: usize, coordinate: f64) -> f64 {
        let origin = self.origin[axis];
        match self.scales[axis] {
            Scale::Unwarped => 0.0,
            Scale::Linear { zero, .. } => ((coordinate - origin) / (origin - zero)).ln_1p(),
            Scale::Logarithmic { width } => width * (coordinate - origin),
        }
    }

    fn is_linear(&self, axis: usize) -> bool {
        match self.scales[axis] {
            Scale::Unwarped => true,
            Scale::Linear { .. } => self.powers[axis] == 1.0,
            Scale::Logarithmic { .. } => self.powers[axis] == 0.0,
        }
    }

    /// The change of an axis's coordinate for a small relative change of its parameter.
    fn unit(&self, axis: usize) -> f64 {
        match self.scales[axis] {
            Scale::Unwarped => 1.0,
            Scale::Linear { zero, .. } => self.origin[axis] - zero,
            Scale::Logarithmic { width } => width.recip(),
        }
    }

    /// The warped coordinates, whose slope at the origin is 1.
    pub fn forward(&self, x: &[f64]) -> Vec<f64> {
        let warped = |(axis, &coordinate): (usize, &f64)| {
            if self.is_linear(axis) {
                return coordinate - self.origin[axis];
            }
            let (power, log) = (self.powers[axis], self.log_ratio(axis, coordinate));
            let box_cox = if power == 0.0 {
                log
            } else {
                (power * log).min(40.0).exp_m1() / power
            };
            self.unit(axis) * box_cox
        };
        x.iter().enumerate().map(warped).collect()
    }

    /// The inverse of [`Self::forward`]. It is NaN on an axis whose value no point has.
    pub fn backward(&self, warped: &[f64]) -> Vec<f64> {
        let coordinate = |(axis, &value): (usize, &f64)| {
            let (power, unit) = (self.powers[axis], self.unit(axis));
            if self.is_linear(axis) {
                return self.origin[axis] + value;
            }
            let log = if power == 0.0 {
                value / unit
            } else {
                (power * value / unit).ln_1p() / power
            };
            let is_linear_axis = matches!(self.scales[axis], Scale::Linear { .. });
            self.origin[axis] + unit * if is_linear_axis { log.exp_m1() } else { log }
        };
        warped.iter().enumerate().map(coordinate).collect()
    }

    /// The logarithm of the determinant of the slopes of [`Self::forward`] at `x`.
    pub fn log_slope(&self, x: &[f64]) -> f64 {
        let warped_axes = (0..x.len()).filter(|&axis| !self.is_linear(axis));
        let term = |axis: usize| {
            let own_power = f64::from(matches!(self.scales[axis], Scale::Linear { .. }));
            (self.powers[axis] - own_power) * self.log_ratio(axis, x[axis])
        };
        warped_axes.map(term).sum()
    }
}

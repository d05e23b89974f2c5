//! The interval estimates of radius, distance and angle, and the threshold K (Eq. 6 to 10).

use super::geometry::{Geometry, Measure};
use super::lanes::sum;
use crate::error::Result;
use crate::parallel::{self, Cancel};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Moments {
    pub count: usize,
    pub mean: f64,
    squared_deviations: f64,
}

impl Moments {
    fn of(values: &[f64]) -> Self {
        let mean = sum(values, |value| value) / values.len().max(1) as f64;
        Self {
            count: values.len(),
            mean,
            squared_deviations: sum(values, |value| (value - mean) * (value - mean)),
        }
    }

    /// The moments of both samples together (Chan, Golub and LeVeque).
    fn merge(self, other: Self) -> Self {
        let count = self.count + other.count;
        let share = other.count as f64 / count.max(1) as f64;
        let gap = other.mean - self.mean;
        Self {
            count,
            mean: self.mean + gap * share,
            squared_deviations: self.squared_deviations
                + other.squared_deviations
                + gap * gap * share * self.count as f64,
        }
    }

    /// Divided by the count, not by one less.
    pub fn variance(&self) -> f64 {
        self.squared_deviations / self.count.max(1) as f64
    }

    /// The alpha of Eq. 9.
    pub fn half_width(&self, z: f64) -> f64 {
        z * (self.variance() / self.count.max(1) as f64).sqrt()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Statistics {
    pub radius: Moments,
    pub distance: Moments,
    pub angle: Moments,
}

impl Statistics {
    pub fn new(geometry: &Geometry, cancel: &Cancel) -> Result<Self> {
        let over_pairs = |measure| -> Result<Moments> {
            let parts = parallel::try_map(geometry.row_ranges(), cancel, |rows| {
                let mut scratch = Vec::new();
                Ok(rows
                    .map(|row| Moments::of(geometry.row(row, measure, &mut scratch)))
                    .fold(Moments::default(), Moments::merge))
            })?;
            Ok(parts.into_iter().fold(Moments::default(), Moments::merge))
        };
        Ok(Self {
            radius: Moments::of(geometry.radii()),
            distance: over_pairs(Measure::Distance)?,
            angle: over_pairs(Measure::Angle)?,
        })
    }

    /// K, the width of the narrowest of the three intervals (Eq. 10).
    pub fn threshold(&self, z: f64) -> f64 {
        let widths = [self.radius, self.distance, self.angle].map(|it| 2.0 * it.half_width(z));
        widths.into_iter().fold(f64::INFINITY, f64::min)
    }
}

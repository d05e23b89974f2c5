//! The confidence intervals of radius, distance and angle, and the threshold K (Eq. 6 to 10).

use super::geometry::{Geometry, PairMeasure};
use super::lanes::vectorised_sum;
use crate::error::Result;
use crate::parallel::{self, Cancel};

/// The count, mean and sum of squared deviations of a sample.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Moments {
    pub count: usize,
    pub mean: f64,
    squared_deviations: f64,
}

impl Moments {
    fn from_sample(values: &[f64]) -> Self {
        let mean = vectorised_sum(values, |value| value) / values.len().max(1) as f64;
        Self {
            count: values.len(),
            mean,
            squared_deviations: vectorised_sum(values, |value| (value - mean) * (value - mean)),
        }
    }

    /// The moments of two samples combined, by the pairwise update of Chan, Golub and LeVeque.
    fn merge(self, other: Self) -> Self {
        let count = self.count + other.count;
        let fraction = other.count as f64 / count.max(1) as f64;
        let delta = other.mean - self.mean;
        Self {
            count,
            mean: self.mean + delta * fraction,
            squared_deviations: self.squared_deviations
                + other.squared_deviations
                + delta * delta * fraction * self.count as f64,
        }
    }

    /// The population variance, which divides by n and not by n - 1.
    pub fn variance(&self) -> f64 {
        self.squared_deviations / self.count.max(1) as f64
    }

    /// The half-width of the mean's confidence interval, α = Z σ / √n (Eq. 9).
    pub fn half_width(&self, z: f64) -> f64 {
        z * (self.variance() / self.count.max(1) as f64).sqrt()
    }
}

/// The moments of the radii of all candidates, and of the distances and angles of all pairs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PopulationMoments {
    pub radius: Moments,
    pub distance: Moments,
    pub angle: Moments,
}

impl PopulationMoments {
    /// The moments of the candidates' radii and of all pairs' distances and angles, row by row.
    pub fn new(geometry: &Geometry, cancel: &Cancel) -> Result<Self> {
        let pair_moments = |measure| -> Result<Moments> {
            let parts = parallel::try_map(geometry.task_ranges(), cancel, |rows| {
                let mut scratch = Vec::new();
                Ok(rows.fold(Moments::default(), |total, row| {
                    let values = geometry.measure_row(row, measure, &mut scratch);
                    total.merge(Moments::from_sample(values))
                }))
            })?;
            Ok(parts.into_iter().fold(Moments::default(), Moments::merge))
        };
        Ok(Self {
            radius: Moments::from_sample(geometry.radii()),
            distance: pair_moments(PairMeasure::Distance)?,
            angle: pair_moments(PairMeasure::Angle)?,
        })
    }

    /// The dissimilarity K up to which two candidates are merged (Eq. 10 of Park et al.): the width
    /// 2 z σ / √n of the narrowest confidence interval of the mean radius, distance and angle.
    pub fn threshold(&self, z: f64) -> f64 {
        let width = |moments: Moments| 2.0 * moments.half_width(z);
        let widths = [self.radius, self.distance, self.angle].map(width);
        widths.into_iter().fold(f64::INFINITY, f64::min)
    }
}

//! The scale on which candidates for a front are compared.

use crate::optimization::constants::TUNED;

/// The smallest and the largest value of each objective.
pub fn extremes<'a>(points: impl Iterator<Item = &'a Vec<f64>> + Clone) -> [Vec<f64>; 2] {
    [f64::min, f64::max].map(|extreme| {
        let merge =
            |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(&a, b)| extreme(a, b)).collect();
        points.clone().cloned().reduce(merge).unwrap_or_default()
    })
}

pub struct Normaliser {
    low: Vec<f64>,
    pub range: Vec<f64>,
}

impl Normaliser {
    /// The normaliser that maps `points` to the range from 0 to 1.
    pub fn of<'a>(points: impl Iterator<Item = &'a Vec<f64>> + Clone) -> Self {
        let [low, high] = extremes(points);
        let range = |(low, high): (&f64, f64)| (high - low).max(1e-12 * low.abs()).max(1e-150);
        Self {
            range: low.iter().zip(high).map(range).collect(),
            low,
        }
    }

    /// A model's error easily predicts a new best value of one objective, and such a point would be
    /// non-dominated however poor its other objectives are. So only part of that improvement counts,
    /// and each objective includes a little of the others (alpha-dominance: Ikeda, Kita and
    /// Kobayashi, 2001).
    pub fn normalise(&self, objectives: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let normalise = |(value, (low, range)): (f64, (&f64, &f64))| {
            let fraction = ((value - low) / range).clamp(-1e50, 1e50);
            fraction.max(TUNED.extrapolation_weight * fraction)
        };
        let fractions: Vec<f64> = objectives
            .into_iter()
            .zip(self.low.iter().zip(&self.range))
            .map(normalise)
            .collect();
        let sum: f64 = fractions.iter().sum();
        fractions
            .iter()
            .map(|fraction| fraction + TUNED.dominance_alpha * sum)
            .collect()
    }
}

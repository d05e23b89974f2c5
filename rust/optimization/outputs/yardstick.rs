//! The scale on which candidates for a front are compared.

use crate::optimization::tuning::TUNED;

/// The least and the greatest value of each objective.
pub fn extent<'a>(points: impl Iterator<Item = &'a Vec<f64>> + Clone) -> [Vec<f64>; 2] {
    [f64::min, f64::max].map(|extreme| {
        let merge =
            |a: Vec<f64>, b: Vec<f64>| a.iter().zip(b).map(|(&a, b)| extreme(a, b)).collect();
        points.clone().cloned().reduce(merge).unwrap_or_default()
    })
}

pub struct Yardstick {
    low: Vec<f64>,
    range: Vec<f64>,
    /// The objective that alone counts, on a step that looks for an end of the front.
    focus: Option<usize>,
}

impl Yardstick {
    /// The one on which `points` run from 0 to 1.
    pub fn of<'a>(
        points: impl Iterator<Item = &'a Vec<f64>> + Clone,
        focus: Option<usize>,
    ) -> Self {
        let [low, high] = extent(points);
        let range = |(low, high): (&f64, f64)| (high - low).max(1e-12 * low.abs()).max(1e-150);
        Self {
            range: low.iter().zip(high).map(range).collect(),
            low,
            focus,
        }
    }

    /// A model's error easily undercuts the best value of one objective, and such a point would join
    /// the front however poor it is otherwise. So that promise is doubted, and each objective
    /// carries a little of the others (alpha-dominance: Ikeda, Kita and Kobayashi, 2001).
    pub fn measure(&self, objectives: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let shares = objectives.into_iter().zip(self.low.iter().zip(&self.range));
        let shares = shares.map(|(value, (low, range))| ((value - low) / range).clamp(-1e50, 1e50));
        if let Some(focus) = self.focus {
            let weighted = |(at, share): (usize, f64)| share * if at == focus { 1.0 } else { 1e-4 };
            return vec![shares.enumerate().map(weighted).sum()];
        }
        let shares: Vec<f64> = shares
            .map(|share| share.max(TUNED.undercut * share))
            .collect();
        let sum: f64 = shares.iter().sum();
        shares
            .into_iter()
            .map(|share| share + TUNED.cone * sum)
            .collect()
    }
}

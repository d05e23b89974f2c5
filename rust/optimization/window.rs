//! The part of the box that a global search covers. It is the whole box unless the bounds are wide.

use rand::RngExt;
use rand_distr::Exp1;

use super::basis::Basis;
use super::grid::Grid;
use crate::random::Rng;

#[derive(Clone)]
pub struct Window {
    pub low: Vec<f64>,
    pub spans: Vec<f64>,
}

impl Window {
    pub fn whole(grid: &Grid) -> Self {
        Self::around(grid, &vec![0.0; grid.dimension()], 1.0)
    }

    /// A window around `x`. Its spans are the length scales at `x` for `zoom` 0 and the whole box
    /// for `zoom` 1, with geometric interpolation between them.
    pub fn around(grid: &Grid, x: &[f64], zoom: f64) -> Self {
        let scales = grid.length_scales(x);
        let spans = scales.iter().map(|scale| scale.powf(1.0 - zoom));
        Self::centred(grid, x, spans.collect())
    }

    /// A window around `x` with a `fraction` of this one's spans. Categorical axes keep all
    /// choices.
    pub fn narrowed(&self, grid: &Grid, x: &[f64], fraction: f64) -> Self {
        let span = |axis: usize| {
            if grid.is_category(axis) {
                return 1.0;
            }
            let span = fraction * self.spans[axis];
            span.max(4.0 * grid.cell_width(axis)).min(1.0)
        };
        Self::centred(grid, x, (0..x.len()).map(span).collect())
    }

    /// Narrows the categorical axes, so that the steps of [`Self::basis`] do not change a choice.
    pub fn with_fixed_categories(mut self, grid: &Grid) -> Self {
        for axis in (0..grid.dimension()).filter(|&axis| grid.is_category(axis)) {
            self.spans[axis] = 0.1 * grid.cell_width(axis);
        }
        self
    }

    fn centred(grid: &Grid, x: &[f64], spans: Vec<f64>) -> Self {
        let low = |axis: usize| {
            let (low, high) = grid.bounds(axis);
            (x[axis] - 0.5 * spans[axis])
                .min(high - spans[axis])
                .max(low)
        };
        Self {
            low: (0..x.len()).map(low).collect(),
            spans,
        }
    }

    pub fn is_whole(&self) -> bool {
        self.spans.iter().all(|&span| span == 1.0)
    }

    /// The point with the given window coordinates, which run from 0 to 1 across the window.
    pub fn point(&self, mut coordinate: impl FnMut(usize) -> f64) -> Vec<f64> {
        let in_box = |axis: usize| self.low[axis] + coordinate(axis) * self.spans[axis];
        (0..self.low.len()).map(in_box).collect()
    }

    /// The window coordinates of `x`, which run from 0 to 1 across the window.
    pub fn to_unit(&self, x: &[f64]) -> Vec<f64> {
        let coordinate = |axis: usize| (x[axis] - self.low[axis]) / self.spans[axis];
        (0..x.len()).map(coordinate).collect()
    }

    /// A uniform random point, whose real coordinates are at least `margin` from the sides.
    pub fn draw(&self, grid: &Grid, rng: &mut Rng, margin: f64) -> Vec<f64> {
        let x = self.point(|axis| {
            let margin = if grid.is_real(axis) { margin } else { 0.0 };
            rng.random_range(margin..1.0 - margin)
        });
        // Normalised exponential variates are uniform on a simplex.
        self.snap_with_sums(grid, x, || rng.sample(Exp1))
    }

    pub fn centre(&self, grid: &Grid) -> Vec<f64> {
        self.snap_with_sums(grid, self.point(|_| 0.5), || 1.0)
    }

    /// Snaps `x` to the grid. First, each group of shares whose axes the window covers fully
    /// divides its total in the ratios that `proportion` returns, since few points of the box
    /// satisfy a sum.
    fn snap_with_sums(
        &self,
        grid: &Grid,
        mut x: Vec<f64>,
        mut proportion: impl FnMut() -> f64,
    ) -> Vec<f64> {
        for sum in &grid.sums {
            if sum.axes().all(|axis| self.spans[axis] == 1.0) {
                let proportions: Vec<f64> = sum.axes().map(|_| proportion()).collect();
                let total = proportions.iter().sum::<f64>() + proportion();
                for (axis, proportion) in sum.axes().zip(proportions) {
                    x[axis] = proportion / total * sum.high / sum.weights[axis];
                }
            }
        }
        grid.snap(x)
    }

    /// The root mean square difference, in window coordinates.
    pub fn distance(&self, first: &[f64], second: &[f64]) -> f64 {
        let parts = first.iter().zip(second).zip(&self.spans);
        let squares: f64 = parts.map(|((a, b), span)| ((a - b) / span).powi(2)).sum();
        (squares / first.len() as f64).sqrt()
    }

    /// A basis whose steps have a [`Self::distance`] of about `radius`.
    pub fn basis(&self, centre: Vec<f64>, radius: f64) -> Basis {
        let length = radius * (centre.len() as f64).sqrt();
        let lengths: Vec<f64> = self.spans.iter().map(|span| span * length).collect();
        Basis::axis_aligned(centre, &lengths)
    }
}

//! The part of the box that a global search looks at: all of it, unless the bounds are generous.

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

    /// From the natural size around `x` (`zoom` 0) to the whole box (1), by decades.
    pub fn around(grid: &Grid, x: &[f64], zoom: f64) -> Self {
        Self::centred(
            grid,
            x,
            grid.length_scales(x)
                .iter()
                .map(|span| span.powf(1.0 - zoom))
                .collect(),
        )
    }

    /// So much of this window's size around `x`, but every choice of a category.
    pub fn narrowed(&self, grid: &Grid, x: &[f64], share: f64) -> Self {
        let span = |axis: usize| match grid.is_category(axis) {
            true => 1.0,
            false => (share * self.spans[axis])
                .max(4.0 * grid.cell(axis))
                .min(1.0),
        };
        Self::centred(grid, x, (0..x.len()).map(span).collect())
    }

    /// The same, but so narrow along categories that a basis in it keeps their choices.
    pub fn keeping_choices(mut self, grid: &Grid) -> Self {
        for axis in (0..grid.dimension()).filter(|&axis| grid.is_category(axis)) {
            self.spans[axis] = 0.1 * grid.cell(axis);
        }
        self
    }

    fn centred(grid: &Grid, x: &[f64], spans: Vec<f64>) -> Self {
        let low = |axis: usize| {
            let (low, high) = grid.ends(axis);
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

    /// The point that lies `share(axis)` of the way across.
    pub fn at(&self, mut share: impl FnMut(usize) -> f64) -> Vec<f64> {
        let place = |axis: usize| self.low[axis] + share(axis) * self.spans[axis];
        (0..self.low.len()).map(place).collect()
    }

    /// The inverse of [`Self::at`].
    pub fn shares(&self, x: &[f64]) -> Vec<f64> {
        let share = |axis: usize| (x[axis] - self.low[axis]) / self.spans[axis];
        (0..x.len()).map(share).collect()
    }

    /// A uniform point, whose real coordinates keep `margin` from the sides.
    pub fn draw(&self, grid: &Grid, rng: &mut Rng, margin: f64) -> Vec<f64> {
        let x = self.at(|axis| {
            let margin = if grid.is_real(axis) { margin } else { 0.0 };
            rng.random_range(margin..1.0 - margin)
        });
        // Normalised exponential variates are uniform on a simplex.
        self.with_shares(grid, x, || rng.sample(Exp1))
    }

    pub fn centre(&self, grid: &Grid) -> Vec<f64> {
        self.with_shares(grid, self.at(|_| 0.5), || 1.0)
    }

    /// Snaps `x` to the grid. In a window of the whole box, each group of shares first divides its
    /// total in the proportions that `proportion` returns, since few points of the box are feasible.
    fn with_shares(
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

    /// The root mean square difference, in shares of the window.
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

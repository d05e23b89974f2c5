//! A global search along one line, after Brent-STEP (Baudiš and Pošík, 2015).
//!
//! It steps to the minimum of a parabola through three points if that predicts an improvement
//! (Brent). Otherwise it halves the interval of the lowest difficulty, which is the one that needs
//! the least curvature to contain an improvement (STEP).

use crate::optimization::constants::TUNED;

#[derive(Clone, Copy)]
struct Point {
    /// From 0 to 1.
    position: f64,
    /// The value minus the lowest value on the line.
    excess: f64,
}

pub struct Line {
    /// Sorted by position.
    points: Vec<Point>,
    /// The number of evaluations since a better basin was found.
    n_stalled: usize,
}

impl Line {
    pub fn through(position: f64) -> Self {
        Self {
            points: vec![Point {
                position,
                excess: 0.0,
            }],
            n_stalled: 0,
        }
    }

    /// Adds a point. `excess` is its value minus the lowest so far, and is negative for a new best.
    pub fn add(&mut self, position: f64, excess: f64) {
        let index = self.points.partition_point(|p| p.position < position);
        let neighbours = &self.points[index.saturating_sub(1)..self.points.len().min(index + 1)];
        let is_new_basin = excess < 0.0 && neighbours.iter().all(|point| point.excess > 0.0);
        self.n_stalled = if is_new_basin { 0 } else { self.n_stalled + 1 };
        if neighbours.iter().all(|point| point.position != position) {
            self.points.insert(index, Point { position, excess });
            for point in &mut self.points {
                point.excess -= excess.min(0.0);
            }
        }
    }

    /// The next position and its difficulty, or `None` if the line is finished. The position is at
    /// least `spacing` from the known points, and not in an interval that has a `pending` point.
    pub fn next(&self, spacing: f64, pending: &[f64]) -> Option<(f64, f64)> {
        let n_basins = self.points.windows(3).filter(|p| is_bracket(p)).count();
        let patience = TUNED.line_patience_per_basin * n_basins.max(1) as f64;
        let n_stalled = self.n_stalled as f64;
        if n_stalled >= patience.min(TUNED.max_line_patience) {
            return None;
        }
        let is_free = |low: f64, high: f64| !pending.iter().any(|x| (low..=high).contains(x));
        let first = self.points[0].position;
        let last = self.points[self.points.len() - 1].position;
        // Evaluate near both ends first, so that the intervals cover the line.
        let margin = TUNED.bound_margin.max(0.5 * spacing);
        if first > 2.0 * margin && is_free(0.0, first) {
            return Some((margin, 0.0));
        } else if last < 1.0 - 2.0 * margin && is_free(last, 1.0) {
            return Some((1.0 - margin, 0.0));
        }

        let mut excesses: Vec<f64> = self.points.iter().map(|point| point.excess).collect();
        excesses.retain(|excess| excess.is_finite());
        excesses.sort_by(f64::total_cmp);
        let (median, highest) = (excesses[excesses.len() / 2], excesses[excesses.len() - 1]);
        // Refine a basin to full precision only after it has been the best for some time.
        let min_improvement = if n_stalled < TUNED.line_refinement_delay {
            TUNED.min_parabola_reduction
        } else {
            1e-12
        };
        let triples = self.points.windows(3);
        let minima = triples
            .filter(|p| is_free(p[0].position, p[2].position))
            .filter_map(|p| parabolic_step(p, spacing));
        let lowest = minima.min_by(|a, b| a.excess.total_cmp(&b.excess));
        if let Some(lowest) = lowest.filter(|lowest| lowest.excess < -min_improvement * median) {
            return Some((lowest.position, 0.0));
        }

        let best = self.points.iter().find(|p| p.excess == 0.0)?.position;
        let halve = |pair: &[Point]| {
            let (low, high) = (pair[0].position, pair[1].position);
            let (middle, width) = (0.5 * (low + high), high - low);
            let root = |end: Point| {
                (end.excess.min(2.0 * highest) + TUNED.line_target_reduction * median + 1e-300)
                    .sqrt()
            };
            // Good basins tend to lie close together, so prefer intervals near the best point.
            let penalty = (middle - best).abs() + TUNED.line_distance_offset;
            let difficulty = (root(pair[0]) + root(pair[1])) / width * penalty;
            (width >= 2.0 * spacing && is_free(low, high)).then_some((middle, difficulty))
        };
        self.points
            .windows(2)
            .filter_map(halve)
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

fn is_bracket(triple: &[Point]) -> bool {
    triple[1].excess < triple[0].excess.min(triple[2].excess)
}

/// The next position in a bracket of three points, with the minimum value of their parabola.
fn parabolic_step(triple: &[Point], spacing: f64) -> Option<Point> {
    let left = triple[1].position - triple[0].position;
    let right = triple[2].position - triple[1].position;
    let slope = (triple[1].excess - triple[0].excess) / left;
    let curvature = ((triple[2].excess - triple[1].excess) / right - slope) / (left + right);
    let mut step = -0.5 * (slope + curvature * left) / curvature;
    let excess = triple[1].excess - curvature * step * step;
    // A distant end makes every parabola inaccurate, so step towards it to replace it.
    if left.max(right) > TUNED.max_bracket_ratio * left.min(right) {
        let shortest = 2.0 * left.min(right);
        step = if right > left {
            step.max(shortest)
        } else {
            step.min(-shortest)
        };
    }
    (is_bracket(triple) && excess.is_finite() && step.abs() >= spacing).then_some(Point {
        position: triple[1].position + step,
        excess,
    })
}

//! Points that test a minimum within generous bounds.
//!
//! A model often levels off as a parameter grows or vanishes: a rate that is fast enough, a valley
//! that slopes ever less. A local search settles out there, although the way back leads down.

use crate::optimization::algebra::{add_scaled, subtract};
use crate::optimization::archive::Archive;
use crate::optimization::grid::Grid;
use crate::optimization::tuning::TUNED;

/// For each parameter that has run far from `start`, points on its way back, in equal ratios.
pub fn ways_back(grid: &Grid, start: &[f64], x: &[f64]) -> Vec<Vec<f64>> {
    let mut points = Vec::new();
    for axis in 0..x.len() {
        let ratio = match start[axis] / x[axis] {
            ratio if ratio > 0.0 => ratio,
            // No ratio leads to a start at zero or beyond it, so the way goes far towards zero.
            _ if grid.is_real(axis) && x[axis] != 0.0 => TUNED.way_to_zero,
            _ => continue,
        };
        let rungs = ratio.ln().abs() / TUNED.rung.ln();
        if rungs.is_finite() && rungs > 1.0 {
            let rungs = rungs.ceil().min(TUNED.most_rungs);
            for rung in 1..=rungs as usize {
                let mut point = x.to_vec();
                point[axis] *= ratio.powf(rung as f64 / rungs);
                points.push(grid.snap(point));
            }
        }
    }
    points
}

/// The real parameters that have left the size or sign of `start`, or to which it gave none.
pub fn strayed(grid: &Grid, start: &[f64], x: &[f64]) -> Vec<usize> {
    let is_near = |axis: usize| (x[axis] / start[axis]).ln().abs() < TUNED.stray.ln();
    (0..x.len())
        .filter(|&axis| grid.is_real(axis) && !is_near(axis))
        .collect()
}

/// Those of them that can change by a tenth at no cost to the value of evaluation `index`, or
/// that have grown so much that a curved valley may have led them there, which no step along one
/// axis would show.
pub fn adrift(archive: &Archive, start: &[f64], index: usize) -> Vec<usize> {
    let (own, grid) = (&archive[index], &archive.grid);
    let mut values = archive.evaluations.iter().map(|each| each.value);
    let descent = values.find(|value| value.is_finite()).unwrap_or(0.0) - own.value;
    // The value alone may hold a large constant.
    let slack = TUNED.settled_gain * descent.clamp(1e-6 * own.value.abs(), own.value.abs());
    let is_free = |&axis: &usize| {
        let far = (0.1 * own.x[axis].abs()).max(0.01 * grid.axes[axis].typical);
        own.x[axis].abs() > TUNED.runaway * grid.axes[axis].typical
            || archive.evaluations.iter().any(|other| {
                (other.value - own.value).abs() <= slack
                    && (other.x[axis] - own.x[axis]).abs() > far
            })
    };
    strayed(grid, start, &own.x)
        .into_iter()
        .filter(is_free)
        .collect()
}

/// A short step from a lesser minimum towards the best, which must lead up if it is one.
pub fn towards(grid: &Grid, lesser: &[f64], best: &[f64]) -> Vec<f64> {
    grid.snap(add_scaled(
        lesser,
        TUNED.doubting_step,
        &subtract(best, lesser),
    ))
}

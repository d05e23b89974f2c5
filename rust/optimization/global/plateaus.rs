//! Tests of whether a supposed minimum is only a plateau.
//!
//! A model often stops responding to a parameter that grows or vanishes, such as a rate that is
//! fast enough. A local search settles there, although other values of the parameter are better.

use crate::optimization::algebra::{add_scaled, subtract};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::grid::Grid;
use crate::optimization::window::Window;

/// Points that spread each of the `flat_axes` over its range, then all of them together, and then
/// points along the line through `x` in each of the `directions`.
pub fn scan_flat_directions(
    grid: &Grid,
    x: &[f64],
    flat_axes: &[usize],
    directions: &[Vec<f64>],
) -> Vec<Vec<f64>> {
    let window = Window::around(grid, x, 0.0);
    let (low, high) = (window.point(|_| 0.0), window.point(|_| 1.0));
    let mut groups: Vec<&[usize]> = flat_axes.chunks(1).collect();
    if flat_axes.len() > 1 {
        groups.push(flat_axes);
    }
    // The two ends of each line.
    let mut lines = Vec::new();
    for group in groups {
        let with_ends = |ends: &Vec<f64>| {
            (0..x.len())
                .map(|axis| {
                    if group.contains(&axis) {
                        ends[axis]
                    } else {
                        x[axis]
                    }
                })
                .collect()
        };
        lines.push([with_ends(&low), with_ends(&high)]);
    }
    for direction in directions {
        let largest = direction
            .iter()
            .zip(&window.spans)
            .fold(0.0, |most, (d, span)| f64::max(most, d.abs() / span));
        lines.push([-1.0, 1.0].map(|sign| {
            // Small components are mostly error, and must not end the line at a bound.
            let axes = (0..x.len())
                .filter(|&axis| direction[axis].abs() > 0.1 * largest * window.spans[axis]);
            let room = |axis: usize| {
                let [a, b] =
                    [&low, &high].map(|ends| (ends[axis] - x[axis]) / (sign * direction[axis]));
                a.max(b)
            };
            add_scaled(
                x,
                sign * axes.map(room).fold(f64::INFINITY, f64::min),
                direction,
            )
        }));
    }
    let count = TUNED.scan_points as usize;
    let mut points = Vec::new();
    for [first, last] in lines.into_iter().take(TUNED.max_scanned_lines as usize) {
        let fractions = (0..count).map(|step| (step as f64 + 0.5) / count as f64);
        points.extend(
            fractions
                .map(|fraction| grid.snap(add_scaled(&first, fraction, &subtract(&last, &first)))),
        );
    }
    points
}

/// The real axes along which an evaluation has shown that a long move from evaluation `index` leaves
/// the value the same. A model may miss these, since it blurs the edge of a plateau.
pub fn level_axes(archive: &Archive, index: usize) -> Vec<usize> {
    let (own, grid) = (&archive[index], &archive.grid);
    let scales = grid.length_scales(&own.x);
    let mut axes = Vec::new();
    for other in archive.recent().map(|other| &archive[other]) {
        let has_moved =
            |&axis: &usize| (other.x[axis] - own.x[axis]).abs() > TUNED.same_basin * scales[axis];
        if (other.value - own.value).abs() <= archive.plateau_tolerance(own.value)
            && let [axis] = (0..scales.len()).filter(has_moved).collect::<Vec<_>>()[..]
            && grid.is_real(axis)
            && (other.x[axis] - own.x[axis]).abs() > 0.1 * scales[axis]
        {
            axes.push(axis);
        }
    }
    axes
}

/// For each parameter that has changed by a large factor from `start`, points between the two, in
/// equal ratios.
pub fn scan_towards_start(grid: &Grid, start: &[f64], x: &[f64]) -> Vec<Vec<f64>> {
    let mut points = Vec::new();
    for axis in 0..x.len() {
        let ratio = match start[axis] / x[axis] {
            ratio if ratio > 0.0 => ratio,
            // No ratio leads to zero or to the other sign, so go far towards zero.
            _ if grid.is_real(axis) && x[axis] != 0.0 => TUNED.scan_end_fraction,
            _ => continue,
        };
        let count = ratio.ln().abs() / TUNED.scan_ratio.ln();
        if count.is_finite() && count > 1.0 {
            let count = count.ceil().min(TUNED.scan_points);
            for step in 1..=count as usize {
                let mut point = x.to_vec();
                point[axis] *= ratio.powf(step as f64 / count);
                points.push(grid.snap(point));
            }
        }
    }
    points
}

/// The real axes on which `x` has lost the magnitude or sign of `start`, or `start` is zero.
pub fn far_axes(grid: &Grid, start: &[f64], x: &[f64]) -> Vec<usize> {
    let is_near = |axis: usize| (x[axis] / start[axis]).ln().abs() < TUNED.far_ratio.ln();
    (0..x.len())
        .filter(|&axis| grid.is_real(axis) && !is_near(axis))
        .collect()
}

/// The far axes of evaluation `index` that can change by 10% without changing its value. An axis
/// also counts if it has grown enormously, as it may in a curved valley that no scan would show.
pub fn diverged_axes(archive: &Archive, start: &[f64], index: usize) -> Vec<usize> {
    let (own, grid) = (&archive[index], &archive.grid);
    let first_value = archive
        .first_success
        .map_or(0.0, |first| archive[first].value);
    // The value alone may include a large constant.
    let magnitude = (first_value - own.value).clamp(1e-6 * own.value.abs(), own.value.abs());
    let has_diverged = |&axis: &usize| {
        let (coordinate, typical) = (own.x[axis], grid.axes[axis].typical);
        let change = (0.1 * coordinate.abs()).max(0.01 * typical);
        coordinate.abs() > TUNED.divergence_ratio * typical
            || archive.evaluations.iter().any(|other| {
                (other.value - own.value).abs() <= TUNED.negligible_reduction * magnitude
                    && (other.x[axis] - coordinate).abs() > change
            })
    };
    far_axes(grid, start, &own.x)
        .into_iter()
        .filter(has_diverged)
        .collect()
}

/// Whether exactly the value of evaluation `index` has also come at other values of the real parameters.
pub fn has_tie(archive: &Archive, index: usize) -> bool {
    let own = &archive[index];
    let is_tie = |other: &Evaluation| {
        other.value == own.value && other.x != own.x && archive.grid.same_cell(&other.x, &own.x)
    };
    archive.evaluations.iter().any(is_tie)
}

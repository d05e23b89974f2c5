//! Probes: evaluations along the box's axes, at distances that are too short for a model to
//! resolve.
//!
//! If a model descends towards a bound or a constraint, it proposes no interior point, and cannot
//! find a minimum just inside the boundary. Probes test for one before a search may converge.

use rand::RngExt;

use crate::optimization::algebra::{add_scaled, norm, scaled, subtract};
use crate::optimization::basis::Basis;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::state::SearchState;

/// The distances in the order in which they are tried, as fractions of the length scales.
pub const DISTANCES: [f64; 3] = [1e-3, 1e-6, 1e-9];

/// Whether the longest probes in both directions of every axis would all be feasible points.
pub fn has_room_around(centre: &[f64], state: &SearchState) -> bool {
    let scales = state.grid.length_scales(centre);
    (0..centre.len()).all(|axis| {
        [-1.0, 1.0].into_iter().all(|sign| {
            let mut x = centre.to_vec();
            x[axis] += sign * DISTANCES[0] * scales[axis];
            is_feasible(&x, state)
        })
    })
}

fn is_feasible(x: &[f64], state: &SearchState) -> bool {
    state.grid.snap(x.to_vec()) == x && state.constraints.is_feasible(x)
}

struct Probe {
    x: Vec<f64>,
    distance: f64,
}

#[derive(Default)]
pub struct Probes {
    pub centre: Vec<f64>,
    length_scales: Vec<f64>,
    /// The probes to propose, last first.
    queue: Vec<Probe>,
    /// The probes of the remaining axes, which are needed only to fit a new model.
    optional: Vec<Probe>,
    /// The last probe proposed. Idle workers get random points in a similar direction.
    last: Vec<f64>,
    n_pending: usize,
    /// The archive indices of the evaluated probes.
    pub evaluated: Vec<usize>,
    /// The distance at which a probe found an improvement, if any did.
    pub scale: Option<f64>,
    /// Whether a constraint excluded any probe.
    pub met_constraint: bool,
    /// Whether some direction could not be tested.
    pub has_untested_direction: bool,
}

impl Probes {
    /// Plans probes that lead away from each bound and constraint near `centre` or, with
    /// `all_directions`, in both directions of every real axis.
    pub fn new(centre: &[f64], all_directions: bool, state: &mut SearchState) -> Self {
        let mut probes = Self {
            centre: centre.to_vec(),
            length_scales: state.grid.length_scales(centre),
            ..Self::default()
        };
        let (grid, archive) = (state.grid, state.archive);
        for &distance in DISTANCES.iter().rev() {
            // A random length keeps a second test of this centre from repeating failed points.
            let basis = probes.basis(distance, state.rng.random_range(0.7..1.0));
            let mut known = archive.evaluations.iter().rev().filter(|evaluation| {
                evaluation.value.is_finite()
                    && evaluation.x != centre
                    && grid.same_cell(&evaluation.x, centre)
            });
            for axis in (0..centre.len()).filter(|&axis| grid.is_real(axis)) {
                let length = basis.extent(axis);
                let sides = [length, -length].map(|step| {
                    let mut x = centre.to_vec();
                    x[axis] += step;
                    x
                });
                let (mut feasible, infeasible): (Vec<_>, Vec<_>) =
                    sides.into_iter().partition(|x| is_feasible(x, state));
                probes.met_constraint |= infeasible.iter().any(|x| grid.contains(x));
                if feasible.is_empty() {
                    // In a narrow corner both sides are infeasible, so probe towards a known point.
                    let towards_known = known.by_ref().take(8).map(|evaluation| {
                        let direction = basis.to_local(&evaluation.x);
                        basis.to_box(&scaled(&direction, norm(&direction).recip()))
                    });
                    feasible.extend(towards_known.filter(|x| is_feasible(x, state)).take(1));
                    probes.has_untested_direction |= feasible.is_empty();
                }
                let feasible = feasible.into_iter().map(|x| Probe { x, distance });
                if all_directions || !infeasible.is_empty() {
                    probes.queue.extend(feasible);
                } else {
                    probes.optional.extend(feasible.take(1));
                }
            }
        }
        probes
    }

    /// The basis whose radius is `factor` times that of the probes at `distance`.
    pub fn basis(&self, distance: f64, factor: f64) -> Basis {
        let lengths = scaled(&self.length_scales, factor * distance);
        Basis::axis_aligned(self.centre.clone(), &lengths)
    }

    /// Keeps only the probes at `distance`, and adds the other axes, which a model needs.
    pub fn keep_distance(&mut self, distance: f64) {
        if self.scale.is_none() {
            self.scale = Some(distance);
            self.queue.append(&mut self.optional);
            self.queue.retain(|probe| probe.distance == distance);
        }
    }

    pub fn has_pending(&self) -> bool {
        self.n_pending > 0
    }

    pub fn is_finished(&self) -> bool {
        self.queue.is_empty() && self.n_pending == 0
    }

    /// The next point and its distance. A point that only keeps a worker busy has no distance.
    pub fn next(&mut self, state: &mut SearchState) -> (Vec<f64>, Option<f64>) {
        if let Some(Probe { x, distance }) = self.queue.pop() {
            self.n_pending += 1;
            self.last.clone_from(&x);
            return (x, Some(distance));
        }
        let distance = self.scale.unwrap_or(DISTANCES[0]);
        let basis = self.basis(distance, state.rng.random_range(0.1..10.0));
        let direction = basis.to_local(&self.last);
        let direction = add_scaled(&state.direction(), norm(&direction).recip(), &direction);
        (state.grid.snap(basis.to_box(&direction)), None)
    }

    pub fn observe(&mut self, index: usize, evaluation: &Evaluation, distance: f64) {
        self.n_pending -= 1;
        self.evaluated.push(index);
        if evaluation.value.is_finite() {
            return;
        }
        // Retry a little closer, to tell a random failure from the boundary of a failing region.
        let direction = subtract(&evaluation.x, &self.centre);
        let length = norm(&self.basis(distance, 1.0).to_local(&evaluation.x));
        if (0.55..=1.0).contains(&length) && self.scale.is_none() && !self.has_untested_direction {
            let x = add_scaled(&self.centre, 0.85, &direction);
            self.queue.push(Probe { x, distance });
        } else {
            self.has_untested_direction = true;
        }
    }
}

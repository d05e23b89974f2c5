//! True evaluations along the box's axes, at scales that a coarse model cannot see.
//!
//! A model that slopes into a bound or a constraint proposes nothing inward, so it never learns
//! that the minimum lies just short of it. Probes test that before a search may converge.

use rand::RngExt;

use crate::optimization::algebra::{add_scaled, norm, scaled, subtract};
use crate::optimization::basis::Basis;
use crate::optimization::evaluation::Evaluation;
use crate::optimization::state::SearchState;

/// The distances, in the order in which they are tried, as shares of the centre's spans.
pub const DISTANCES: [f64; 3] = [1e-3, 1e-6, 1e-9];

struct Probe {
    x: Vec<f64>,
    distance: f64,
}

#[derive(Default)]
pub struct Probes {
    pub centre: Vec<f64>,
    spans: Vec<f64>,
    /// Last first.
    queue: Vec<Probe>,
    /// With those in the queue, these make one probe an axis and distance.
    spare: Vec<Probe>,
    /// The last one given out, from which more are made while results are awaited.
    last: Vec<f64>,
    awaited: usize,
    /// The archive's evaluations that have come back.
    pub seen: Vec<usize>,
    /// The distance at which the search is to go on, once one is known.
    pub scale: Option<f64>,
    /// Whether a constraint was in the way, and whether a direction could not be tested at all.
    pub met_constraint: bool,
    pub has_gap: bool,
}

impl Probes {
    /// Probes away from each bound and constraint near `centre`, and with `everywhere` in the
    /// other directions too.
    pub fn new(centre: &[f64], everywhere: bool, state: &mut SearchState) -> Self {
        let mut probes = Self {
            centre: centre.to_vec(),
            spans: state.grid.length_scales(centre),
            ..Self::default()
        };
        let (grid, constraints, archive) = (state.grid, state.constraints, state.archive);
        let allowed = |x: &Vec<f64>| grid.snap(x.clone()) == *x && constraints.is_feasible(x);
        for &distance in DISTANCES.iter().rev() {
            // A second check of one point must not meet the first one's failures again.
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
                let (mut open, shut): (Vec<_>, Vec<_>) = sides.into_iter().partition(allowed);
                probes.met_constraint |= shut.iter().any(|x| grid.contains(x));
                if open.is_empty() {
                    // In a narrow corner, the ways out are those towards points that were allowed.
                    let ways = known.by_ref().take(8).map(|evaluation| {
                        let way = basis.to_local(&evaluation.x);
                        basis.to_box(&scaled(&way, norm(&way).recip()))
                    });
                    open.extend(ways.filter(allowed).take(1));
                    probes.has_gap |= open.is_empty();
                }
                let open = open.into_iter().map(|x| Probe { x, distance });
                if everywhere || !shut.is_empty() {
                    probes.queue.extend(open);
                } else {
                    probes.spare.extend(open.take(1));
                }
            }
        }
        probes
    }

    /// The basis that reaches `factor` times as far as the probes at `distance`.
    pub fn basis(&self, distance: f64, factor: f64) -> Basis {
        let lengths = self.spans.iter().map(|span| factor * distance * span);
        Basis::axis_aligned(self.centre.clone(), &lengths.collect::<Vec<f64>>())
    }

    /// Drops the probes at other distances, and completes those at this one for a model.
    pub fn settle_on(&mut self, distance: f64) {
        if self.scale.is_none() {
            self.scale = Some(distance);
            self.queue.append(&mut self.spare);
            self.queue.retain(|probe| probe.distance == distance);
        }
    }

    pub fn awaits(&self) -> bool {
        self.awaited > 0
    }

    pub fn is_finished(&self) -> bool {
        self.queue.is_empty() && self.awaited == 0
    }

    /// The next point, and its distance unless it only fills the time until the others are back.
    pub fn next(&mut self, state: &mut SearchState) -> (Vec<f64>, Option<f64>) {
        if let Some(Probe { x, distance }) = self.queue.pop() {
            self.awaited += 1;
            self.last.clone_from(&x);
            return (x, Some(distance));
        }
        let basis = self.basis(
            self.scale.unwrap_or(DISTANCES[0]),
            state.rng.random_range(0.1..10.0),
        );
        let way = basis.to_local(&self.last);
        let way = add_scaled(&state.direction(), norm(&way).recip(), &way);
        (state.grid.snap(basis.to_box(&way)), None)
    }

    pub fn observe(&mut self, index: usize, evaluation: &Evaluation, distance: f64) {
        self.awaited -= 1;
        self.seen.push(index);
        if evaluation.value.is_finite() {
            return;
        }
        // A failure by chance passes on another try. The edge of a failing region does not.
        let way = subtract(&evaluation.x, &self.centre);
        let length = norm(&self.basis(distance, 1.0).to_local(&evaluation.x));
        if (0.55..=1.0).contains(&length) && self.scale.is_none() && !self.has_gap {
            let x = add_scaled(&self.centre, 0.85, &way);
            self.queue.push(Probe { x, distance });
        } else {
            self.has_gap = true;
        }
    }
}

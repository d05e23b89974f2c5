//! What a local search must show with evaluations before it counts as converged.

use super::{End, Failures, LocalSearch, Mobility, Step, VALUE_RESOLUTION};
use crate::optimization::algebra::norm;
use crate::optimization::archive::Archive;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::local::probes::{DISTANCES, Probes};
use crate::optimization::local::stop::StoppingRule;
use crate::optimization::state::SearchState;

/// The state of the test of a centre by probes.
pub(super) enum Check {
    Idle,
    /// The search would have converged, but for this test.
    Due,
    Running(Probes),
    /// No probe was better than a centre of this merit.
    Passed(f64),
    /// The same, but some direction could not be tested.
    Inconclusive(f64),
}

impl Check {
    pub fn has_pending(&self) -> bool {
        matches!(self, Self::Running(probes) if probes.has_pending())
    }

    fn finished(probes: &Probes, merit: f64) -> Self {
        if probes.has_untested_direction {
            Self::Inconclusive(merit)
        } else {
            Self::Passed(merit)
        }
    }
}

impl LocalSearch {
    /// Returns a probe if the models' `end` must still be tested, and otherwise the end that holds.
    pub(super) fn conclude(
        &mut self,
        end: End,
        state: &mut SearchState,
    ) -> Result<(Vec<f64>, Step), End> {
        let (archive, grid) = (state.archive, state.grid);
        if self.merit <= state.best_known && self.is_too_coarse(grid) {
            return Err(End::BadlyScaled);
        }
        if end != End::Converged {
            return Err(end);
        }
        if self.matters(state) {
            if self.is_isolated_low(archive) && !state.pending.contains(&&self.basis.centre[..]) {
                return Ok((self.basis.centre.clone(), Step::RepeatBeforeProbes));
            }
            self.ask_for_probes(archive);
            if let Some(probe) = self.next_probe(state) {
                return Ok(probe);
            }
        }
        let is_unobstructed = match self.last_step {
            Mobility::Free => {
                self.first_evidence == 0
                    || self.first_evidence + self.predicted_reductions.len() <= self.steps.len()
            }
            Mobility::Blocked => true,
            Mobility::Trapped => false,
        };
        if is_unobstructed && self.is_confirmed(archive, 10.0 * archive.negligible(self.merit)) {
            self.is_settled = true;
            return Err(End::Converged);
        }
        Err(End::Stalled)
    }

    /// Sets `meets_stop` if `stop` holds. If only probes are missing for that, they come next.
    pub fn test_stop(&mut self, stop: &StoppingRule, archive: &Archive) {
        let evidence = self.steps.get(self.first_evidence..).unwrap_or_default();
        if !matches!(self.check, Check::Running(_))
            && self.discrete_moves.are_all_tried()
            && stop.holds(
                evidence,
                self.merit,
                archive.grid.dimension(),
                self.fitter.is_noisy,
            )
        {
            self.ask_for_probes(archive);
            self.meets_stop |= self.is_confirmed(archive, 0.5 * stop.tolerance(self.merit));
        }
    }

    pub(super) fn ask_for_probes(&mut self, archive: &Archive) {
        if self.needs_probes(archive) && !matches!(self.check, Check::Running(_)) {
            self.check = Check::Due;
        }
    }

    fn probes_all_directions(&self) -> bool {
        self.last_step != Mobility::Free || self.failures != Failures::None
    }

    fn needs_probes(&self, archive: &Archive) -> bool {
        let (grid, centre) = (&archive.grid, &self.basis.centre);
        let scales = grid.length_scales(centre);
        let is_near_bound = centre.iter().enumerate().any(|(axis, x)| {
            let (low, high) = grid.bounds(axis);
            (x - low).min(high - x) < DISTANCES[0] * scales[axis]
        });
        let may_be_restricted =
            self.has_cheap_constraints || !grid.sums.is_empty() || is_near_bound;
        let is_tested = match self.check {
            Check::Passed(merit) | Check::Inconclusive(merit) => {
                merit - self.merit <= archive.negligible(merit)
            }
            _ => false,
        };
        (self.probes_all_directions() || may_be_restricted) && !self.fitter.is_noisy && !is_tested
    }

    /// Whether the centre has passed every test, and a feasible point is within `tolerance` of it.
    pub(super) fn is_confirmed(&self, archive: &Archive, tolerance: f64) -> bool {
        !self.needs_probes(archive)
            && !self.is_too_coarse(&archive.grid)
            && !self.met_flat_constraint
            && self.result(archive).1 - self.merit <= tolerance
            && !matches!(self.check, Check::Inconclusive(_))
    }

    /// The next point of the test by probes, if one is due or running.
    pub(super) fn next_probe(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Step)> {
        if matches!(self.check, Check::Due) {
            let probes = Probes::new(&self.basis.centre, self.probes_all_directions(), state);
            if probes.is_finished() {
                self.check = Check::finished(&probes, self.merit);
                return None;
            }
            self.check = Check::Running(probes);
            if state.archive.is_noisy {
                return Some((self.basis.centre.clone(), Step::RepeatBeforeProbes));
            }
        }
        let Check::Running(probes) = &mut self.check else {
            return None;
        };
        let (x, distance) = probes.next(state);
        Some((x, Step::Probe(distance)))
    }

    pub(super) fn observe_probe(&mut self, archive: &Archive, index: usize, distance: f64) {
        let Check::Running(mut probes) = std::mem::replace(&mut self.check, Check::Idle) else {
            return;
        };
        let new = &archive[index];
        probes.observe(index, new, distance);
        // The search may be less precise than the probes, where constraints are active.
        let tolerance = if self.penalties.is_empty() {
            VALUE_RESOLUTION * self.merit.abs()
        } else {
            archive.negligible(self.merit)
        };
        if self.merit - self.merit_of(new) > tolerance {
            probes.keep_distance(distance);
            self.move_to(archive, index);
        }
        if !probes.is_finished() {
            self.check = Check::Running(probes);
            return;
        }
        // No axis runs along a slanted constraint, so there a model of the probes decides.
        let is_undecided = self.last_step != Mobility::Free && probes.met_constraint;
        if let Some(scale) = probes.scale.or(is_undecided.then_some(DISTANCES[0])) {
            let basis = probes.basis(scale, 2.0);
            let is_near = |&i: &usize| norm(&basis.to_local(&archive[i].x)) < 1.0;
            let mut fitter = Fitter::default();
            for member in probes
                .evaluated
                .iter()
                .copied()
                .filter(is_near)
                .chain(archive.find(&probes.centre))
            {
                fitter.add(member);
            }
            *self = Self {
                is_growing: true,
                failures: self.failures,
                best: self.best,
                may_pause_after: self.may_pause_after,
                n_proposals: self.n_proposals,
                ..Self::new(archive, self.centre, basis, fitter, self.aim)
            };
        }
        if probes.has_untested_direction {
            self.first_evidence = self.steps.len();
        }
        if probes.scale.is_none() {
            // A step that was pending may have moved the centre, to a point that is not yet tested.
            let tested = archive
                .find(&probes.centre)
                .map_or(self.merit, |index| self.merit_of(&archive[index]));
            self.check = Check::finished(&probes, tested);
        }
    }
}

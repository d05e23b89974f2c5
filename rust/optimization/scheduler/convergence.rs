//! What a run has shown so far: its minima, whether it has converged, and whether it may stop.

use super::basins::{Basin, distance};
use super::{Origin, Scheduler, Stage};
use crate::optimization::algebra::{add_scaled, subtract};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::global::plateaus::{
    diverged_axes, far_axes, has_tie, level_axes, scan_flat_directions, scan_towards_start,
};
use crate::optimization::local::search::Aim;

/// The best point of a basin.
pub struct Minimum {
    pub index: usize,
    /// Whether it has been shown to be a local minimum.
    pub is_confirmed: bool,
    /// How many local searches have ended there.
    pub n_descents: usize,
}

#[derive(Default)]
pub struct Status {
    /// Whether the best evaluation has been shown to be a local minimum.
    pub has_converged: bool,
    /// Whether the stopping rule for `tol` holds.
    pub meets_stop: bool,
    /// Whether other points have exactly the best value, so that steps can show nothing.
    pub is_on_plateau: bool,
    /// Whether the best search has settled where the outputs are not smooth, and no second search
    /// has confirmed its value.
    pub is_at_kink: bool,
}

impl Scheduler {
    /// The best basin. The running search counts only if it is clearly better than the others.
    pub(super) fn best_basin(&self, archive: &Archive) -> Option<&Basin> {
        match (&self.active, self.basins.0.first()) {
            (Some(active), Some(best)) => {
                let value = active.value(archive);
                let is_better = value < best.value(archive) - archive.negligible(value)
                    || value <= best.value(archive) && !best.claims_convergence();
                Some(if is_better { active } else { best })
            }
            (active, best) => active.as_ref().or(best),
        }
    }

    /// The basin of evaluation `best`, and then the others from the lowest to the highest. A running
    /// search counts only if it has reached `best`.
    pub fn minima(&self, archive: &Archive, best: usize) -> Vec<Minimum> {
        let from_best = |basin: &&Basin| distance(archive, basin.x(archive), &archive[best].x);
        let all = self.active.iter().chain(&self.basins.0);
        let nearest = all
            .clone()
            .min_by(|a, b| from_best(a).total_cmp(&from_best(b)));
        let index = nearest.map_or(best, |basin| basin.index(archive));
        let mut minima = vec![Minimum {
            index,
            is_confirmed: false,
            n_descents: 0,
        }];
        for basin in all {
            if nearest.is_some_and(|nearest| nearest.coincides_with(basin, archive)) {
                minima[0].n_descents += basin.n_descents;
            } else if self
                .active
                .as_ref()
                .is_none_or(|active| active.id != basin.id)
            {
                minima.push(Minimum {
                    index: basin.index(archive),
                    is_confirmed: basin.is_minimum(archive),
                    n_descents: basin.n_descents,
                });
            }
        }
        // A search that began at one minimum may have ended at another.
        for minimum in minima.iter_mut().filter(|_| nearest.is_some()) {
            minimum.n_descents = minimum.n_descents.max(1);
        }
        minima
    }

    /// The start point, if only that says what magnitudes the parameters should have.
    pub(super) fn guiding_start(&self, archive: &Archive) -> Option<&[f64]> {
        let is_guide = archive.grid.has_wide_bounds() && !archive.is_noisy;
        self.options.start.as_deref().filter(|_| is_guide)
    }

    /// The axes on which an evaluation is far from that start, and those of them that have diverged.
    pub fn far_and_diverged_axes(
        &self,
        archive: &Archive,
        index: usize,
    ) -> (Vec<usize>, Vec<usize>) {
        let Some(start) = self.guiding_start(archive) else {
            return Default::default();
        };
        (
            far_axes(&archive.grid, start, &archive[index].x),
            diverged_axes(archive, start, index),
        )
    }

    /// Whether the best basin's search has paused or ended.
    pub fn has_located_best(&self, archive: &Archive) -> bool {
        let best = self.best_basin(archive).zip(self.basins.0.first());
        self.unclaimed.is_none() && best.is_some_and(|(best, first)| best.id == first.id)
    }

    /// The rounds of sampling since the last new basin.
    pub fn n_idle_rounds(&self) -> usize {
        self.n_idle_rounds
    }

    pub fn status(&self, archive: &Archive) -> Status {
        let (stop, mut status) = (self.options.stop, Status::default());
        if !archive.has_distinct_values {
            status.is_on_plateau = archive.best.is_some();
            status.meets_stop = status.is_on_plateau
                && stop.is_some_and(|stop| stop.holds_for_constant(archive.n_successes));
            return status;
        }
        if let Some(found) = self.plateau.filter(|_| self.plateau == archive.best) {
            // A plateau may be the lowest, once it has stood for far longer than it took to find.
            let wait = 4 * found + TUNED.plateau_delay as usize * archive.grid.dimension();
            status.is_on_plateau = true;
            status.meets_stop = stop.is_some() && archive.evaluations.len() > wait;
            return status;
        }
        let Some(best) = self
            .best_basin(archive)
            .filter(|best| best.claims_convergence())
        else {
            return status;
        };
        status.is_at_kink = !best.is_credible(archive);
        if status.is_at_kink || self.has_open_tests() {
            return status;
        }
        let (index, value) = best.search.result(archive);
        let excess = if archive.is_noisy {
            0.0
        } else {
            value - archive.best_value()
        };
        status.has_converged = best.search.is_settled && excess <= 2.0 * archive.negligible(value);
        if let Some(stop) = stop.filter(|stop| excess <= stop.tolerance(value)) {
            // A search can reach rounding error before its stopping rule has enough steps.
            let has_ended_within = best.is_finished
                && !archive.is_noisy
                && best
                    .search
                    .recent_reduction(2)
                    .min(best.search.predicted_reduction())
                    <= stop.tolerance(value);
            let (far, diverged) = self.far_and_diverged_axes(archive, index);
            let is_well_scaled = far.is_empty() || status.has_converged && diverged.is_empty();
            status.meets_stop = is_well_scaled && (best.search.meets_stop || has_ended_within);
        }
        status
    }

    /// Whether a test or search that could refute the best basin's convergence is still to come.
    fn has_open_tests(&self) -> bool {
        let mut searches = self
            .waiting
            .iter()
            .chain(self.active.iter().map(|basin| &basin.search));
        self.unclaimed.is_some()
            || matches!(self.stage, Stage::Scaling(_))
            || self
                .planned()
                .any(|origin| matches!(origin, Origin::PlateauTest(_)))
            || self.plateau_edge.is_some()
            || self.is_starting(Aim::Refute)
            || searches.any(|search| search.is_testing_claim())
            || self.neighbours.has_untried
    }

    /// Plans the tests of the best point as soon as its search claims convergence, so that the
    /// status never shows a claim that has not been tested.
    pub(super) fn test_best_if_converged(&mut self, archive: &Archive) {
        let Some(best) = self
            .best_basin(archive)
            .filter(|best| best.claims_convergence())
        else {
            return;
        };
        let id = best.id;
        if self.converged_id != id {
            self.neighbours.has_untried = self.neighbours.find(archive, best, Some).is_some();
            self.converged_id = id;
        }
        self.scan_best(archive);
    }

    /// Queues the tests of whether the best point is on a plateau, unless it was tested in this
    /// place. Returns whether there are any.
    pub(super) fn scan_best(&mut self, archive: &Archive) -> bool {
        let Some(best) = self.best_basin(archive).filter(|_| !archive.is_noisy) else {
            return false;
        };
        let (index, is_final) = (best.index(archive), best.claims_convergence());
        if self.scanned.is_some_and(|(old, was_final)| {
            distance(archive, &archive[old].x, &archive[index].x) < TUNED.same_basin
                && (was_final || !is_final)
        }) {
            return false;
        }
        let x = &archive[index].x;
        if is_final || archive.has_residuals() {
            let (mut axes, directions) = best.search.flat_directions(archive);
            axes.extend(level_axes(archive, index));
            axes.sort();
            axes.dedup();
            let points = scan_flat_directions(&archive.grid, x, &axes, &directions);
            let plateau = (is_final && !axes.is_empty()).then_some(index);
            self.queue.extend(
                points
                    .into_iter()
                    .map(|x| (x, Origin::PlateauTest(plateau))),
            );
        }
        if let Some(start) = self.guiding_start(archive).filter(|_| is_final) {
            let points = scan_towards_start(&archive.grid, start, x);
            self.queue
                .extend(points.into_iter().map(|x| (x, Origin::PlateauTest(None))));
        }
        self.scanned = Some((index, is_final));
        !self.queue.is_empty()
    }

    /// Draws the conclusions from the end or pause of a search. Returns its basin, unless the search
    /// only served to confirm another.
    pub(super) fn review_end(&mut self, archive: &Archive, mut basin: Basin) -> Option<Basin> {
        let (index, value) = basin.search.result(archive);
        basin.flat_axes = basin.search.flat_directions(archive).0;
        let best_value = self
            .basins
            .0
            .first()
            .map_or(f64::INFINITY, |best| best.value(archive));
        if basin.search.aim == Aim::Confirm
            && let Some(best) = self.basins.0.first_mut()
        {
            let tolerance = self
                .options
                .stop
                .map_or(0.0, |stop| 0.1 * stop.tolerance(value));
            let tolerance = tolerance.max(archive.negligible(value));
            if value >= best_value - tolerance {
                // Where a kink meets an active constraint, two searches can stall at the same point.
                best.is_reproduced |=
                    value <= best_value + tolerance && !best.search.has_active_constraint();
                return None;
            }
            basin.search.aim = Aim::Best;
            basin.n_confirmations = best.n_confirmations;
            basin.n_descents += self.basins.0.remove(0).n_descents;
        }
        if value < best_value - archive.negligible(value) && basin.id == self.n_searches {
            self.neighbours.recentre(&archive[index].x);
        }
        let is_stepped =
            self.has_plateaus && !basin.search.meets_stop || !basin.claims_convergence();
        if basin.is_finished
            && is_stepped
            && value <= archive.best_value()
            && !archive.is_noisy
            && has_tie(archive, index)
        {
            self.plateau = archive.best;
        }
        // Within wide bounds, a valley may slope so little that a search settles in it.
        if let Some(best) = archive.best
            && basin.search.is_settled
            && archive.grid.has_wide_bounds()
            && !archive.is_noisy
            && distance(archive, &archive[index].x, &archive[best].x) > TUNED.same_minimum
        {
            let (x, best) = (&archive[index].x, &archive[best].x);
            let nearer =
                archive
                    .grid
                    .snap(add_scaled(x, TUNED.slope_test_step, &subtract(best, x)));
            self.queue.push_back((nearer, Origin::SlopeTest(basin.id)));
        }
        Some(basin)
    }

    /// Notes the lowest test point that lies above the plateau of evaluation `plateau`. A ridge may
    /// separate the plateau from a lower minimum, so a search will start from that point.
    pub(super) fn observe_plateau_test(&mut self, archive: &Archive, index: usize, plateau: usize) {
        let (level, value) = (archive[plateau].value, archive[index].feasible_value());
        if value > level + archive.plateau_tolerance(level) {
            self.plateau_edge = archive.better(self.plateau_edge, index);
        }
    }

    pub(super) fn observe_slope_test(&mut self, archive: &Archive, index: usize, id: usize) {
        if let Some(basin) = self.basins.0.iter_mut().find(|basin| basin.id == id) {
            let value = basin.value(archive);
            basin.is_refuted = archive[index].feasible_value() < value - archive.negligible(value);
        }
    }
}

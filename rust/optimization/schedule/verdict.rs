//! What a run has shown so far: its minima, and whether it may stop.

use super::{Schedule, Stage};
use crate::optimization::archive::Archive;
use crate::optimization::exploration::basins::{Precision, is_level, is_on_plateau, is_same_place};
use crate::optimization::exploration::doubts::{adrift, strayed, ways_back};
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::local::End;
use crate::optimization::tuning::TUNED;

impl Schedule {
    /// Where local searches have ended and where the running one stands, best first, each with
    /// whether it is a minimum.
    pub fn minima(&self, archive: &Archive) -> Vec<(usize, bool)> {
        let mut running = self
            .local
            .as_ref()
            .map(|local| (local.value, local.centre, local.is_settled));
        let mut all = Vec::new();
        for each in &self.basins.minima {
            let mut end = (
                each.value,
                each.index,
                each.precision == Precision::Converged,
            );
            if let Some(same) =
                running.take_if(|(_, centre, _)| is_same_place(archive, each.index, *centre))
            {
                end = if same.0 < end.0 {
                    (same.0, same.1, same.2 || end.2 && is_level(end.0, same.0))
                } else {
                    end
                };
            }
            all.push(end);
        }
        all.extend(running);
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.into_iter()
            .map(|(_, index, is_minimum)| (index, is_minimum))
            .collect()
    }

    /// The start, if it is all that says what size the parameters should have.
    fn guiding_start(&self, archive: &Archive) -> Option<&[f64]> {
        let is_guide = archive.grid.is_generous() && !archive.is_noisy;
        self.start.as_deref().filter(|_| is_guide)
    }

    /// The axes along which an evaluation has strayed from that start.
    pub fn strayed(&self, archive: &Archive, index: usize) -> Vec<usize> {
        let axes = |start| strayed(&archive.grid, start, &archive[index].x);
        self.guiding_start(archive).map(axes).unwrap_or_default()
    }

    /// Those of them along which the objective has levelled off. Such a place is no minimum.
    pub fn adrift(&self, archive: &Archive, index: usize) -> Vec<usize> {
        let axes = |start| adrift(archive, start, index);
        self.guiding_start(archive).map(axes).unwrap_or_default()
    }

    /// Whether the best evaluation lies at a minimum.
    pub fn is_settled(&self, archive: &Archive) -> bool {
        let awaits_search = match &self.stage {
            Stage::Axes(axes) => !self.basins.explained.contains(&axes.base),
            stage => matches!(stage, Stage::Scaling(_)) || self.unclaimed.is_some(),
        };
        !awaits_search
            && !self.doubts_best()
            && self.minima(archive).first().is_some_and(|best| best.1)
    }

    /// Whether the stopping rule holds for the best evaluation.
    pub fn meets_stop(&self, archive: &Archive) -> bool {
        // Far from the start, small gains may only show that the steps are of the wrong size.
        let is_anchored = |best| {
            self.strayed(archive, best).is_empty()
                || self.is_settled(archive) && self.adrift(archive, best).is_empty()
        };
        self.meets_stop && !self.doubts_best() && archive.best.is_none_or(is_anchored)
    }

    fn doubts_best(&self) -> bool {
        self.doubts.iter().any(|&(_, of)| Some(of) == self.doubted)
    }

    /// Has the best point tested once it seems to be a minimum, unless it was tested in this place.
    fn doubt_best(&mut self, archive: &Archive) {
        let (Some(start), Some(best)) = (self.guiding_start(archive), archive.best) else {
            return;
        };
        let is_due = self
            .doubted
            .is_none_or(|old| !is_same_place(archive, old, best));
        if is_due && (self.meets_stop || self.is_settled(archive)) {
            let points = ways_back(&archive.grid, start, &archive[best].x);
            self.doubts.extend(points.into_iter().map(|x| (x, best)));
            self.doubted = Some(best);
        }
    }

    /// Whether the latest rounds of sampling have led to new basins, or there have been too few.
    pub fn finds_new_basins(&self) -> bool {
        (self.barren_rounds as f64) < TUNED.barren_rounds
    }

    pub(super) fn test_convergence(&mut self, archive: &Archive) {
        let best_known = self.best_known(archive);
        if let (Some(stop), Some(local)) = (self.stop, &mut self.local) {
            self.meets_stop |= local.value <= best_known + stop.tolerance(local.value)
                && local.meets(&stop, &archive.grid);
        }
    }

    /// Tests the stop at the end of the local search.
    pub(super) fn test_end(&mut self, end: End, state: &SearchState) {
        let archive = state.archive;
        if let (Some(stop), Some(local)) = (self.stop, &self.local) {
            let gain = match end {
                End::Converged(gain) if local.is_settled => gain.min(local.recent_gain(2)),
                End::Converged(gain) => gain,
                _ if local.is_settled && !archive.is_noisy => local.recent_gain(stop.window),
                _ => f64::INFINITY,
            };
            // On a plateau, steps that gain nothing show nothing.
            let is_flat = is_on_plateau(archive, local.centre);
            let is_blind = is_flat && (self.is_stepped || local.ties > 1);
            self.meets_stop |= !is_blind
                && gain.max(local.value - state.best_known) <= stop.tolerance(local.value);
            if is_flat && local.value <= state.best_known && !archive.is_noisy {
                self.plateau = archive.best;
            }
        }
    }

    /// Tests what needs no local search, after evaluation `index`.
    pub(super) fn review(&mut self, archive: &Archive, index: usize) {
        // A plateau may be the lowest, once it has stood for far longer than it took to find.
        if let Some(found) = self.plateau.filter(|_| self.plateau == archive.best) {
            let wait = TUNED.plateau_wait * archive.grid.dimension() as f64;
            self.meets_stop |= index >= 4 * found + wait as usize;
        }
        self.doubt_best(archive);
        if !archive.is_varied {
            self.meets_stop = self
                .stop
                .is_some_and(|stop| stop.holds_on_flat(archive.successes));
        }
    }
}

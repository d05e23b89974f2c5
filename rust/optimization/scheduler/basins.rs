//! The basins that local searches have descended into.

use crate::optimization::algebra::norm;
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::local::search::{Aim, LocalSearch};
use crate::optimization::window::Window;

/// Only this many of the best basins are remembered.
const MAX_BASINS: usize = 100;

/// A local search, and what is known of the basin that it is in.
pub struct Basin {
    /// Identifies the search, since its results may arrive after it has paused.
    pub id: usize,
    pub search: LocalSearch,
    /// Whether the search has ended for good.
    pub is_finished: bool,
    /// How many local searches have come here from elsewhere.
    pub n_descents: usize,
    /// Whether a second search has ended at the same value, and how many have tried.
    pub is_reproduced: bool,
    pub n_confirmations: usize,
    /// Whether a point near this one, on the way to the best minimum, was lower.
    pub is_refuted: bool,
    /// The axes that had no effect when the search last paused.
    pub flat_axes: Vec<usize>,
}

impl Basin {
    pub fn index(&self, archive: &Archive) -> usize {
        self.search.result(archive).0
    }

    pub fn x<'a>(&self, archive: &'a Archive) -> &'a [f64] {
        &archive[self.index(archive)].x
    }

    pub fn value(&self, archive: &Archive) -> f64 {
        self.search.result(archive).1
    }

    /// Whether the search's own tests need no support from a second search.
    pub fn is_credible(&self, archive: &Archive) -> bool {
        !self.is_refuted && (self.is_reproduced || self.search.is_smooth(archive))
    }

    pub fn is_minimum(&self, archive: &Archive) -> bool {
        self.search.is_settled && self.is_credible(archive)
    }

    /// Whether the search can continue towards a minimum of all the parameters.
    pub fn is_paused(&self) -> bool {
        !self.is_finished && self.search.aim != Aim::Bottom && self.search.fixed_axes.is_empty()
    }

    pub fn claims_convergence(&self) -> bool {
        self.search.is_settled || self.search.meets_stop
    }

    /// Whether two searches are too close to be in different basins.
    pub fn coincides_with(&self, other: &Self, archive: &Archive) -> bool {
        if archive.is_noisy {
            // Noise hides where in its trust region a search's minimum lies.
            let contains = |a: &Self, b: &Self| {
                norm(&a.search.basis.to_local(b.x(archive))) < TUNED.noisy_same_basin
            };
            if contains(self, other) || contains(other, self) {
                return true;
            }
        }
        let are_precise = self.search.is_settled && other.search.is_settled;
        let limit = if are_precise {
            TUNED.same_minimum
        } else {
            TUNED.same_basin
        };
        let mut x = self.x(archive).to_vec();
        let other_x = other.x(archive);
        for &axis in self
            .flat_axes
            .iter()
            .filter(|axis| other.flat_axes.contains(axis))
        {
            x[axis] = other_x[axis];
        }
        distance(archive, &x, other_x) < limit
    }
}

/// The basins whose searches are paused or finished, best first.
#[derive(Default)]
pub struct Basins(pub Vec<Basin>);

impl Basins {
    /// Adds a basin, or merges it with one in the same place. Returns whether it is new.
    pub fn insert(&mut self, archive: &Archive, mut new: Basin) -> bool {
        let same = self
            .0
            .iter()
            .position(|old| old.coincides_with(&new, archive));
        if let Some(position) = same {
            let mut old = self.0.remove(position);
            let (old_value, new_value) = (old.value(archive), new.value(archive));
            let is_level = old_value - new_value <= archive.negligible(old_value);
            if old_value < new_value || is_level && old.is_minimum(archive) {
                std::mem::swap(&mut old, &mut new);
            }
            new.n_descents += old.n_descents;
        }
        let position = self
            .0
            .partition_point(|old| old.value(archive) <= new.value(archive));
        self.0.insert(position, new);
        self.0.truncate(MAX_BASINS);
        same.is_none()
    }

    /// The position of a paused search whose value cannot be told from the best at the precision
    /// of a pause. Its minimum may be as low as the best, or lower.
    pub fn paused_near_best(&self, archive: &Archive) -> Option<usize> {
        let best = self.0.first().filter(|_| !archive.is_noisy)?.value(archive);
        let limit = best + TUNED.coarse_precision * best.abs().min(archive.spread);
        self.0
            .iter()
            .position(|basin| basin.is_paused() && basin.value(archive) <= limit)
    }

    /// The point and value of each basin.
    pub fn minima<'a>(&self, archive: &'a Archive) -> Vec<(&'a [f64], f64)> {
        let minimum = |basin: &Basin| (basin.x(archive), basin.value(archive));
        self.0.iter().map(minimum).collect()
    }
}

/// The distance between two points, relative to the parameters' length scales.
pub fn distance(archive: &Archive, first: &[f64], second: &[f64]) -> f64 {
    if !archive.grid.same_choices(first, second) {
        return 1.0;
    }
    Window::around(&archive.grid, second, 0.0).distance(first, second)
}

//! The search under simulated constraints: one descent after another, each from where the models
//! and the gaps between the known minima promise most.

use std::collections::BTreeMap;

use super::descent::{Descent, Expectation};
use super::models::{Fitters, Model};
use crate::optimization::archive::Archive;
use crate::optimization::initial_design::random_point;
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::convergence::StoppingRule;
use crate::optimization::tuning::TUNED;
use crate::optimization::window::Window;

#[derive(Default)]
pub struct ConstrainedSearch {
    descent: Option<Descent>,
    descents: usize,
    fitters: Fitters,
    overview: Fitters,
    /// The descents' steps that are out, by ticket.
    out: BTreeMap<u64, (usize, Expectation)>,
    /// Where descents have ended at an allowed point, and whether that is a minimum.
    ends: Vec<(usize, bool)>,
    /// Where any has ended.
    visited: Vec<usize>,
    /// The results that no descent has asked for, since the last one began.
    samples: Vec<usize>,
    /// The best point's neighbours in integers and categories that are still to be tried.
    neighbours: Vec<Vec<f64>>,
    /// The descents since one ended in a new place.
    barren: usize,
    pub meets_stop: bool,
}

impl ConstrainedSearch {
    pub fn propose(&mut self, state: &mut SearchState, ticket: u64) -> Vec<f64> {
        loop {
            if self.descent.is_none() {
                match self.next_start(state) {
                    Ok(descent) => {
                        (self.descent, self.descents) = (Some(descent), self.descents + 1)
                    }
                    Err(sample) => return sample,
                }
            }
            let is_over = self.is_over(state.archive);
            let descent = self.descent.as_mut().filter(|_| !is_over);
            match descent.and_then(|descent| descent.propose(state, &mut self.fitters)) {
                Some((x, expectation)) => {
                    self.out.insert(ticket, (self.descents, expectation));
                    return x;
                }
                None => self.end(state.archive, !is_over),
            }
        }
    }

    /// A descent from the best of the latest samples, or else one more sample.
    fn next_start(&mut self, state: &mut SearchState) -> Result<Descent, Vec<f64>> {
        let (archive, grid) = (state.archive, state.grid);
        let rank = |index: usize| [archive[index].violation(), archive[index].value];
        let best = self
            .samples
            .iter()
            .copied()
            .reduce(|a, b| if rank(b) < rank(a) { b } else { a });
        if self.descents == 0 && !grid.is_generous() && state.pending.is_empty() {
            let middle = grid.snap(Window::whole(grid).at(|_| 0.5));
            if archive.evaluations.len() == 1
                && archive.find(&middle).is_none()
                && state.constraints.allow(&middle)
            {
                return Err(middle);
            }
        }
        if let Some(start) = best {
            // A neighbour of the best end is judged only once its real parameters have followed.
            let is_neighbour = self.ends.first().is_some_and(|&(end, _)| {
                let is_kept = |axis: usize| {
                    !grid.is_real(axis) || archive[start].x[axis] == archive[end].x[axis]
                };
                (0..grid.dimension()).all(is_kept)
            });
            let has_enough =
                self.samples.len() as f64 >= TUNED.samples_a_descent * grid.dimension() as f64;
            if self.descents == 0 || has_enough || is_neighbour {
                self.samples.clear();
                let radius = if grid.is_generous() {
                    TUNED.generous_radius
                } else {
                    TUNED.constrained_radius
                };
                return Ok(Descent::new(archive, start, radius, is_neighbour));
            }
        }
        while let Some(x) = self.neighbours.pop() {
            if archive.find(&x).is_none() && state.constraints.allow(&x) {
                return Err(x);
            }
        }
        Err(self.sample(state))
    }

    /// Every other sample fills a gap. The others are the likeliest to be allowed and low.
    fn sample(&mut self, state: &mut SearchState) -> Vec<f64> {
        let (archive, grid) = (state.archive, state.grid);
        let anchor = &archive[archive.best.or(archive.example).unwrap_or_default()].x;
        let zoom = (self.descents % 3) as f64 / 2.0;
        let window = Window::around(grid, anchor, zoom);
        let frame = window.frame(window.at(|_| 0.5), TUNED.global_radius);
        let mut pool = archive.representatives.members.clone();
        let is_modelled = (self.samples.len() + state.pending.len()).is_multiple_of(2);
        let Some(models) = is_modelled
            .then(|| {
                self.overview
                    .fit(archive, &mut pool, &frame, &state.pending)
            })
            .flatten()
        else {
            return random_point(state, &window);
        };
        let mut draws: Vec<Vec<f64>> = (0..4 * TUNED.draws as usize)
            .map(|_| window.draw(grid, state.rng, 0.0))
            .collect();
        let known = self
            .visited
            .iter()
            .chain(&self.samples)
            .map(|&index| &archive[index].x[..])
            .chain(state.pending.iter().copied());
        let known: Vec<&[f64]> = known.rev().take(64).collect();
        draws.retain(|x| {
            known
                .iter()
                .all(|other| window.distance(x, other) > TUNED.taboo)
        });
        let rank = |x: Vec<f64>| {
            let z = frame.to_frame(&x);
            let hoped = |model: &Model| {
                let (mean, deviation) = model.interval(&z);
                mean - TUNED.restart_z * state.z * deviation
            };
            let breach: f64 = models
                .breaches
                .iter()
                .map(|model| (hoped(model) - model.wall()).max(0.0))
                .sum();
            (
                (
                    breach + models.survey.failure_risk(&z),
                    hoped(&models.objectives[0]),
                ),
                x,
            )
        };
        let mut ranked: Vec<_> = draws.into_iter().map(rank).collect();
        ranked.sort_by(|a, b| a.0.0.total_cmp(&b.0.0).then(a.0.1.total_cmp(&b.0.1)));
        let allowed = ranked
            .into_iter()
            .map(|each| each.1)
            .find(|x| state.constraints.allow(x));
        allowed.unwrap_or_else(|| random_point(state, &window))
    }

    /// Whether the descent has found its minimum, is heading into a known one, or cannot catch up.
    fn is_over(&self, archive: &Archive) -> bool {
        let Some(descent) = &self.descent else {
            return false;
        };
        let (d, centre) = (archive.grid.dimension(), &archive[descent.centre]);
        let (merit, window) = (
            descent.merit(centre),
            Window::around(&archive.grid, &centre.x, 0.0),
        );
        let is_near = |&end: &usize| {
            let is_no_better = archive[end].violation() <= centre.violation()
                && archive[end].value <= merit
                || archive[end].violation() < centre.violation();
            is_no_better
                && archive.grid.same_cell(&archive[end].x, &centre.x)
                && window.distance(&archive[end].x, &centre.x) < TUNED.merge_distance
        };
        let recent = &descent.steps[descent.steps.len().saturating_sub(d + 2)..];
        let reach: f64 = recent
            .iter()
            .map(|step| step.actual.max(step.expected).max(0.0))
            .sum();
        let trails = descent.best != archive.best
            && merit - archive.best_value() > TUNED.constrained_reach * reach;
        let is_stuck = descent.best.is_none() && descent.quiet_steps > d + 2;
        let is_known = !descent.steps.is_empty() && self.visited.iter().rev().take(64).any(is_near);
        descent.quiet_steps > 2 * d + 4 || is_stuck || is_known || recent.len() == d + 2 && trails
    }

    /// Whether the descent's best allowed point is a minimum.
    fn has_settled(descent: &Descent, archive: &Archive, has_shrunk: bool) -> bool {
        let (d, centre) = (archive.grid.dimension(), &archive[descent.centre]);
        let descent_so_far = descent
            .steps
            .first()
            .map_or(0.0, |first| (first.before - centre.value).abs());
        let is_level = |best: usize| {
            archive[best].value - descent.merit(centre)
                <= 1e-5 * centre.value.abs().max(1e-3 * descent_so_far)
        };
        let met_failures = descent
            .steps
            .iter()
            .rev()
            .take(d + 2)
            .any(|step| !step.actual.is_finite());
        (has_shrunk || descent.quiet_steps > d + 2)
            && !met_failures
            && !descent.is_blind
            && !archive.is_noisy
            && descent.best.is_some_and(is_level)
    }

    fn end(&mut self, archive: &Archive, has_shrunk: bool) {
        let Some(descent) = self.descent.take() else {
            return;
        };
        self.barren += 1;
        self.visited.push(descent.centre);
        let Some(best) = descent.best else { return };
        let (x, is_minimum) = (
            &archive[best].x,
            Self::has_settled(&descent, archive, has_shrunk),
        );
        let window = Window::around(&archive.grid, x, 0.0);
        let is_same = |end: &&mut (usize, bool)| {
            archive.grid.same_cell(&archive[end.0].x, x)
                && window.distance(&archive[end.0].x, x) < TUNED.merge_distance
        };
        match self.ends.iter_mut().find(is_same) {
            Some(end) if archive[best].value < archive[end.0].value => {
                *end = (best, is_minimum || end.1)
            }
            Some(end) => return end.1 |= is_minimum && end.0 == best,
            None => {
                self.barren *= usize::from(!is_minimum);
                self.ends.push((best, is_minimum));
            }
        }
        self.ends
            .sort_by(|a, b| archive[a.0].value.total_cmp(&archive[b.0].value));
        if self.ends[0].0 == best {
            // The centre may have stayed in a cell that allows nothing, so this one gets a look.
            if !is_minimum && !descent.keeps_cell && archive.grid.discrete_axes().next().is_some() {
                self.samples.push(best);
            }
            self.neighbours = archive
                .grid
                .moves(x)
                .into_iter()
                .map(|each| archive.grid.after_move(x, each))
                .collect();
        }
    }

    pub fn observe(
        &mut self,
        archive: &Archive,
        index: usize,
        ticket: Option<u64>,
        stop: Option<StoppingRule>,
    ) {
        let n_out = self.out.len();
        let step = ticket
            .and_then(|ticket| self.out.remove(&ticket))
            .filter(|step| step.0 == self.descents);
        if let Some(descent) = self
            .descent
            .as_mut()
            .filter(|descent| !descent.pool.contains(&index))
        {
            descent.pool.push(index);
        }
        match (&mut self.descent, step) {
            (Some(descent), Some((_, expectation))) => {
                descent.observe(archive, index, expectation, n_out)
            }
            // A better point from elsewhere, as from a warm start, takes the descent there.
            (Some(descent), None) if archive.best == Some(index) => {
                (descent.centre, descent.best, descent.quiet_steps) = (index, archive.best, 0)
            }
            (None, _) if archive[index].value.is_finite() && !self.visited.contains(&index) => {
                self.samples.push(index)
            }
            _ => {}
        }
        if let (Some(stop), Some(best)) = (stop, archive.best) {
            let holds = |descent: &Descent| {
                let merit = descent.merit(&archive[descent.centre]);
                descent.best == Some(best)
                    && !descent.is_blind
                    && (archive[best].value - merit).abs() <= stop.tolerance(merit)
                    && archive.grid.discrete_axes().next().is_none()
                    && stop.holds(
                        &descent.steps,
                        merit,
                        archive.grid.dimension(),
                        archive.is_noisy,
                    )
            };
            self.meets_stop = self.descent.as_ref().is_some_and(holds) || self.is_settled(archive);
        }
    }

    /// Where descents have ended and where the running one stands, best first, each with whether it
    /// is a minimum.
    pub fn minima(&self, archive: &Archive) -> Vec<(usize, bool)> {
        let mut all = self.ends.clone();
        if let Some(descent) = &self.descent
            && let Some(best) = descent.best.filter(|_| descent.best == archive.best)
        {
            let window = Window::around(&archive.grid, &archive[best].x, 0.0);
            let same = all.iter().position(|end| {
                window.distance(&archive[end.0].x, &archive[best].x) < TUNED.merge_distance
            });
            let was_minimum = same.is_some_and(|at| all.remove(at).1);
            all.insert(
                0,
                (
                    best,
                    was_minimum || Self::has_settled(descent, archive, false),
                ),
            );
        }
        all
    }

    pub fn is_settled(&self, archive: &Archive) -> bool {
        let is_best = |&(index, is_minimum): &(usize, bool)| {
            is_minimum
                && archive[index].value - archive.best_value() <= 1e-5 * archive.best_value().abs()
        };
        let is_trying_cells = archive.grid.discrete_axes().next().is_some()
            && (!self.neighbours.is_empty() || self.barren < 2);
        !is_trying_cells && self.minima(archive).first().is_some_and(is_best)
    }

    pub fn finds_new_basins(&self) -> bool {
        (self.barren as f64) < TUNED.barren_rounds
    }
}

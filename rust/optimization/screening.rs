//! Finding the few of many parameters that matter, and searching those first.
//!
//! This is sequential bifurcation (Bettonvil and Kleijnen, 1997). Point k of the design has the
//! first k axes moved by a step, so two points give the joint effect of all the axes between them.
//! The group with the largest effect is halved, until only single axes have an effect. If most
//! parameters matter, the d + 1 points are an ordinary initial design, and nothing is lost.

use std::collections::BTreeMap;

use rand::RngExt;
use rand::seq::SliceRandom;

use super::archive::Archive;
use super::constants::TUNED;
use super::scheduler::Options;
use super::state::SearchState;
use super::subproblem::Subproblem;
use super::window::Window;

pub struct Screening {
    options: Options,
    /// The axes that are known to matter. Discrete axes are not screened, and always count.
    important: Vec<usize>,
    design: Option<Design>,
    pub subproblem: Option<Subproblem>,
    /// The subproblem's best point when the other axes were last screened.
    screened_at: Option<usize>,
    /// Whether the other axes have shown any effect at all.
    has_minor_effects: bool,
}

struct Design {
    centre: Vec<f64>,
    /// The axes in random order, each with its coordinate after the step.
    steps: Vec<(usize, f64)>,
    /// The value of point k, or `None` while it is pending.
    values: BTreeMap<usize, Option<f64>>,
    /// The k of each pending ticket.
    tickets: BTreeMap<u64, usize>,
    /// An effect is negligible beside this, or beside the largest effect of a group.
    reference: f64,
}

impl Screening {
    /// Returns `None` if the problem has too few parameters, or is of a kind that screening cannot serve.
    pub fn new(archive: &Archive, options: &Options) -> Option<Self> {
        let grid = &archive.grid;
        let important: Vec<usize> = grid.discrete_axes().collect();
        let is_useful = (grid.dimension() - important.len()) as f64
            >= TUNED.min_screened_parameters
            && !grid.has_wide_bounds()
            && grid.sums.is_empty();
        is_useful.then(|| Self {
            options: options.clone(),
            important,
            design: None,
            subproblem: None,
            screened_at: None,
            has_minor_effects: false,
        })
    }

    /// The next point, or `None` once the search should continue with all the parameters.
    pub fn propose(&mut self, state: &mut SearchState, ticket: u64) -> Option<Vec<f64>> {
        let archive = state.archive;
        if self.subproblem.is_none() {
            // Differences show effects only between exact, single values of feasible points.
            let is_unsuitable = archive.is_noisy
                || archive.has_residuals()
                || archive.has_violation
                || archive.n_successes < archive.evaluations.len()
                || state.constraints.0.is_some();
            if is_unsuitable || self.design.is_none() && archive.evaluations.len() > 2 {
                return None;
            }
        }
        if self.design.is_none() && self.subproblem.is_none() {
            let middle = Window::whole(state.grid).centre(state.grid);
            if state.is_new(&middle) {
                return Some(middle);
            }
            let known = archive.best.map(|best| archive[best].x.clone());
            let centre = known.or(self.options.start.clone()).unwrap_or(middle);
            self.design = Some(self.design_around(centre, 0.0, state));
        }
        if let Some(subproblem) = &self.subproblem
            && self.design.is_none()
        {
            let (scheduler, own) = (&subproblem.scheduler, &subproblem.archive);
            let status = scheduler.status(own);
            let is_explored = scheduler.n_idle_rounds() as f64 >= TUNED.exhausted_rounds
                || self.has_minor_effects && archive.evaluations.len() > 3 * state.dimension();
            if status.meets_stop
                || status.has_converged && is_explored
                || archive.evaluations.len() > 30 * state.dimension()
            {
                return None;
            }
            // An axis may matter only near the minimum. One evaluation shows if any does.
            if let Some(best) = archive.best
                && scheduler.has_located_best(own)
                && self.screened_at.is_none_or(|old| {
                    archive[old].value - archive[best].value
                        > TUNED.rescreening_reduction * own.spread
                })
            {
                self.screened_at = Some(best);
                self.design = Some(self.design_around(archive[best].x.clone(), own.spread, state));
            }
        }
        if let Some(design) = &mut self.design {
            if let Some(x) = design.next(state, ticket) {
                return Some(x);
            }
            self.finish_design(archive)?;
        }
        Some(self.subproblem.as_mut()?.propose(state, ticket))
    }

    fn design_around(&self, centre: Vec<f64>, reference: f64, state: &mut SearchState) -> Design {
        let mut axes: Vec<usize> = (0..centre.len())
            .filter(|axis| !self.important.contains(axis))
            .collect();
        axes.shuffle(state.rng);
        let step = |axis: usize| {
            // Random lengths and signs keep the effects in a group from cancelling.
            let length = TUNED.screening_step * state.rng.random_range(0.7..1.3);
            let mut sides = [centre[axis] + length, centre[axis] - length];
            sides.shuffle(state.rng);
            let (low, high) = state.grid.bounds(axis);
            let is_inside = (low..=high).contains(&sides[0]);
            (axis, if is_inside { sides[0] } else { sides[1] })
        };
        Design {
            steps: axes.into_iter().map(step).collect(),
            centre,
            values: BTreeMap::new(),
            tickets: BTreeMap::new(),
            reference,
        }
    }

    /// Starts a subproblem with the axes that the design has found. Returns `None` if they are too many.
    fn finish_design(&mut self, archive: &Archive) -> Option<()> {
        let design = self.design.take()?;
        let n_known = self.important.len();
        for (first, last, effect) in design.groups() {
            if effect > design.threshold() {
                self.important
                    .extend(design.steps[first..last].iter().map(|&(axis, _)| axis));
            } else {
                self.has_minor_effects |= effect > 0.0;
            }
        }
        if self.important.is_empty() || 2 * self.important.len() > archive.grid.dimension() {
            return None;
        }
        if self.important.len() > n_known || self.subproblem.is_none() {
            self.important.sort();
            let base = archive[archive.best?].x.clone();
            self.subproblem = Some(Subproblem::new(
                archive,
                self.important.clone(),
                base,
                Vec::new(),
                &self.options,
            ));
        }
        Some(())
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, ticket: Option<u64>) {
        let design_point = self
            .design
            .as_mut()
            .zip(ticket)
            .and_then(|(design, ticket)| {
                let k = design.tickets.remove(&ticket)?;
                design.values.insert(k, Some(archive[index].value))
            });
        if let Some(subproblem) = self.subproblem.as_mut().filter(|_| design_point.is_none()) {
            subproblem.observe(archive, index, ticket);
        }
    }
}

impl Design {
    /// Each group of axes `first..last`, and its effect, which is NaN while it is unknown.
    fn groups(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let pairs = self.values.iter().zip(self.values.iter().skip(1));
        pairs.map(|((&first, before), (&last, after))| {
            (
                first,
                last,
                before.zip(*after).map_or(f64::NAN, |(a, b)| (a - b).abs()),
            )
        })
    }

    /// The largest effect that is negligible. Any effect counts if some group has none at all.
    fn threshold(&self) -> f64 {
        let largest = self
            .groups()
            .map(|(_, _, effect)| effect)
            .fold(self.reference, f64::max);
        let has_idle_group = self.groups().any(|(_, _, effect)| effect == 0.0);
        if has_idle_group {
            1e-6 * largest
        } else {
            TUNED.screening_threshold * largest
        }
    }

    fn next(&mut self, state: &SearchState, ticket: u64) -> Option<Vec<f64>> {
        let missing_end = [0, self.steps.len()]
            .into_iter()
            .find(|k| !self.values.contains_key(k));
        let k = missing_end.or_else(|| {
            let threshold = self.threshold();
            // While results are pending, idle workers halve the groups whose effect is unknown.
            let priority =
                |&(first, last, effect): &(usize, usize, f64)| (effect.max(0.0), last - first);
            let open = self.groups().filter(|&(first, last, effect)| {
                last - first > 1 && (effect > threshold || effect.is_nan())
            });
            let (first, last, _) =
                open.reduce(|a, b| if priority(&b) > priority(&a) { b } else { a })?;
            Some(first.midpoint(last))
        })?;
        let mut x = self.centre.clone();
        for &(axis, coordinate) in &self.steps[..k] {
            x[axis] = coordinate;
        }
        self.values.insert(k, None);
        self.tickets.insert(ticket, k);
        Some(state.grid.snap(x))
    }
}

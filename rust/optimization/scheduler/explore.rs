//! The turns that follow the first local search.
//!
//! Sampling suits a few basins. Searches along the axes suit parameters that act separately. CMA-ES
//! sees the trend beneath many small basins. Between them, the best basin is refined.

use rand::RngExt;

use super::basins::Basin;
use super::{Origin, Role, Scheduler, Stage, Turn};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::global::axes::{AxisSearch, Crossover};
use crate::optimization::global::population::{Population, Verdict};
use crate::optimization::global::sampling::{GlobalSampling, Next};
use crate::optimization::gp::fit::Fitter;
use crate::optimization::initial_design::random_point;
use crate::optimization::local::search::{Aim, LocalSearch};
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

impl Scheduler {
    /// The stage's next point, or `None` once a local search or another stage has started.
    pub(super) fn continue_stage(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Role)> {
        let archive = state.archive;
        if self.scan_best(archive) {
            return None;
        }
        if let Some(search) = self.waiting.pop() {
            self.start_search(archive, search);
            return None;
        }
        let has_real_plateaus = self.has_real_plateaus(archive);
        let search = match &mut self.stage {
            Stage::Scaling(_) => return self.continue_scaling(state),
            Stage::Sampling(sampling) => {
                match sampling.next(state, &self.basins.minima(archive), &mut self.assigned) {
                    Next::Sample(x) => return Some((x, Role::Plain)),
                    Next::Midpoint(x) => return Some((x, Role::Midpoint)),
                    Next::Done(mut link) => {
                        self.n_idle_rounds += 1;
                        self.global_fitters = sampling.fitters.clone();
                        // Among plateaus, each search from afar may end on a lower one.
                        if link.is_none() && (has_real_plateaus || archive.best.is_none()) {
                            link = sampling.best_as_link(archive);
                        }
                        let restart = sampling
                            .best_as_link(archive)
                            .map(|link| sampling.search(archive, link));
                        let search = link.map(|link| sampling.search(archive, link));
                        let n_idle = self.n_idle_rounds;
                        if search.is_some()
                            || n_idle as f64 >= TUNED.finish_after
                                && n_idle % 2 == 1
                                && self.finish_other_basin(archive)
                        {
                            search
                        } else {
                            restart.filter(|_| {
                                (archive.has_residuals()
                                    || self.basins.0.first().is_some_and(|best| best.is_finished))
                                    && n_idle.is_multiple_of(TUNED.restart_idle as usize)
                            })
                        }
                    }
                }
            }
            Stage::Crossover(crossover) => match (crossover.next(), crossover.is_additive()) {
                (Some(x), _) => return Some((x, Role::Plain)),
                (None, Some(false)) => None,
                (None, Some(true)) => {
                    self.begin(
                        Stage::Axes(AxisSearch::new(archive, archive.best?)),
                        Turn::Other,
                    );
                    return None;
                }
                (None, None) => {
                    let window = self.next_window(state);
                    return Some((random_point(state, &window), Role::Filler));
                }
            },
            Stage::Axes(axes) => match axes.next(state) {
                Some((x, place)) => return Some((x, Role::OnAxis(place))),
                None => (!self.assigned.contains(&axes.base)).then(|| axes.search(archive)),
            },
            Stage::Population(population) => match population.review(state) {
                Verdict::Continue => {
                    return Some((
                        population.propose(state, &mut self.generations),
                        Role::Candidate,
                    ));
                }
                Verdict::Finished => population.search(archive),
                Verdict::Polish => {
                    let search = population.search(archive)?;
                    self.start_search(archive, search);
                    return None;
                }
            },
            _ => {
                self.next_turn(state);
                return None;
            }
        };
        self.stage = Stage::BetweenTurns;
        self.start_search(archive, search?);
        None
    }

    fn next_turn(&mut self, state: &mut SearchState) {
        let archive = state.archive;
        self.turn = Turn::Other;
        let neighbour = self.next_neighbour(archive, |x| state.constraints.is_feasible(x));
        self.has_untried_neighbour = neighbour.is_some();
        if let Some((x, fixed_axes)) = neighbour {
            self.tried_cells.push(x.clone());
            self.n_neighbours += 1;
            let is_final = self
                .best_basin(archive)
                .is_some_and(Basin::claims_convergence);
            let aim = if is_final { Aim::Refute } else { Aim::Best };
            self.queue.push_back((x, Origin::Restart(aim, fixed_axes)));
        } else if !self.refine_best(state) {
            self.explore(state);
        }
    }

    /// Continues or confirms the best basin's search, if that is due. Returns whether it is.
    fn refine_best(&mut self, state: &mut SearchState) -> bool {
        let archive = state.archive;
        let Some(best) = self.basins.0.first() else {
            return false;
        };
        let n_explored = self.n_explored as f64;
        if !best.is_finished {
            if n_explored < 1.0 {
                return false;
            }
            // The longer exploration finds nothing new, the larger is refinement's share.
            let share = if archive.is_noisy {
                TUNED.noisy_share
            } else {
                TUNED.polish_share
            } * TUNED.polish_growth.powi(self.n_idle_rounds.min(9) as i32);
            let mut best = self.basins.0.remove(0);
            best.search.may_pause_after =
                best.search.n_proposals + 1 + (share * n_explored) as usize;
            self.active = Some(best);
        } else if best.claims_convergence() && !best.is_credible(archive) {
            let attempts = best.n_confirmations as f64;
            let wait = TUNED.confirm_wait * attempts * (attempts - 1.0) * state.dimension() as f64;
            if n_explored < wait || self.is_starting(Aim::Confirm) {
                return false;
            }
            let x = best.x(archive).to_vec();
            self.basins.0[0].n_confirmations += 1;
            let near = Window::around(state.grid, &x, 0.0).keeping_choices(state.grid);
            let start = near
                .basis(x, TUNED.confirm_radius)
                .to_box(&state.direction());
            self.queue.push_back((
                state.grid.snap(start),
                Origin::Restart(Aim::Confirm, Vec::new()),
            ));
        } else {
            return false;
        }
        self.n_explored = 0;
        true
    }

    /// Whether the start point of a search with this aim is being evaluated.
    pub(super) fn is_starting(&self, aim: Aim) -> bool {
        let mut origins = self
            .pending
            .values()
            .chain(self.queue.iter().map(|(_, origin)| origin));
        origins.any(|origin| matches!(origin, Origin::Restart(own, _) if *own == aim))
    }

    /// The best point with one discrete parameter changed, if that change has not had a search of its
    /// own, and the axes that this search must keep. The other parameters may have to follow before
    /// the change pays. Categories come first, and integers only once the best search has converged.
    pub(super) fn next_neighbour(
        &self,
        archive: &Archive,
        is_feasible: impl Fn(&[f64]) -> bool,
    ) -> Option<(Vec<f64>, Vec<usize>)> {
        let (grid, best) = (&archive.grid, self.best_basin(archive)?);
        let x = best.x(archive);
        let n_parameters = (0..x.len())
            .filter(|&axis| grid.parameter(axis).start == axis)
            .count();
        if n_parameters < 2 || self.n_neighbours >= TUNED.neighbours as usize {
            return None;
        }
        let has_ended = best.is_finished || best.claims_convergence();
        let mut candidates = Vec::new();
        for (axis, to) in grid.moves(x) {
            let fixed_axes: Vec<usize> = if grid.is_category(axis) && !has_ended {
                grid.discrete_axes()
                    .filter(|&axis| grid.is_category(axis))
                    .collect()
            } else if has_ended {
                grid.discrete_axes()
                    .filter(|&other| {
                        other == axis
                            || grid.is_category(other)
                            || !grid.is_category(axis) && grid.discrete_axes().count() < x.len()
                    })
                    .collect()
            } else {
                continue;
            };
            let start = grid.after_move(x, (axis, to));
            let is_in_cell =
                |other: &[f64]| fixed_axes.iter().all(|&axis| other[axis] == start[axis]);
            if !self.tried_cells.iter().any(|tried| is_in_cell(tried)) && is_feasible(&start) {
                let in_cell = archive
                    .recent()
                    .filter(|&index| is_in_cell(&archive[index].x));
                let lowest = in_cell
                    .map(|index| archive[index].value)
                    .fold(f64::MAX, f64::min);
                candidates.push((lowest, start, fixed_axes));
            }
        }
        let (_, start, fixed_axes) = candidates.into_iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((start, fixed_axes))
    }

    pub(super) fn prepare_restart(
        &mut self,
        archive: &Archive,
        index: usize,
        aim: Aim,
        fixed_axes: Vec<usize>,
    ) {
        let x = &archive[index].x;
        if !archive[index].value.is_finite() {
            return;
        }
        let window = Window::around(&archive.grid, x, 0.0).keeping_choices(&archive.grid);
        let (radius, pool): (f64, Vec<usize>) = if aim == Aim::Confirm {
            let is_far =
                |&other: &usize| window.distance(&archive[other].x, x) > 3.0 * TUNED.confirm_radius;
            let members = archive.representatives.members.iter().copied();
            (
                TUNED.confirm_radius,
                members
                    .chain(0..archive.evaluations.len().min(x.len() + 2))
                    .filter(is_far)
                    .collect::<std::collections::BTreeSet<_>>()
                    .into_iter()
                    .collect(),
            )
        } else {
            (TUNED.neighbour_radius, archive.recent().collect())
        };
        let mut search = LocalSearch::new(
            archive,
            index,
            window.basis(x.clone(), radius),
            Fitter::among(pool),
            aim,
        );
        search.fixed_axes = fixed_axes;
        self.waiting.push(search);
    }

    /// With no new basin in sight, there is time to find the bottom of one that was left.
    fn finish_other_basin(&mut self, archive: &Archive) -> bool {
        let Some(best) = self.basins.0.first().filter(|best| best.is_finished) else {
            return false;
        };
        if !best.claims_convergence() && self.n_idle_rounds == 3 && !archive.is_noisy {
            // A new basis may get past what stalled the old one.
            self.unclaimed = Some(best.index(archive));
        } else if let Some(position) = self.basins.0.iter().position(|basin| {
            !basin.is_finished
                && basin.search.aim != Aim::Bottom
                && basin.search.fixed_axes.is_empty()
        }) {
            let mut basin = self.basins.0.remove(position);
            basin.search.aim = Aim::Bottom;
            basin.search.may_pause_after = usize::MAX;
            self.active = Some(basin);
        } else {
            return false;
        }
        true
    }

    fn explore(&mut self, state: &mut SearchState) {
        let (archive, d) = (state.archive, state.dimension() as f64);
        let best = &archive[archive.best.unwrap_or_default()].x;
        let near_best = Window::around(state.grid, best, 0.0);
        let [_, sampled, evolved] = self.spent.map(|count| count as f64);
        let has_many_basins =
            self.basins.0.len() >= TUNED.population_minima as usize && self.is_rugged();
        // The test of separability is repeated ever more rarely. Line searches need exact values.
        if sampled >= TUNED.crossover_every * d * (self.n_crossovers as f64).powi(3)
            && d > 1.0
            && !archive.is_noisy
        {
            self.n_crossovers += 1;
            if let Some(crossover) = Crossover::new(state, near_best) {
                self.begin(Stage::Crossover(crossover), Turn::Other);
            }
        } else if has_many_basins
            && archive.best.is_some()
            && !archive.has_residuals()
            && sampled >= TUNED.sampling_first * d + TUNED.sampling_share * evolved
        {
            let spread = if evolved == 0.0 {
                TUNED.first_spread
            } else {
                TUNED.later_spread
            };
            let size = self.options.population_size;
            let population = Population::new(archive.summary(near_best), best, spread, size);
            self.n_idle_rounds += TUNED.rugged_rounds as usize;
            self.options.population_size = self.options.population_limit.min(2 * size);
            self.begin(Stage::Population(Box::new(population)), Turn::Population);
        } else {
            let summary = archive.summary(self.next_window(state));
            let sampling = GlobalSampling::new(summary, self.global_fitters.clone());
            self.begin(Stage::Sampling(Box::new(sampling)), Turn::Sampling);
        }
    }

    /// The part of the box to sample next. With many minima or discrete parameters, some windows
    /// are small ones around the best point. Within wide bounds, the others cycle through the start
    /// point's surroundings, the best point's surroundings, a larger region, and the whole box.
    pub(super) fn next_window(&mut self, state: &mut SearchState) -> Window {
        let (archive, grid) = (state.archive, state.grid);
        let start = self
            .options
            .start
            .clone()
            .unwrap_or_else(|| vec![0.0; grid.dimension()]);
        let best = archive.best.map_or(&start, |best| &archive[best].x);
        let probability_of_small = match self.basins.0.len() {
            0 => 0.0,
            _ if grid.has_discrete() => TUNED.stepped_closeups,
            2.. if self.is_rugged() => TUNED.closeups,
            _ => 0.0,
        };
        if state.rng.random::<f64>() < probability_of_small {
            let fraction = TUNED.closeup_widest / TUNED.closeup_range.powf(state.rng.random());
            return Window::around(grid, best, 0.0).narrowed(grid, best, fraction);
        }
        self.n_windows += 1;
        match self.n_windows % 4 {
            _ if !grid.has_wide_bounds() => Window::whole(grid),
            1 => Window::around(grid, &start, 0.0),
            2 => Window::around(grid, best, 0.0),
            3 => Window::around(grid, best, state.rng.random()),
            _ => Window::whole(grid),
        }
    }

    /// Whether nearly every round of sampling leads to a new basin.
    fn is_rugged(&self) -> bool {
        (self.n_idle_rounds as f64) < TUNED.rugged_rounds
    }
}

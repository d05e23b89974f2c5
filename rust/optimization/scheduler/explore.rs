//! The turns that follow the first local search.
//!
//! Sampling suits a few basins. Searches along the axes suit parameters that act separately. CMA-ES
//! sees the trend beneath many small basins. Between them, the best basin is refined.

use rand::RngExt;

use super::basins::Basin;
use super::neighbours::feasible_in_cell;
use super::{Origin, Role, Scheduler, Stage, Turn};
use crate::optimization::archive::Archive;
use crate::optimization::constants::TUNED;
use crate::optimization::global::axes::{AxisSearch, Crossover};
use crate::optimization::global::population::{Population, PopulationStatus};
use crate::optimization::global::sampling::{GlobalSampling, Next};
use crate::optimization::gp::fit::Fitter;
use crate::optimization::initial_design::random_point;
use crate::optimization::local::search::{Aim, LocalSearch};
use crate::optimization::state::SearchState;
use crate::optimization::window::Window;

/// After this many rounds of sampling without a new basin, every second one resumes a paused search.
const IDLE_ROUNDS_BEFORE_RESUMING: usize = 3;

impl Scheduler {
    /// The stage's next point, or `None` once a local search or another stage has started.
    pub(super) fn continue_stage(&mut self, state: &mut SearchState) -> Option<(Vec<f64>, Role)> {
        let archive = state.archive;
        if self.scan_best(archive) {
            return None;
        }
        if let Some(index) = self.plateau_edge.take() {
            self.prepare_restart(archive, index, Aim::Refute, Vec::new());
        }
        if let Some(search) = self.waiting.pop() {
            self.start_search(archive, search);
            return None;
        }

        let search = match &mut self.stage {
            Stage::Scaling(_) => return self.continue_scaling(state),
            Stage::Sampling(sampling) => match sampling.next(state, &mut self.assigned) {
                Next::Sample(x) => return Some((x, Role::Plain)),
                Next::Midpoint(x) => return Some((x, Role::Midpoint)),
                Next::Done(link) => {
                    self.n_idle_rounds += 1;
                    self.global_fitters = sampling.fitters.clone();
                    if let Some(link) = link {
                        Some(sampling.search(archive, link.root))
                    } else {
                        let restart = sampling.search_from_best(archive);
                        self.after_idle_round(archive, restart)
                    }
                }
            },
            Stage::Crossover(crossover) => {
                match (crossover.next_child(), crossover.is_additive()) {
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
                }
            }
            Stage::Axes(axes) => match axes.next(state) {
                Some((x, on_axis)) => return Some((x, Role::OnAxis(on_axis))),
                None => (!self.assigned.contains(&axes.base)).then(|| axes.search(archive)),
            },
            Stage::Population(population) => match population.review(state) {
                PopulationStatus::Continue => {
                    return Some((
                        population.propose(state, &mut self.generations),
                        Role::Candidate,
                    ));
                }
                PopulationStatus::Finished => population.search(archive),
                PopulationStatus::Polish => {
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

        let best = self.best_basin(archive);
        let is_final = best.is_some_and(Basin::claims_convergence);
        let neighbour = best.and_then(|best| {
            self.neighbours
                .find(archive, best, |x| feasible_in_cell(x, state))
        });
        self.neighbours.has_untried = neighbour.is_some();
        if let Some(neighbour) = neighbour {
            self.neighbours.mark_tried(&neighbour);
            let aim = if is_final { Aim::Refute } else { Aim::Best };
            let origin = Origin::Restart(aim, neighbour.fixed_axes);
            self.queue.push_back((neighbour.start, origin));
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
            if self.n_explored == 0 {
                return false;
            }
            // The longer exploration finds nothing new, the larger is refinement's share.
            let share = if archive.is_noisy {
                TUNED.noisy_refinement_ratio
            } else {
                TUNED.refinement_ratio
            };
            let share = share
                * TUNED
                    .refinement_growth
                    .powi(self.n_idle_rounds.min(9) as i32);

            let mut best = self.basins.0.remove(0);
            best.search.may_pause_after =
                best.search.n_proposals + 1 + (share * n_explored) as usize;
            self.active = Some(best);
        } else if best.claims_convergence() && !best.is_credible(archive) {
            let attempts = best.n_confirmations as f64;
            let wait =
                TUNED.confirmation_delay * attempts * (attempts - 1.0) * state.dimension() as f64;
            if n_explored < wait || self.is_starting(Aim::Confirm) {
                return false;
            }
            let x = best.x(archive).to_vec();
            self.basins.0[0].n_confirmations += 1;
            let near = Window::around(state.grid, &x, 0.0).with_fixed_categories(state.grid);
            let start = near
                .basis(x, TUNED.confirmation_radius)
                .to_box(&state.direction());
            self.queue.push_back((
                state.grid.snap(start),
                Origin::Restart(Aim::Confirm, Vec::new()),
            ));
        } else if let Some(position) = self.basins.paused_near_best(archive) {
            self.complete(position);
        } else {
            return false;
        }
        self.n_explored = 0;
        true
    }

    /// Whether the start point of a search with this aim is being evaluated.
    pub(super) fn is_starting(&self, aim: Aim) -> bool {
        self.planned()
            .any(|origin| matches!(origin, Origin::Restart(own, _) if *own == aim))
    }

    /// Prepares the search that starts at evaluation `index`, which was proposed for that purpose.
    pub(super) fn prepare_restart(
        &mut self,
        archive: &Archive,
        index: usize,
        aim: Aim,
        fixed_axes: Vec<usize>,
    ) {
        let (grid, x) = (&archive.grid, &archive[index].x);
        if !archive[index].value.is_finite() {
            return;
        }
        let window = Window::around(grid, x, 0.0).with_fixed_categories(grid);
        let mut radius = TUNED.initial_radius;
        let mut pool: Vec<usize> = archive.recent().collect();
        if aim == Aim::Confirm {
            // The first search's points would lead this one to the same false minimum.
            radius = TUNED.confirmation_radius;
            pool = archive.overview().collect();
            pool.sort();
            pool.dedup();
            pool.retain(|&other| window.distance(&archive[other].x, x) > 3.0 * radius);
        }
        let basis = window.basis(x.clone(), radius);
        let mut search = LocalSearch::new(archive, index, basis, Fitter::among(pool), aim);
        search.fixed_axes = fixed_axes;
        self.waiting.push(search);
    }

    /// The search that follows a round of sampling in which no new basin was found, if there is one.
    fn after_idle_round(
        &mut self,
        archive: &Archive,
        restart: Option<LocalSearch>,
    ) -> Option<LocalSearch> {
        // Among plateaus, or without a feasible point, any new start may get further.
        if restart.is_some() && (self.has_real_plateaus(archive) || archive.best.is_none()) {
            return restart;
        }
        let is_best_finished = self.basins.0.first().is_some_and(|best| best.is_finished);
        let n_further_rounds = self.n_idle_rounds.checked_sub(IDLE_ROUNDS_BEFORE_RESUMING);
        if is_best_finished
            && n_further_rounds.is_some_and(|n| n.is_multiple_of(2))
            && self.resume_paused(archive)
        {
            return None;
        }
        // Searches with residuals or active constraints are cheap. Otherwise, refinement comes first.
        restart
            .filter(|_| is_best_finished || archive.has_residuals() || self.is_best_constrained())
    }

    /// Continues a search that was left unfinished, and returns whether there is one.
    fn resume_paused(&mut self, archive: &Archive) -> bool {
        let best = &self.basins.0[0];
        let is_first_time = self.n_idle_rounds == IDLE_ROUNDS_BEFORE_RESUMING;
        if is_first_time && !best.claims_convergence() && !archive.is_noisy {
            // A new basis may get past what stalled the old one.
            self.unclaimed = Some(best.index(archive));
        } else if let Some(position) = self.basins.0.iter().position(Basin::is_paused) {
            self.complete(position);
        } else {
            return false;
        }
        true
    }

    /// Continues the paused search at `position` in the list of basins, down to its minimum.
    fn complete(&mut self, position: usize) {
        let mut basin = self.basins.0.remove(position);
        basin.search.aim = Aim::Bottom;
        basin.search.may_pause_after = usize::MAX;
        self.active = Some(basin);
    }

    fn explore(&mut self, state: &mut SearchState) {
        let (archive, d) = (state.archive, state.dimension() as f64);
        let best = &archive[archive.best.unwrap_or_default()].x;
        let near_best = Window::around(state.grid, best, 0.0);
        let [_, sampled, evolved] = self.n_proposals.map(|count| count as f64);
        let has_many_basins =
            self.basins.0.len() >= TUNED.cma_min_basins as usize && self.finds_many_basins();
        // The test of separability is repeated ever more rarely. Line searches need exact values,
        // and cannot follow a constraint.
        if sampled >= TUNED.separability_test_interval * d * (self.n_crossovers as f64).powi(3)
            && d > 1.0
            && !self.is_best_constrained()
            && !archive.is_noisy
        {
            self.n_crossovers += 1;
            if let Some(crossover) = Crossover::new(state, near_best) {
                self.begin(Stage::Crossover(crossover), Turn::Other);
            }
        } else if has_many_basins
            && archive.best.is_some()
            && !archive.has_residuals()
            && sampled >= TUNED.cma_delay * d + evolved
        {
            let size = self.options.population_size;
            let population = Population::new(archive.summary(near_best), best, size);
            self.n_idle_rounds += TUNED.many_basins_rounds as usize;
            self.options.population_size = self.options.population_limit.min(2 * size);
            self.begin(Stage::Population(Box::new(population)), Turn::Population);
        } else {
            let summary = archive.summary(self.next_window(state));
            let is_independent = self.n_idle_rounds % 2 == 1;
            let sampling =
                GlobalSampling::new(summary, self.global_fitters.clone(), is_independent);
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
            _ if grid.has_discrete() => TUNED.discrete_small_window_probability,
            2.. if self.finds_many_basins() => TUNED.small_window_probability,
            _ => 0.0,
        };
        if state.rng.random::<f64>() < probability_of_small {
            let fraction = TUNED.smallest_window.powf(state.rng.random());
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

    /// Whether a constraint that the objective returns is active in the best basin.
    fn is_best_constrained(&self) -> bool {
        self.basins
            .0
            .first()
            .is_some_and(|best| best.search.has_active_constraint())
    }

    /// Whether nearly every round of sampling leads to a new basin.
    fn finds_many_basins(&self) -> bool {
        (self.n_idle_rounds as f64) < TUNED.many_basins_rounds
    }
}

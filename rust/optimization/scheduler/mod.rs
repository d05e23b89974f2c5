//! The scheduler, which decides which search proposes the next point.
//!
//! A run begins with an initial design and a local search (`start`). A local search pauses once it
//! has located its minimum roughly. After that, exploration and refinement take turns (`explore`):
//! global searches look for other basins, and only the best basin's search continues. `convergence`
//! decides what the run can claim.

mod convergence;
mod explore;
mod start;

mod neighbours;

mod basins;

use std::collections::{BTreeMap, HashSet, VecDeque};

use self::basins::{Basin, Basins, distance};
pub use self::convergence::Status;
use self::neighbours::Neighbours;
use super::algebra::norm;
use super::archive::Archive;
use super::constants::TUNED;
use super::estimates::focus::resume;
use super::global::axes::{AxisSearch, Crossover, OnAxis};
use super::global::plateaus::far_axes;
use super::global::population::Population;
use super::global::sampling::{GlobalFitters, GlobalSampling};
use super::local::scaling::{Scaling, ScalingMode};
use super::local::search::{Aim, End, LocalSearch, Step};
use super::local::stop::StoppingRule;
use super::state::SearchState;

#[derive(Clone)]
pub struct Options {
    /// A first point, which the caller evaluates and reports without a ticket.
    pub start: Option<Vec<f64>>,
    pub population_size: usize,
    /// P_max, up to which restarts enlarge the population.
    pub population_limit: usize,
    pub stop: Option<StoppingRule>,
}

/// Who proposed a point. Results can arrive after a search or stage has ended, so these have ids.
enum Origin {
    None,
    Local(usize, Step),
    Stage(usize, Role),
    /// A test of whether the best point is on a plateau. It holds that point if the point has converged
    /// and has flat axes.
    PlateauTest(Option<usize>),
    /// A test of whether the search with this id has ended on a slope.
    SlopeTest(usize),
    /// The centre of the box, as an alternative to a fit's poor start.
    SecondStart,
    /// The start of a local search that has these fixed axes.
    Restart(Aim, Vec<usize>),
}

/// What a point is to the stage that proposed it.
#[derive(Clone, Copy)]
enum Role {
    Plain,
    /// It only keeps a worker busy until other results arrive.
    Filler,
    /// A member of a population.
    Candidate,
    ScaleOf(usize),
    Midpoint,
    OnAxis(OnAxis),
}

/// What runs while no local search does.
enum Stage {
    Unplanned,
    /// The start point and the centre of the box have been proposed.
    AfterCentre,
    /// The remaining points of the initial design, last first.
    Design(Vec<Vec<f64>>),
    Scaling(Scaling),
    Sampling(Box<GlobalSampling>),
    Crossover(Crossover),
    Axes(AxisSearch),
    Population(Box<Population>),
    BetweenTurns,
}

/// The kind of turn to which an evaluation is counted.
#[derive(Clone, Copy)]
enum Turn {
    Other,
    Sampling,
    Population,
}

pub struct Scheduler {
    options: Options,
    pending: BTreeMap<u64, Origin>,
    /// Points that are proposed before any others.
    queue: VecDeque<(Vec<f64>, Origin)>,
    stage: Stage,
    stage_id: usize,
    /// The running local search.
    active: Option<Basin>,
    n_searches: usize,
    basins: Basins,
    /// A new best evaluation, from which no local search has started yet.
    unclaimed: Option<usize>,
    /// Searches that start at the next turn.
    waiting: Vec<LocalSearch>,
    /// The evaluations whose basin is known, because they were tested or a local search made them.
    assigned: HashSet<usize>,
    global_fitters: GlobalFitters,

    /// Whether a fit has begun at the start point, without evaluating the centre of the box.
    trusts_start: bool,
    turn: Turn,
    /// The number of proposals in each kind of turn.
    n_proposals: [usize; 3],
    /// The number of proposals in turns of exploration since the best basin was last refined.
    n_explored: usize,
    /// The rounds of sampling since a local search last found a new basin.
    n_idle_rounds: usize,
    n_windows: usize,
    n_crossovers: usize,
    /// Whether a local search has met plateaus.
    has_plateaus: bool,
    /// The best evaluation, if a local search has ended on its plateau.
    plateau: Option<usize>,
    /// The last best evaluation that was tested for lying on a plateau, and whether its search had
    /// converged by then.
    scanned: Option<(usize, bool)>,
    /// The lowest test point above that plateau, until a search starts from it.
    plateau_edge: Option<usize>,
    neighbours: Neighbours,
    /// The id of the last best search that claimed convergence.
    converged_id: usize,
    /// Each finished generation's numbers of candidates and results, until the engine takes them.
    pub generations: Vec<(usize, usize)>,
}

impl Scheduler {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            pending: BTreeMap::new(),
            queue: VecDeque::new(),
            stage: Stage::Unplanned,
            stage_id: 0,
            active: None,
            n_searches: 0,
            basins: Basins::default(),
            unclaimed: None,
            waiting: Vec::new(),
            assigned: HashSet::new(),
            global_fitters: GlobalFitters::default(),
            trusts_start: false,
            turn: Turn::Other,
            n_proposals: [0; 3],
            n_explored: 0,
            n_idle_rounds: 0,
            n_windows: 0,
            n_crossovers: 0,
            has_plateaus: false,
            plateau: None,
            scanned: None,
            plateau_edge: None,
            neighbours: Neighbours::default(),
            converged_id: 0,

            generations: Vec::new(),
        }
    }

    /// The next point. Its result must be given to [`Self::observe`] with the same `ticket`.
    pub fn propose(&mut self, state: &mut SearchState, ticket: u64) -> Vec<f64> {
        state.best_known = self.best_known(state.archive);
        let (x, origin) = self
            .initial_point(state)
            .unwrap_or_else(|| self.later_point(state));
        self.pending.insert(ticket, origin);
        x
    }

    /// Whether a pending proposal is a known point that is to be evaluated again.
    pub fn is_repeat(&self, ticket: u64) -> bool {
        matches!(self.pending.get(&ticket), Some(Origin::Local(_, step)) if step.is_repeat())
    }

    /// Whether a pending proposal is a member of a population.
    pub fn is_candidate(&self, ticket: u64) -> bool {
        matches!(
            self.pending.get(&ticket),
            Some(Origin::Stage(_, Role::Candidate))
        )
    }

    /// The origins of the points that are pending or queued.
    fn planned(&self) -> impl Iterator<Item = &Origin> {
        let queued = self.queue.iter().map(|(_, origin)| origin);
        self.pending.values().chain(queued)
    }

    /// The value to beat. With noise the lowest value is luck, so it is the best search's estimate.
    fn best_known(&self, archive: &Archive) -> f64 {
        if archive.is_noisy {
            self.basins
                .0
                .first()
                .map_or(f64::INFINITY, |best| best.value(archive))
        } else {
            archive.best_value()
        }
    }

    fn later_point(&mut self, state: &mut SearchState) -> (Vec<f64>, Origin) {
        let archive = state.archive;
        self.n_proposals[self.turn as usize] += 1;
        self.n_explored +=
            usize::from(!matches!(self.turn, Turn::Other) || matches!(self.stage, Stage::Axes(_)));
        loop {
            if let Some(proposal) = self.queue.pop_front() {
                return proposal;
            }
            if let Some(index) = self.unclaimed.take() {
                let radius = if archive.has_violation {
                    TUNED.constrained_initial_radius
                } else {
                    TUNED.initial_radius
                };
                let (basis, fitter) = resume(archive, index, radius, false);
                self.start_search(
                    archive,
                    LocalSearch::new(archive, index, basis, fitter, Aim::Best),
                );
            }
            let minima = if self.ignores_minima(archive) {
                Vec::new()
            } else {
                self.basins.minima(archive)
            };
            if let Some(Basin { id, search, .. }) = &mut self.active {
                let id = *id;
                match search.propose(state, &minima) {
                    Ok((x, step)) => {
                        let second_start = self.second_start(&step, state);
                        return second_start.unwrap_or((x, Origin::Local(id, step)));
                    }
                    Err(end) => self.end_search(archive, end),
                }
                state.best_known = self.best_known(archive);
            } else if let Some((x, role)) = self.continue_stage(state) {
                return (x, Origin::Stage(self.stage_id, role));
            }
        }
    }

    /// Whether the running search must continue even if it approaches a known minimum.
    fn ignores_minima(&self, archive: &Archive) -> bool {
        let is_second_attempt =
            self.active
                .as_ref()
                .zip(self.basins.0.first())
                .is_some_and(|(active, best)| {
                    active.search.aim == Aim::Confirm
                        || active.n_descents == 0 && !best.claims_convergence()
                });
        // A plateau is not the bottom of a basin, so a search that heads for one may get further.
        is_second_attempt || self.has_real_plateaus(archive)
    }

    /// Whether there are plateaus although all parameters are real.
    fn has_real_plateaus(&self, archive: &Archive) -> bool {
        self.has_plateaus && !archive.grid.has_discrete()
    }

    fn begin(&mut self, stage: Stage, turn: Turn) {
        self.stage = stage;
        self.stage_id += 1;
        self.turn = turn;
    }

    fn start_search(&mut self, archive: &Archive, mut search: LocalSearch) {
        self.end_search(archive, End::Paused);
        self.assigned.insert(search.centre);
        if let Some(best) = self.basins.0.first() {
            search
                .output_fitters
                .clone_from(&best.search.output_fitters);
        }
        if self.options.stop.is_some() {
            search.may_pause_after = usize::MAX; // The user wants the first minimum that is found.
        }
        let is_near = |basin: &Basin| {
            distance(archive, basin.x(archive), &search.basis.centre) < TUNED.same_basin
        };
        let is_independent = search.aim != Aim::Confirm && !self.basins.0.iter().any(is_near);
        self.n_searches += 1;
        self.active = Some(Basin {
            id: self.n_searches,
            search,
            is_finished: false,
            n_descents: usize::from(is_independent),
            is_reproduced: false,
            n_confirmations: 0,
            is_refuted: false,
            flat_axes: Vec::new(),
        });
    }

    /// Ends or pauses the running local search, if there is one.
    fn end_search(&mut self, archive: &Archive, end: End) {
        let Some(mut basin) = self.active.take() else {
            return;
        };
        match end {
            End::Merged(position) => self.basins.0[position].n_descents += basin.n_descents,
            End::BadlyScaled => {
                let scaling = Scaling::new(archive, basin.search.centre, ScalingMode::Thorough);
                self.begin(Stage::Scaling(scaling), self.turn);
            }
            End::Converged | End::Stalled | End::Paused => {
                basin.is_finished = end != End::Paused;
                self.has_plateaus |= basin.search.n_ties > 1;
                let is_first_end = basin.id == self.n_searches && basin.search.aim != Aim::Bottom;
                let Some(basin) = self.review_end(archive, basin) else {
                    return;
                };
                if self.basins.insert(archive, basin) && is_first_end {
                    self.n_idle_rounds = 0;
                }
            }
        }
    }

    /// Takes the archive's evaluation `index`: the result of a ticket, or a point from elsewhere.
    pub fn observe(&mut self, archive: &Archive, index: usize, ticket: Option<u64>) {
        let origin = ticket.and_then(|ticket| self.pending.remove(&ticket));
        let is_claimed = match origin.unwrap_or(Origin::None) {
            Origin::Local(id, step) => self.observe_step(archive, index, id, step),
            Origin::Stage(id, role) => {
                id == self.stage_id && self.observe_in_stage(archive, index, role)
            }
            Origin::SecondStart => {
                if archive.best == Some(index) {
                    self.active = None;
                    self.begin(
                        Stage::Scaling(Scaling::new(archive, index, ScalingMode::Quick)),
                        Turn::Other,
                    );
                }
                true
            }
            Origin::Restart(aim, fixed_axes) => {
                self.prepare_restart(archive, index, aim, fixed_axes);
                true
            }
            Origin::SlopeTest(id) => {
                self.observe_slope_test(archive, index, id);
                false
            }
            Origin::PlateauTest(Some(plateau)) => {
                self.observe_plateau_test(archive, index, plateau);
                false
            }
            Origin::PlateauTest(None) | Origin::None => false,
        };
        if !is_claimed {
            self.adopt(archive, index);
        }
        self.test_best_if_converged(archive);
    }

    /// Returns whether the search that proposed the step is still there to take it.
    fn observe_step(&mut self, archive: &Archive, index: usize, id: usize, step: Step) -> bool {
        if !matches!(step, Step::Discrete) {
            self.assigned.insert(index);
        }
        let best_known = self.best_known(archive);
        // Far from the start, small reductions may only show that the steps are too short.
        let is_far = self
            .guiding_start(archive)
            .is_some_and(|start| !far_axes(&archive.grid, start, &archive[index].x).is_empty());
        if let Some(Basin { search, .. }) = self.active.as_mut().filter(|basin| basin.id == id) {
            search.observe(archive, index, Some(step));
            if let Some(stop) = self.options.stop
                && (search.is_settled || !is_far)
                && search.merit <= best_known + stop.tolerance(search.merit)
            {
                search.test_stop(&stop, archive);
            }
        } else if let Some(position) = self.basins.0.iter().position(|basin| basin.id == id) {
            let mut basin = self.basins.0.remove(position);
            basin.search.observe(archive, index, Some(step));
            self.basins.insert(archive, basin);
        } else {
            return false;
        }
        true
    }

    /// Returns whether the stage will follow up on the evaluation if it is a new best one.
    fn observe_in_stage(&mut self, archive: &Archive, index: usize, role: Role) -> bool {
        match (&mut self.stage, role) {
            (Stage::Scaling(scaling), Role::ScaleOf(axis)) => scaling.observe(archive, index, axis),
            (Stage::Axes(axes), Role::OnAxis(on_axis)) => axes.observe(archive, index, on_axis),
            (Stage::Population(population), _) => population.observe(archive, index),
            (Stage::Crossover(crossover), Role::Plain) => {
                crossover.observe(archive[index].value);
                return false;
            }
            (Stage::Sampling(sampling), _) => {
                sampling.observe(archive, index, matches!(role, Role::Midpoint));
                return false;
            }
            _ => return false,
        }
        true
    }

    /// Gives an evaluation that no search is waiting for to the running search if it is near, and
    /// otherwise starts a search from it if it is the best.
    fn adopt(&mut self, archive: &Archive, index: usize) {
        let new = &archive[index];
        if let Some(Basin { search, .. }) = &mut self.active
            && search.aim != Aim::Confirm
            && norm(&search.basis.to_local(&new.x)) < TUNED.adoption_radii
        {
            return search.observe(archive, index, None);
        }
        let is_improvement = match self.best_basin(archive) {
            None if archive.best.is_none() => {
                new.value.is_finite()
                    && self
                        .unclaimed
                        .is_none_or(|old| new.rank() < archive[old].rank())
            }
            None => archive.best == Some(index),
            Some(best) => {
                let to_beat = best.value(archive) - archive.negligible(new.value);
                archive.best == Some(index) && new.value < to_beat
            }
        };
        if is_improvement {
            self.unclaimed = Some(index);
        }
    }
}

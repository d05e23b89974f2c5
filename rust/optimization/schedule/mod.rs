//! Which search runs next.
//!
//! A run opens with a design around its start and a local search. After that three global searches
//! take turns, and hand what they find to local ones: sampling, which suits a few basins; searches
//! along the axes, if the parameters act separately; and CMA-ES, which sees the trend under many
//! small basins.

mod opening;
mod turns;
mod verdict;

use super::algebra::norm;
use super::archive::Archive;
use super::cma::population::Population;
use super::estimates::focus::resume;
use super::exploration::axes::{AxisSearch, Crossover, OnAxis};
use super::exploration::basins::{Basins, Minimum, Precision, is_level, is_same_place};
use super::exploration::doubts::towards;
use super::exploration::sampling::GlobalSampling;
use super::gp::fit::{Fitter, Purpose};
use super::scaling::{Care, Scaling};
use super::state::SearchState;
use super::trust_region::convergence::StoppingRule;
use super::trust_region::local::{Aim, End, LocalSearch, Step};
use super::tuning::TUNED;

/// Who asked for a point. Results can outlive their search, so it is known by its number.
#[derive(Clone, Copy)]
pub enum Origin {
    Outside,
    Local(usize, Step),
    Stage(usize, Role),
    /// A test of the minimum at this evaluation.
    Doubt(usize),
    /// The middle of the box, beside a fit's poor start.
    Rival,
}

/// What a point is to the stage that asked for it.
#[derive(Clone, Copy)]
pub enum Role {
    Plain,
    /// It only fills the time until others are back.
    Filler,
    /// Of a population.
    Candidate,
    ScaleOf(usize),
    Midpoint,
    OnAxis(OnAxis),
}

/// What runs while no local search does.
enum Stage {
    Unplanned,
    /// The start has been weighed against the middle of the box.
    AfterMiddle,
    /// The points that are left, last first.
    Design(Vec<Vec<f64>>),
    Scaling(Scaling),
    Sampling(Box<GlobalSampling>),
    Crossover(Crossover),
    Axes(AxisSearch),
    Population(Box<Population>),
    BetweenTurns,
}

/// Whose share an evaluation is counted to.
#[derive(Clone, Copy)]
enum Turn {
    Other,
    Sampling,
    Population,
}

pub struct Schedule {
    /// The user's start.
    start: Option<Vec<f64>>,
    /// Whether a fit has opened there without a look at the middle of the box.
    trusts_start: bool,
    stage: Stage,
    stages: usize,
    local: Option<LocalSearch>,
    locals: usize,
    basins: Basins,
    /// What global sampling has learned.
    overview: Fitter,
    population_size: usize,
    population_limit: usize,
    /// Each finished generation's candidates and results, until the engine takes them.
    pub generations: Vec<(usize, usize)>,
    /// A new best evaluation that no search has taken up.
    unclaimed: Option<usize>,
    turn: Turn,
    /// The evaluations of each kind of turn.
    spent: [usize; 3],
    /// The rounds of sampling since a local search last ended in a new place.
    barren_rounds: usize,
    /// Whether a local search has met plateaus.
    is_stepped: bool,
    windows: usize,
    crossovers: usize,
    /// The points that are still to test a minimum, each with its evaluation.
    doubts: Vec<(Vec<f64>, usize)>,
    /// The last best minimum that was tested.
    doubted: Option<usize>,
    /// The best evaluation, if a local search has ended on its plateau.
    plateau: Option<usize>,
    stop: Option<StoppingRule>,
    meets_stop: bool,
}

impl Schedule {
    pub fn new(
        start: Option<Vec<f64>>,
        population_size: usize,
        population_limit: usize,
        stop: Option<StoppingRule>,
    ) -> Self {
        Self {
            start,
            trusts_start: false,
            stage: Stage::Unplanned,
            stages: 0,
            local: None,
            locals: 0,
            basins: Basins::default(),
            overview: Fitter::new(Purpose::Global, Vec::new()),
            population_size,
            population_limit,
            generations: Vec::new(),
            unclaimed: None,
            turn: Turn::Other,
            spent: [0; 3],
            barren_rounds: 0,
            is_stepped: false,
            windows: 0,
            crossovers: 0,
            doubts: Vec::new(),
            doubted: None,
            plateau: None,
            stop,
            meets_stop: false,
        }
    }

    /// The value to beat. Under noise the lowest draw is luck, so it is what a search has reached.
    pub fn best_known(&self, archive: &Archive) -> f64 {
        match self.basins.minima.first() {
            _ if !archive.is_noisy => archive.best_value(),
            Some(best) => best.value,
            None => f64::INFINITY,
        }
    }

    pub fn propose(&mut self, state: &mut SearchState) -> (Vec<f64>, Origin) {
        if let Some(proposal) = self.open(state) {
            return proposal;
        }
        if let Some((x, of)) = self.doubts.pop() {
            return (x, Origin::Doubt(of));
        }
        self.spent[self.turn as usize] += 1;
        loop {
            if let Some(index) = self.unclaimed.take() {
                let (frame, fitter) = resume(state.archive, index, TUNED.first_radius, false);
                let search = LocalSearch::new(state.archive, index, frame, fitter, Aim::Best);
                self.start_local(state.archive, search);
            }
            let is_terraced = self.is_terraced(state.archive);
            if let Some(local) = &mut self.local {
                let mut places = self.basins.places(state.archive);
                // A plateau is no bottom, so a search that heads for one may get further.
                places.retain(|_| !is_terraced);
                match local.propose(state, &places) {
                    Ok((x, step)) => {
                        let rival = self.rival(step, state);
                        return rival.unwrap_or((x, Origin::Local(self.locals, step)));
                    }
                    Err(end) => self.end_local(end, state),
                }
            } else if let Some((x, role)) = self.continue_stage(state) {
                return (x, Origin::Stage(self.stages, role));
            }
        }
    }

    /// Whether real parameters alone give plateaus.
    fn is_terraced(&self, archive: &Archive) -> bool {
        self.is_stepped && archive.grid.discrete_axes().next().is_none()
    }

    fn begin(&mut self, stage: Stage, turn: Turn) {
        (self.stage, self.stages, self.turn) = (stage, self.stages + 1, turn);
    }

    fn start_local(&mut self, archive: &Archive, search: LocalSearch) {
        self.keep_minimum(archive, Precision::Abandoned);
        self.locals += 1;
        self.basins.explained.insert(search.centre);
        self.local = Some(search);
    }

    /// Ends the local search, if there is one, and remembers where.
    fn keep_minimum(&mut self, archive: &Archive, unless_settled: Precision) {
        let Some(local) = self.local.take() else {
            return;
        };
        self.is_stepped |= local.ties > 1;
        let precision = if local.is_settled {
            Precision::Converged
        } else {
            unless_settled
        };
        let (index, value, frame) = (local.centre, local.value, local.frame);
        if let Some(best) = archive
            .best
            .filter(|&best| !is_same_place(archive, index, best))
            && precision == Precision::Converged
            && archive.grid.is_generous()
            && !archive.is_noisy
        {
            let x = towards(&archive.grid, &archive[index].x, &archive[best].x);
            self.doubts.push((x, index));
        }
        if self.basins.record(
            archive,
            Minimum {
                index,
                value,
                precision,
                frame,
            },
        ) {
            self.barren_rounds = 0;
        }
    }

    fn end_local(&mut self, end: End, state: &SearchState) {
        let archive = state.archive;
        self.test_end(end, state);
        match end {
            End::Converged(_) => self.keep_minimum(archive, Precision::Converged),
            End::Stalled => self.keep_minimum(archive, Precision::Stalled),
            End::Outrun => self.keep_minimum(archive, Precision::Abandoned),
            End::Merged => self.local = None,
            End::Misscaled => {
                let centre = self.local.take().map_or(0, |local| local.centre);
                let scaling = Scaling::new(archive, centre, Care::Thorough);
                self.begin(Stage::Scaling(scaling), self.turn);
            }
        }
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, origin: Origin) {
        let mut is_claimed = true;
        match (origin, &mut self.stage, &mut self.local) {
            (Origin::Local(number, step), _, Some(local)) if number == self.locals => {
                if !matches!(step, Step::Discrete) {
                    self.basins.explained.insert(index);
                }
                local.observe(archive, index, Some(step));
                self.test_convergence(archive);
            }
            (Origin::Stage(number, role), stage, _) if number == self.stages => match (stage, role)
            {
                (Stage::Scaling(scaling), Role::ScaleOf(axis)) => {
                    scaling.observe(archive, index, axis)
                }
                (Stage::Axes(axes), Role::OnAxis(place)) => axes.observe(archive, index, place),
                (Stage::Population(population), _) => population.observe(archive, index),
                (Stage::Crossover(crossover), Role::Plain) => {
                    crossover.observe(archive[index].value);
                    is_claimed = false;
                }
                (Stage::Sampling(sampling), _) => {
                    sampling.observe(archive, index, matches!(role, Role::Midpoint));
                    is_claimed = false;
                }
                _ => is_claimed = false,
            },
            (Origin::Rival, ..) if archive.best == Some(index) => {
                self.local = None;
                self.begin(
                    Stage::Scaling(Scaling::new(archive, index, Care::Quick)),
                    Turn::Other,
                );
            }
            (Origin::Rival, ..) => {}
            (Origin::Doubt(of), ..) => {
                self.basins.test(archive, of, index);
                is_claimed = false;
            }
            _ => is_claimed = false,
        }
        if !is_claimed {
            self.adopt(archive, index);
        }
        self.review(archive, index);
    }

    /// Takes up an evaluation that no running search asked for.
    fn adopt(&mut self, archive: &Archive, index: usize) {
        let new = &archive[index];
        let is_near =
            |local: &&mut LocalSearch| norm(&local.frame.to_frame(&new.x)) < TUNED.adoption_reach;
        if let Some(local) = self.local.as_mut().filter(is_near) {
            local.observe(archive, index, None);
        } else if archive.best == Some(index) {
            let known = self.local.iter().map(|local| local.value);
            let mut known = known.chain(self.basins.minima.first().map(|best| best.value));
            if !known.any(|value| is_level(value, new.value)) {
                (self.unclaimed, self.meets_stop) = (Some(index), false);
            }
        }
    }
}

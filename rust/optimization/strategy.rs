//! Which search runs next.
//!
//! A run opens with a few points around its start and a local search. After that it takes turns:
//! a survey and a local search from its best point, which suits a few wide basins; and a
//! population, which sees the trend under many small ones, with local searches to polish it.

use super::archive::Archive;
use super::dense::{moved, norm, scaled};
use super::frame::Frame;
use super::inspect;
use super::local::{End, Local, Step};
use super::opening::{opening, scout};
use super::population::{Population, Verdict};
use super::problem::Context;
use super::stop::Stop;
use super::surrogate::Learner;
use super::survey::Survey;

/// The number of past minima that surveys keep away from.
const REMEMBERED_MINIMA: usize = 64;

/// Who asked for a point. A local search is known by its number, since its results can outlive it.
#[derive(Clone, Copy)]
pub enum Origin {
    Outside,
    Local(usize, Step),
    Survey,
    Population,
}

pub struct Strategy {
    start: Option<Vec<f64>>,
    opening: Option<Vec<Vec<f64>>>,
    local: Option<Local>,
    locals: usize,
    survey: Option<Survey>,
    /// What the last survey learned of the whole box.
    overview: Learner,
    pub population: Option<Population>,
    population_size: usize,
    population_limit: usize,
    /// A new best entry that no search has taken up.
    unclaimed: Option<usize>,
    minima: Vec<Vec<f64>>,
    /// The best that a finished local search reached, and where.
    pub champion: Option<(f64, Vec<f64>)>,
    /// The evaluations spent in the surveys' turns and in the populations', and whose turn it is.
    spent: [usize; 2],
    turn: Option<usize>,
    stop: Option<Stop>,
    /// A value that passed the stop once, and waits for a fresh search to confirm it.
    claim: Option<f64>,
    /// Once the stop holds, the most that is left to gain.
    pub converged: Option<f64>,
}

impl Strategy {
    pub fn new(
        start: Option<Vec<f64>>,
        population_size: usize,
        population_limit: usize,
        stop: Option<Stop>,
    ) -> Self {
        Self {
            start,
            opening: None,
            local: None,
            locals: 0,
            survey: None,
            overview: Learner::default(),
            population: None,
            population_size,
            population_limit,
            unclaimed: None,
            minima: Vec::new(),
            champion: None,
            spent: [0; 2],
            turn: None,
            stop,
            claim: None,
            converged: None,
        }
    }

    pub fn local(&self) -> Option<&Local> {
        self.local.as_ref()
    }

    pub fn propose(&mut self, context: &mut Context) -> (Vec<f64>, Origin) {
        if context.archive.best.is_none() && !context.archive.entries.is_empty() {
            // The start has failed. Open again around the first success.
            (self.start, self.opening) = (None, None);
            return (scout(context), Origin::Outside);
        }
        let opening = self
            .opening
            .get_or_insert_with(|| opening(self.start.take(), context));
        if let Some(x) = opening.pop() {
            return (x, Origin::Outside);
        }
        if context.archive.successes <= context.dimension() / 2 || !context.archive.is_varied {
            return (scout(context), Origin::Outside);
        }
        if let Some(index) = self.unclaimed.take() {
            let (frame, learner) = inspect::resume(
                context.archive,
                index,
                context.radius(knob!("r1", 0.1)),
                context.noisy,
            );
            self.start_local(frame, context.archive.entries[index].value, learner);
        }
        if let Some(turn) = self.turn {
            self.spent[turn] += 1;
        }
        loop {
            if let Some(local) = &mut self.local {
                match local.propose(context) {
                    Ok((x, step)) => return (x, Origin::Local(self.locals, step)),
                    Err(end) => self.end_local(end, context),
                }
            } else if let Some(proposal) = self
                .continue_survey(context)
                .or_else(|| self.continue_population(context))
            {
                return proposal;
            } else if self.local.is_none() {
                self.next_turn(context);
            }
        }
    }

    fn start_local(&mut self, frame: Frame, value: f64, learner: Learner) {
        self.locals += 1;
        self.local = Some(Local::new(frame, value, learner));
    }

    fn end_local(&mut self, end: End, context: &Context) {
        let Some(local) = self.local.take() else {
            return;
        };
        if knob!("trace", 0.0) < 0.0 {
            eprintln!(
                "local end {end:?} {} {:.8e} steps {} r {:.0e}",
                context.archive.entries.len(),
                local.value,
                local.trials.len(),
                local.frame.radius()
            );
        }
        if self
            .champion
            .as_ref()
            .is_none_or(|champion| local.value < champion.0)
        {
            self.champion = Some((local.value, local.frame.centre.clone()));
        }
        if self.minima.len() == REMEMBERED_MINIMA {
            self.minima.remove(0);
        }
        self.minima.push(local.frame.centre.clone());
        if let Some(stop) = self.stop
            && !context.noisy
            && local.value <= context.record + stop.tolerance
        {
            let confirmed = self
                .claim
                .is_some_and(|claim| claim - local.value <= knob!("sconf", 0.3) * stop.tolerance);
            if confirmed && (end == End::Converged || knob!("sstall", 0.0) > 0.5) {
                self.converged = self.claim.map(|claim| (claim - local.value).max(0.0));
            } else if end == End::Converged {
                self.challenge(&local, context.archive);
            } else if self
                .claim
                .is_none_or(|claim| claim - local.value > stop.tolerance)
            {
                self.claim = Some(local.value);
            }
        }
    }

    /// Starts afresh from where `local` seems to have converged, with longer steps and no frame.
    fn challenge(&mut self, local: &Local, archive: &Archive) {
        self.claim = Some(local.value);
        let mut frame = local.frame.clone();
        frame.scale(knob!("sgrow", 100.0).min(0.1 / frame.radius()));
        let mut learner = local.learner.clone();
        if knob!("sfresh", 0.0) > 0.5 {
            learner = Learner::knowing(archive.landmarks.clone());
        }
        self.start_local(frame, local.value, learner);
    }

    fn continue_survey(&mut self, context: &mut Context) -> Option<(Vec<f64>, Origin)> {
        let survey = self.survey.as_mut()?;
        if !survey.is_finished(context.dimension()) {
            return Some((survey.propose(context, &self.minima), Origin::Survey));
        }
        let survey = self.survey.take()?;
        self.overview = survey.learner;
        let start = &context.archive.entries[survey.best?];
        let frame = Frame::ball(start.x.clone(), context.radius(knob!("r2", 0.07)));
        let mut learner = Learner::knowing(context.archive.landmarks.clone());
        learner.add(survey.best?);
        self.start_local(frame, start.value, learner);
        None
    }

    fn continue_population(&mut self, context: &mut Context) -> Option<(Vec<f64>, Origin)> {
        let population = self.population.as_mut()?;
        let verdict = population.review(context);
        if verdict == Verdict::Continue {
            return Some((population.propose(context), Origin::Population));
        }
        if let Some(best) = population.best {
            let start = &context.archive.entries[best];
            let (mut frame, mut learner) = (population.frame.clone(), population.learner.clone());
            frame.centre.clone_from(&start.x);
            frame.scale(knob!("r3", 0.7));
            learner.add(best);
            self.start_local(frame, start.value, learner);
        }
        if verdict == Verdict::Finished {
            self.population = None;
        }
        None
    }

    fn next_turn(&mut self, context: &Context) {
        let archive = context.archive;
        let dimension = context.dimension();
        let [surveys, populations] = self.spent.map(|spent| spent as f64);
        if surveys < knob!("first", 10.0) * dimension as f64 + knob!("share", 1.0) * populations {
            self.turn = Some(0);
            self.survey = Some(Survey::new(
                self.overview.moved_to(archive.landmarks.clone()),
            ));
        } else if let Some(best) = archive.best {
            self.turn = Some(1);
            let pull = knob!("pc", 0.7);
            let centre = moved(
                &scaled(&archive.entries[best].x, pull),
                1.0 - pull,
                &vec![0.5; dimension],
            );
            let frame = Frame::ball(centre, context.radius(knob!("s0", 0.15)));
            self.population = Some(Population::new(
                frame,
                self.population_size,
                Learner::knowing(archive.landmarks.clone()),
            ));
            self.population_size = self.population_limit.min(2 * self.population_size);
        }
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, origin: Origin, noisy: bool) {
        match (
            origin,
            &mut self.local,
            &mut self.survey,
            &mut self.population,
        ) {
            (Origin::Local(number, step), Some(local), ..) if number == self.locals => {
                local.observe(archive, index, Some(step), noisy);
                self.test_convergence(archive, noisy);
            }
            (Origin::Survey, _, Some(survey), _) => survey.observe(archive, index),
            (Origin::Population, .., Some(population)) => population.observe(archive, index),
            (origin, local, ..) => {
                let is_best = archive.best == Some(index);
                let near = |local: &&mut Local| {
                    norm(&local.frame.to_frame(&archive.entries[index].x)) < 3.0
                };
                if let Some(local) = local.as_mut().filter(near) {
                    local.observe(archive, index, None, noisy);
                } else if is_best && !matches!(origin, Origin::Local(..)) {
                    self.unclaimed = Some(index);
                }
            }
        }
    }

    fn test_convergence(&mut self, archive: &Archive, noisy: bool) {
        let (Some(stop), Some(local)) = (self.stop, &self.local) else {
            return;
        };
        let record = if noisy {
            self.champion
                .as_ref()
                .map_or(f64::INFINITY, |champion| champion.0)
        } else {
            archive.best_value()
        };
        let Some(bound) = stop.bound(&local.trials, local.value, noisy) else {
            return;
        };
        if local.value > record + stop.tolerance || local.has_hops() {
            return;
        }
        if noisy
            || knob!("sonce", 0.0) > 0.5
            || self
                .claim
                .is_some_and(|claim| claim - local.value <= knob!("sconf", 0.3) * stop.tolerance)
        {
            self.converged = Some(bound);
        } else if let Some(local) = self.local.take() {
            self.challenge(&local, archive);
        }
    }
}

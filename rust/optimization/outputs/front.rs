//! The search for a front. Each step breeds a population on models around one point of the front,
//! and evaluates the candidate that is expected to add most hypervolume.
//!
//! Similar candidates share that evaluation: each one's gain counts the points that are known or
//! out, so those beside a chosen one have nothing left to add.

use std::collections::{BTreeMap, HashMap};

use rand::RngExt;

use super::breeding::{Candidate, Judge, breed, refine};
use super::hypervolume::{covers, gain};
use super::models::Fitters;
use super::yardstick::{Yardstick, extent};
use crate::optimization::algebra::{ascending, squared_distance};
use crate::optimization::archive::Archive;
use crate::optimization::initial_design::random_point;
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::convergence::StoppingRule;
use crate::optimization::tuning::TUNED;
use crate::optimization::window::Window;

/// The most candidates whose gain is worked out, and the most points that compete to be the anchor.
const MOST_JUDGED: usize = 40;

#[derive(Default)]
pub struct FrontSearch {
    /// The allowed evaluations that no other dominates. Without any, the one nearest to allowed.
    front: Vec<usize>,
    /// For each of them, the side of the region around it in which the models are trusted.
    sides: HashMap<usize, f64>,
    fitters: Fitters,
    /// By ticket, the point that each step began at, and the side of its region.
    out: BTreeMap<u64, (usize, f64)>,
    steps: usize,
    /// The results since one moved the front by more than the tolerance.
    idle: usize,
    pub meets_stop: bool,
}

impl FrontSearch {
    /// The next point, from a population of `size`.
    pub fn propose(&mut self, state: &mut SearchState, ticket: u64, size: usize) -> Vec<f64> {
        let (archive, grid, d) = (state.archive, state.grid, state.dimension());
        let whole = Window::around(grid, &archive[self.front[0]].x, 0.0);
        if ((archive.successes + state.pending.len()) as f64) < TUNED.front_design * (d + 1) as f64
        {
            return random_point(state, &whole);
        }
        self.steps += 1;
        let n_objectives = archive[self.front[0]].objectives.len();
        let focus =
            (state.rng.random::<f64>() < TUNED.end_steps).then_some(self.steps % n_objectives);
        let anchor = self.anchor(focus, state);
        let side = if state.rng.random::<f64>() < TUNED.wide_steps {
            2.0
        } else {
            self.sides[&anchor]
        };
        let centre = archive[anchor].x.clone();
        let window = whole.narrowed(grid, &centre, side);
        let mut pool: Vec<usize> = archive
            .recent()
            .chain(
                self.front
                    .iter()
                    .copied()
                    .filter(|&index| index < archive.recent().start),
            )
            .collect();
        // A frame that follows the points keeps what the models have learned valid from step to step.
        let distances: Vec<f64> = pool
            .iter()
            .map(|&index| whole.distance(&archive[index].x, &centre))
            .collect();
        let order = ascending(&distances);
        pool = order
            .iter()
            .take(
                archive
                    .model_size(archive.is_noisy)
                    .max(TUNED.front_points as usize),
            )
            .map(|&at| pool[at])
            .collect();
        let radius = distances[order[(2 * d).min(order.len() - 1)]].max(0.1 * side.min(1.0));
        let frame = whole.frame(centre, TUNED.front_frame * radius);
        let Some(models) = self.fitters.fit(archive, &mut pool, &frame, &state.pending) else {
            return random_point(state, &whole);
        };
        let judge = (
            &models,
            &self.yardstick(archive, &models.survey.members, focus),
        );
        let is_inside = |x: &&Vec<f64>| {
            window
                .shares(x)
                .iter()
                .all(|share| (0.0..=1.0).contains(share))
        };
        let founders = self
            .front
            .iter()
            .rev()
            .map(|&index| &archive[index].x)
            .filter(is_inside);
        let population = breed(
            founders.take(size / 2).cloned().collect(),
            size,
            &window,
            judge,
            state,
        );
        self.out.insert(ticket, (anchor, side));
        let chosen = self.choose(population, judge, &window, state);
        chosen.unwrap_or_else(|| random_point(state, &window))
    }

    fn yardstick(&self, archive: &Archive, nearest: &[usize], focus: Option<usize>) -> Yardstick {
        // So few points say nothing of an objective's range.
        let is_short = self.front.len() <= archive[self.front[0]].objectives.len();
        let others = nearest
            .iter()
            .take(usize::from(is_short) * (archive.grid.dimension() + 2));
        let points = self.front.iter().chain(others);
        Yardstick::of(points.map(|&index| &archive[index].objectives), focus)
    }

    /// An end of the front, or a point with much room beside it and a wide region.
    fn anchor(&self, focus: Option<usize>, state: &mut SearchState) -> usize {
        let (archive, front) = (state.archive, &self.front);
        let yardstick = self.yardstick(archive, &[], focus);
        let places: Vec<Vec<f64>> = front
            .iter()
            .map(|&index| yardstick.measure(archive[index].objectives.clone()))
            .collect();
        let n_objectives = places[0].len();
        if focus.is_some() {
            return front[ascending(&places.concat())[0]];
        }
        let room = |own: usize| {
            let is_beaten = places
                .iter()
                .any(|other| *other != places[own] && covers(other, &places[own]));
            let mut distances: Vec<f64> = places
                .iter()
                .map(|other| squared_distance(other, &places[own]))
                .collect();
            let nth = n_objectives.min(distances.len() - 1);
            let distance = distances
                .select_nth_unstable_by(nth, f64::total_cmp)
                .1
                .sqrt();
            distance * self.sides[&front[own]].powf(TUNED.side_weight) * f64::from(!is_beaten)
        };
        let entrants =
            (0..TUNED.anchor_tournament as usize).map(|_| state.rng.random_range(0..front.len()));
        front[entrants
            .map(|own| (room(own), own))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0, |best| best.1)]
    }

    /// The new candidate that may add most. If none may add any, that of which least is known.
    fn choose(
        &self,
        mut population: Vec<Candidate>,
        judge: Judge,
        window: &Window,
        state: &mut SearchState,
    ) -> Option<Vec<f64>> {
        let (archive, (models, yardstick)) = (state.archive, judge);
        let least = population
            .iter()
            .fold(f64::INFINITY, |least, each| each.violation.min(least));
        let is_new = |x: &[f64]| archive.find(x).is_none() && !state.pending.contains(&x);
        population.retain(|each| each.violation <= 1.001 * least && is_new(&each.x));
        population.truncate(MOST_JUDGED);
        let allowed = self
            .front
            .iter()
            .filter(|&&index| archive[index].violation() == 0.0);
        let allowed = allowed.map(|&index| yardstick.measure(archive[index].objectives.clone()));
        let awaited = state
            .pending
            .iter()
            .map(|x| Candidate::predicted(x.to_vec(), judge, state).objectives);
        let known: Vec<Vec<f64>> = allowed.chain(awaited).collect();
        let is_open = |own: &&Vec<f64>| !known.iter().any(|other| covers(other, own));
        let [_, high] = extent(
            known.iter().chain(
                population
                    .iter()
                    .map(|each| &each.objectives)
                    .filter(is_open),
            ),
        );
        let reference: Vec<f64> = high
            .iter()
            .map(|high| high.min(TUNED.farthest_reference) + TUNED.reference_margin)
            .collect();
        let worth = |each: &Candidate| {
            let z = models.survey.frame.to_frame(&each.x);
            let hoped = models.objectives.iter().map(|model| {
                let (mean, deviation) = model.interval(&z);
                model.value_of(mean - TUNED.front_z * state.z * deviation)
            });
            (
                gain(&yardstick.measure(hoped), known.iter(), &reference),
                models.survey.ignorance(&z),
            )
        };
        let judged = population.into_iter().map(|each| (worth(&each), each));
        let best = judged.max_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))?;
        let added = |each: &Candidate| gain(&each.objectives, known.iter(), &reference);
        Some(refine(best.1, added, window, judge, state))
    }

    /// Returns whether the point was bred.
    pub fn observe(
        &mut self,
        archive: &Archive,
        index: usize,
        ticket: Option<u64>,
        stop: Option<StoppingRule>,
    ) -> bool {
        let (new, step) = (
            &archive[index],
            ticket.and_then(|ticket| self.out.remove(&ticket)),
        );
        let beats =
            |a: usize, b: usize| match archive[a].violation().total_cmp(&archive[b].violation()) {
                std::cmp::Ordering::Equal => {
                    archive[a].violation() > 0.0
                        || covers(&archive[a].objectives, &archive[b].objectives)
                }
                order => order.is_lt(),
            };
        let joins = new.value.is_finite() && !self.front.iter().any(|&old| beats(old, index));
        if let Some(stop) = stop {
            let is_close = |&old: &usize| {
                let mut pairs = archive[old].objectives.iter().zip(&new.objectives);
                archive[old].violation() == 0.0
                    && pairs.all(|(&old, new)| old - new <= stop.tolerance(old))
            };
            let moves = joins && !self.front.iter().any(is_close);
            self.idle = if moves {
                0
            } else {
                self.idle + usize::from(new.value.is_finite())
            };
            self.meets_stop = self.idle >= 2 * stop.window && archive.best.is_some();
        }
        let mut side = TUNED.front_side;
        if let Some((anchor, used)) = step {
            side = (used * TUNED.side_growth).min(1.0);
            if let Some(own) = self
                .sides
                .get_mut(&anchor)
                .filter(|own| !joins && used <= **own)
            {
                // A region that has shrunk to nothing has found all that it can, and begins again.
                *own = if *own < 1e-4 {
                    TUNED.front_side
                } else {
                    *own * TUNED.side_shrink
                };
            }
        }
        if joins {
            for old in self.front.extract_if(.., |old| beats(index, *old)) {
                self.sides.remove(&old);
            }
            self.front.push(index);
            self.sides.insert(index, side);
        }
        step.is_some()
    }
}

//! One round of global sampling, which ends with a point in a new basin if it finds one.
//!
//! Some points go into the widest gaps whatever the model believes, and the rest where it sees
//! promise. Then the lowest cluster that no local search has seen is tested, as in hill-valley
//! clustering (Maree et al., 2018): if the point halfway along its link lies above the straight
//! line between the ends, the two do not share one bowl.

use rand::RngExt;

use super::basins::{Basins, Link, is_level};
use crate::optimization::algebra::{add_scaled, scaled};
use crate::optimization::archive::Archive;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::representatives::Representatives;
use crate::optimization::state::SearchState;
use crate::optimization::trust_region::local::{Aim, LocalSearch};
use crate::optimization::tuning::TUNED;

pub struct GlobalSampling {
    summary: Representatives,
    pub fitter: Fitter,
    /// The round's places in the archive. A point that is drawn again has its old place.
    results: Vec<usize>,
    tests: usize,
    phase: Phase,
}

#[derive(Clone, Copy)]
enum Phase {
    Sampling,
    /// The middle of this link is being evaluated.
    Testing(Link),
    Found(Link),
}

pub enum Next {
    Sample(Vec<f64>),
    Midpoint(Vec<f64>),
    /// The round is over, with the link from a new basin or without.
    Done(Option<Link>),
}

impl GlobalSampling {
    pub fn new(summary: Representatives, mut fitter: Fitter) -> Self {
        fitter.pool.clone_from(&summary.members);
        Self {
            summary,
            fitter,
            results: Vec::new(),
            tests: 0,
            phase: Phase::Sampling,
        }
    }

    pub fn next(&mut self, state: &mut SearchState, basins: &mut Basins) -> Next {
        let is_sampled =
            self.results.len() as f64 >= 1.0 + TUNED.samples * state.dimension() as f64;
        match self.phase {
            Phase::Found(link) => Next::Done(Some(link)),
            Phase::Sampling if is_sampled => {
                let link = basins.candidate(state.archive, &self.summary);
                let Some(link) = link.filter(|_| self.tests < TUNED.tests as usize) else {
                    return Next::Done(None);
                };
                basins.explained.insert(link.root);
                if link.changes_choice(state.archive) {
                    return Next::Done(Some(link));
                }
                (self.phase, self.tests) = (Phase::Testing(link), self.tests + 1);
                let [root, better] = [link.root, link.better].map(|end| &state.archive[end].x);
                Next::Midpoint(state.grid.snap(scaled(&add_scaled(root, 1.0, better), 0.5)))
            }
            _ => {
                let follows_model = state.rng.random::<f64>() > TUNED.gap_samples;
                let promising = follows_model.then(|| self.promising(state, basins));
                Next::Sample(promising.flatten().unwrap_or_else(|| self.in_a_gap(state)))
            }
        }
    }

    pub fn observe(&mut self, archive: &Archive, index: usize, is_midpoint: bool) {
        self.fitter.add(index);
        self.summary.add(&archive.evaluations, index);
        self.results.push(index);
        if let (Phase::Testing(link), true) = (self.phase, is_midpoint) {
            let chord = 0.5 * archive[link.root].value + 0.5 * archive[link.better].value;
            let is_hill = archive[index].value > chord && !is_level(chord, archive[index].value);
            self.phase = if is_hill {
                Phase::Found(link)
            } else {
                Phase::Sampling
            };
        }
    }

    /// The round's lowest point, as if it were far from any better one.
    pub fn lowest(&self, archive: &Archive) -> Option<Link> {
        let round = self.results.iter().copied();
        let successes = round.filter(|&index| archive[index].value.is_finite());
        let root = successes.min_by(|&a, &b| archive[a].value.total_cmp(&archive[b].value))?;
        Some(Link {
            root,
            better: root,
            length: f64::INFINITY,
        })
    }

    /// The local search in the basin of a link's root, which keeps that point's choices.
    pub fn search(&self, archive: &Archive, link: Link) -> LocalSearch {
        let radius = TUNED.restart_radius.min(TUNED.link_radius * link.length);
        let window = self.summary.window.clone().keeping_choices(&archive.grid);
        let frame = window.frame(archive[link.root].x.clone(), radius);
        let fitter = Fitter::among(self.summary.members.clone());
        LocalSearch::new(archive, link.root, frame, fitter, Aim::Best)
    }

    /// The allowed point that is farthest from all others, among some random ones.
    fn in_a_gap(&self, state: &mut SearchState) -> Vec<f64> {
        let window = &self.summary.window;
        let mut best = ((f64::INFINITY, 0.0), Vec::new());
        for _ in 0..TUNED.gap_draws as usize {
            let x = window.draw(state.grid, state.rng, TUNED.bound_margin);
            let known = self
                .summary
                .members
                .iter()
                .map(|&i| &state.archive[i].x[..]);
            let others = known.chain(state.pending.iter().copied());
            let gap = others
                .map(|other| window.distance(&x, other))
                .fold(1.0, f64::min);
            let score = (state.constraints.violation(&x), -gap);
            if score < best.0 || best.1.is_empty() {
                best = (score, x);
            }
        }
        best.1
    }

    /// The point with the lowest bound among some random ones, away from the known minima.
    fn promising(&mut self, state: &mut SearchState, basins: &Basins) -> Option<Vec<f64>> {
        let (window, archive) = (&self.summary.window, state.archive);
        let frame = window.frame(window.at(|_| 0.5), TUNED.global_radius);
        let model = self.fitter.fit(archive, &frame, &state.pending);
        let model = model.filter(|model| !model.is_flat())?;
        let mut best = (
            (f64::INFINITY, 0.0),
            window.draw(state.grid, state.rng, 0.0),
        );
        for draw in 0..TUNED.draws as usize {
            let x = if draw < TUNED.draws as usize / 2 {
                window.draw(state.grid, state.rng, TUNED.bound_margin)
            } else {
                let around = window.frame(best.1.clone(), TUNED.refinement);
                state.grid.snap(around.to_box(&state.direction()))
            };
            let z = frame.to_frame(&x);
            let (mean, deviation) = model.interval(&z);
            let mut minima = basins
                .minima
                .iter()
                .map(|minimum| &archive[minimum.index].x);
            let is_known = archive.find(&x).is_some()
                || minima.any(|minimum| window.distance(&x, minimum) < TUNED.taboo);
            let penalty = match state.constraints.violation(&x) {
                0.0 => f64::from(is_known) + f64::from(model.failure_risk(&z) > 0.0),
                violation => 3.0 + violation,
            };
            let score = (penalty, mean - TUNED.sampling_z * state.z * deviation);
            if score < best.0 {
                best = (score, x);
            }
        }
        Some(best.1)
    }
}

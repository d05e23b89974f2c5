//! The local search: trust-region steps to the lowest end of the model's intervals, in a frame
//! that follows the model's curvature.

use rand::seq::SliceRandom;

use super::archive::Archive;
use super::dense::{ascending, dot, moved, norm, squared_distance};
use super::eigen::Eigen;
use super::frame::Frame;
use super::problem::Context;
use super::region::Region;
use super::stop::Trial;
use super::surrogate::{Learner, Surrogate};

pub struct Local {
    pub frame: Frame,
    /// The value at the frame's centre: under noise, the model's estimate of it.
    pub value: f64,
    pub learner: Learner,
    /// The finished steps.
    pub trials: Vec<Trial>,
    /// Steps since the last one that improved.
    misses: usize,
    /// The most that the model hoped to gain from each of the last steps.
    hopes: [f64; 3],
    /// The changes of one integer or category that are still to try.
    hops: Vec<(usize, f64)>,
    /// The centre when they were listed.
    hops_from: Option<Vec<f64>>,
    proposals: usize,
}

/// What the model expected of a point.
#[derive(Clone, Copy)]
pub enum Step {
    Modelled {
        length: f64,
        trial: Trial,
        crowd: usize,
    },
    Hop,
}

/// Why a search has no more steps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// No step can be told from rounding.
    Converged,
    /// It has stopped improving, or will not reach the record.
    Stalled,
}

impl Local {
    pub fn new(frame: Frame, value: f64, learner: Learner) -> Self {
        Self {
            frame,
            value,
            learner,
            trials: Vec::new(),
            misses: 0,
            hopes: [f64::INFINITY; 3],
            hops: Vec::new(),
            hops_from: None,
            proposals: 0,
        }
    }

    pub fn propose(&mut self, context: &mut Context) -> Result<(Vec<f64>, Step), End> {
        self.proposals += 1;
        if self.proposals.is_multiple_of(3)
            && let Some(x) = self.hop(context, false)
        {
            return Ok((x, Step::Hop));
        }
        self.step(context).or_else(|end| {
            let hop = (self.value <= context.record)
                .then(|| self.hop(context, true))
                .flatten();
            hop.map(|x| (x, Step::Hop)).ok_or(end)
        })
    }

    /// Whether a change of an integer or a category is still to try.
    pub fn has_hops(&self) -> bool {
        !self.hops.is_empty()
    }

    /// The centre with one integer or category changed, which the frame is too small to do.
    fn hop(&mut self, context: &mut Context, last_chance: bool) -> Option<Vec<f64>> {
        let (grid, centre) = (context.grid, &self.frame.centre);
        let outdated = |from: &Vec<f64>| {
            !grid.same_cell(from, centre)
                || (self.hops.is_empty()
                    && squared_distance(from, centre) > if last_chance { 1e-8 } else { 1e-2 })
        };
        if self.hops_from.as_ref().is_none_or(outdated) {
            self.hops = grid.hops(centre);
            self.hops.shuffle(context.rng);
            self.hops_from = Some(centre.clone());
        }
        let too_small =
            |axis: usize| last_chance || norm(&self.frame.axes()[axis]) < grid.cell(axis);
        while let Some(next) = self.hops.iter().rposition(|hop| too_small(hop.0)) {
            let x = grid.hopped(centre, self.hops.remove(next));
            if context.limits.violation(&x) == 0.0 {
                return Some(x);
            }
        }
        None
    }

    fn step(&mut self, context: &mut Context) -> Result<(Vec<f64>, Step), End> {
        self.check_progress(context)?;
        let model = self.learner.fit(
            context.archive,
            &self.frame,
            context.model_size(),
            &context.pending,
        );
        let mut model = model.filter(|model| !model.is_flat()).ok_or(End::Stalled)?;
        let curvature = Eigen::new(&model.curvature());
        let (x, z) = best_step(&mut model, &curvature, context);
        let origin = vec![0.0; z.len()];
        let here = model.lower_bound(&origin, 0.0);
        let (mean, deviation) = model.interval(&z);
        let [from, to, low] =
            [here.height, mean, mean - deviation].map(|height| model.warped.backward(height));
        if context.noisy {
            self.recentre(&mut model, context.archive);
        } else if squared_distance(&x, &self.frame.centre) < 1e-30 {
            self.hopes.fill(0.0);
            return Err(End::Converged);
        }
        let trial = Trial {
            expected: from - to,
            deviation: to - low,
            actual: 0.0,
            before: self.value,
        };
        self.hopes.rotate_left(1);
        self.hopes[2] = trial.expected + context.z * trial.deviation;
        if knob!("trace", 0.0) > 0.0 {
            eprintln!(
                "L {} f {:.10e} r {:.1e} len {:.2} gain {:.1e} hope {:.1e} {:.2?} {}",
                context.archive.entries.len(),
                self.value,
                self.frame.radius(),
                norm(&z),
                trial.expected,
                self.hopes[2],
                self.learner.warp,
                self.learner.prior.show()
            );
        }
        if model.members.len() > z.len() + 2 {
            reshape(
                &mut self.frame,
                &curvature,
                norm(&here.gradient),
                model.has_residuals(),
            );
        }
        Ok((
            x,
            Step::Modelled {
                length: norm(&z),
                trial,
                crowd: context.pending.len() + 1,
            },
        ))
    }

    fn check_progress(&self, context: &Context) -> Result<(), End> {
        let dimension = context.dimension() as f64;
        let hope = self.hopes.iter().fold(0.0, |a: f64, &b| a.max(b));
        if hope <= knob!("ftol", 3e-13) * self.value.abs() || self.frame.radius() < 1e-13 {
            return Err(End::Converged);
        }
        let gained_in = |steps: f64| {
            self.trials
                .len()
                .checked_sub(steps as usize)
                .map(|first| self.trials[first].before - self.value)
        };
        let hopeless =
            gained_in(knob!("win0", 3.0) + knob!("win", 1.0) * dimension).is_some_and(|gained| {
                self.value - context.record
                    > knob!("quit", 3.0) * gained.max(0.0) + knob!("quith", 3.0) * hope
            });
        let patience = knob!("miss0", 8.0) + knob!("miss", 4.0) * dimension;
        let stuck = if context.noisy {
            gained_in(knob!("npat", 3.0) * patience).is_some_and(|gained| gained < hope)
        } else {
            self.misses as f64 > patience
        };
        if hopeless || stuck {
            Err(End::Stalled)
        } else {
            Ok(())
        }
    }

    /// Under noise, the centre is the nearby point with the best estimate, not the best draw.
    fn recentre(&mut self, model: &mut Surrogate, archive: &Archive) {
        let places: Vec<Vec<f64>> = (0..model.members.len())
            .map(|member| model.place(member))
            .collect();
        let near = places.iter().take_while(|z| norm(z) < 2.0).count().max(1);
        let means: Vec<f64> = places[..near].iter().map(|z| model.mean(z)).collect();
        let best = ascending(&means)[0];
        self.frame
            .centre
            .clone_from(&archive.entries[model.members[best]].x);
        self.value = model.warped.backward(means[best]);
    }

    /// Takes the result of a step, or with `None` of a point from elsewhere.
    pub fn observe(&mut self, archive: &Archive, index: usize, step: Option<Step>, noisy: bool) {
        let entry = &archive.entries[index];
        let is_new = self.learner.add(index);
        let gained = self.value - entry.value;
        if let Some(Step::Modelled {
            length,
            trial,
            crowd,
        }) = step
        {
            let actual = trial.before - entry.value;
            self.trials.push(Trial { actual, ..trial });
            self.misses += 1;
            let factor = if gained > 0.0 || (actual > 0.0 && knob!("stale", 1.0) > 0.5) {
                let reach = if actual > knob!("rho", 0.5) * trial.expected {
                    knob!("up", 2.0)
                } else {
                    knob!("mid", 0.9)
                };
                (length * reach).max(knob!("short", 0.72))
            } else if gained == 0.0 && is_new && trial.expected > 1e-10 * self.value.abs() {
                // A plateau, which only longer steps can leave.
                knob!("tie", 1.5)
            } else {
                let shrink = (-knob!("down", 0.18) / (entry.x.len() as f64).sqrt()).exp();
                shrink * (2.0 * length).clamp(knob!("fshort", 0.74), 1.0)
            };
            // Steps that were out together saw the same frame, so each counts for less.
            let factor = factor.powf((crowd as f64).powf(-knob!("crowd", 0.5)));
            self.frame.scale(factor.min(self.frame.radius().recip()));
        } else if gained > 0.0 {
            // A jump opens new ground, which a converged frame would take long to cross.
            let jump = norm(&self.frame.to_frame(&entry.x));
            self.frame
                .scale((0.1 * jump).min(0.05 / self.frame.radius()).max(1.0));
            self.hopes.fill(f64::INFINITY);
        }
        if gained > 0.0 && !(noisy && matches!(step, Some(Step::Modelled { .. }))) {
            self.frame.centre.clone_from(&entry.x);
            (self.value, self.misses) = (entry.value, 0);
        }
    }
}

/// The allowed point of the trust region with the lowest bound, in the box and in the frame.
fn best_step(
    model: &mut Surrogate,
    curvature: &Eigen,
    context: &mut Context,
) -> (Vec<f64>, Vec<f64>) {
    let (frame, grid) = (model.frame.clone(), context.grid);
    let mut region = Region::new(&frame);
    // Stay nearer to the centre than to any failure.
    for failure in &model.failures {
        region.add_wall(failure, knob!("fwall", 0.5) * dot(failure, failure));
    }
    let tangents = context.limits.fence(&mut region, &frame, grid);
    let place = |z: &[f64]| grid.snap(frame.to_box(z));
    let mut search = |region: &mut Region, context: &mut Context| {
        let z = region.descend(model, curvature, 0.0, vec![0.0; grid.dimension()]);
        let nudged = moved(
            &z,
            knob!("nudge", 0.15) * norm(&z).max(0.1),
            &context.direction(),
        );
        let start = region.project(&nudged);
        region.descend(model, curvature, context.z * knob!("lz", 1.0), start)
    };
    let mut z = search(&mut region, context);
    if grid.discrete_axes().next().is_some() && grid.same_cell(&place(&z), &frame.centre) {
        // Rounding would undo part of the step, so spend all of it on the real coordinates.
        for axis in grid.discrete_axes() {
            let slack = 1e-7 * norm(&frame.axes()[axis]);
            region.confine(&frame, axis, -slack, slack);
        }
        z = search(&mut region, context);
    }
    let x = place(&context.limits.restore(&mut region, &tangents, place, &z));
    let z = frame.to_frame(&x);
    (x, z)
}

/// Moves `frame` part of the way to the shape in which the model is equally curved.
pub fn reshape(frame: &mut Frame, curvature: &Eigen, slope: f64, residuals: bool) {
    let dimension = curvature.values.len() as f64;
    let largest = curvature
        .values
        .iter()
        .fold(0.0, |a: f64, b| a.max(b.abs()));
    // Curvature far below the largest, or below the slope, is not measured well enough to follow.
    let floor = if residuals {
        knob!("rfloor", 0.014) * largest + knob!("rgfloor", 0.04) * slope
    } else {
        knob!("floor", 0.014) * largest + knob!("gfloor", 0.04) * slope
    };
    if !floor.is_normal() {
        return;
    }
    let rate = if residuals {
        knob!("reta", 0.5)
    } else {
        knob!("eta", 0.53)
    } / dimension;
    let logs: Vec<f64> = curvature
        .values
        .iter()
        .map(|value| (value.abs() + floor).ln())
        .collect();
    let mean = logs.iter().sum::<f64>() / dimension;
    let factors: Vec<f64> = logs
        .iter()
        .map(|log| (0.5 * rate * (mean - log)).exp())
        .collect();
    frame.stretch(curvature, &factors, 1.0);
}

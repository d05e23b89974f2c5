//! The survey: a few evaluations across the whole box, to choose where a local search restarts.

use super::archive::Archive;
use super::dense::{moved, squared_distance};
use super::frame::Frame;
use super::problem::Context;
use super::surrogate::Learner;

pub struct Survey {
    pub learner: Learner,
    pub best: Option<usize>,
    results: usize,
}

impl Survey {
    pub fn new(learner: Learner) -> Self {
        Self {
            learner,
            best: None,
            results: 0,
        }
    }

    pub fn is_finished(&self, dimension: usize) -> bool {
        self.results as f64 >= knob!("sv0", 2.0) + knob!("sv", 1.0) * dimension as f64
    }

    /// The point with the lowest bound among some random ones, away from the known `minima`.
    pub fn propose(&mut self, context: &mut Context, minima: &[Vec<f64>]) -> Vec<f64> {
        let dimension = context.dimension() as f64;
        let frame = Frame::ball(
            vec![0.5; context.dimension()],
            knob!("gr", 0.3) * dimension.sqrt(),
        );
        let model = self.learner.fit(
            context.archive,
            &frame,
            context.archive.landmark_limit(),
            &context.pending,
        );
        let Some(mut model) = model.filter(|model| !model.is_flat()) else {
            return context.anywhere(0.0);
        };
        let mut best = ((f64::INFINITY, 0.0), context.anywhere(0.0));
        let draws = knob!("gc", 40.0) as usize;
        for draw in 0..draws {
            let x = if draw < draws / 2 {
                context.anywhere(knob!("margin", 0.1))
            } else {
                context.grid.snap(moved(
                    &best.1,
                    knob!("gs", 0.1) * dimension.sqrt(),
                    &context.direction(),
                ))
            };
            let z = frame.to_frame(&x);
            let (mean, deviation) = model.interval(&z);
            let known = minima.iter().any(|minimum| {
                squared_distance(&x, minimum) < knob!("taboo", 0.1).powi(2) * dimension
            });
            let doubts = f64::from(u8::from(known) + u8::from(model.failure_risk(&z) > 0.0));
            let violation = context.limits.violation(&x);
            let score = (
                if violation > 0.0 {
                    3.0 + violation
                } else {
                    doubts
                },
                mean - knob!("gz", 0.66) * context.z * deviation,
            );
            if score < best.0 {
                best = (score, x);
            }
        }
        best.1
    }

    pub fn observe(&mut self, archive: &Archive, index: usize) {
        self.learner.add(index);
        self.results += 1;
        self.best = archive.better(self.best, index);
    }
}

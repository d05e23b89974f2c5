//! A model of each output, all in one frame.
//!
//! An output of a simulation seldom depends much on every parameter. So each model shrinks the axes
//! along which it has found little slope, and has that many fewer to learn.

use faer::Mat;

use crate::optimization::algebra::{diagonal, norm, scaled};
use crate::optimization::archive::Archive;
use crate::optimization::evaluation::Output;
use crate::optimization::frame::Frame;
use crate::optimization::gp::fit::Fitter;
use crate::optimization::gp::model::{Slope, Surrogate};
use crate::optimization::tuning::TUNED;

/// Its methods are those of [`Surrogate`], in the shared frame.
pub struct Model {
    surrogate: Surrogate,
    /// The factor on each coordinate.
    relevance: Vec<f64>,
}

impl Model {
    fn shrunk(&self, z: &[f64]) -> Vec<f64> {
        z.iter()
            .zip(&self.relevance)
            .map(|(z, by)| z * by)
            .collect()
    }

    pub fn mean(&self, z: &[f64]) -> f64 {
        self.surrogate.mean(&self.shrunk(z))
    }

    pub fn interval(&self, z: &[f64]) -> (f64, f64) {
        self.surrogate.interval(&self.shrunk(z))
    }

    pub fn lower_bound(&self, z: &[f64], confidence: f64) -> Slope {
        let Slope { height, gradient } = self.surrogate.lower_bound(&self.shrunk(z), confidence);
        Slope {
            height,
            gradient: self.shrunk(&gradient),
        }
    }

    pub fn curvature(&self) -> Mat<f64> {
        diagonal(&self.relevance) * self.surrogate.curvature() * diagonal(&self.relevance)
    }

    /// The output for which a height stands.
    pub fn value_of(&self, height: f64) -> f64 {
        self.surrogate.warped.backward(height)
    }

    /// The height at which the output is zero.
    pub fn wall(&self) -> f64 {
        self.surrogate.warped.height_of(0.0)
    }

    /// The relevance that its own slopes show, at the nearest points.
    fn next_relevance(&self) -> Vec<f64> {
        let (model, d) = (&self.surrogate, self.relevance.len());
        let mut squares = vec![0.0; d];
        for member in 0..model.members.len().min(2 * d + 2) {
            let gradient = self.shrunk(&model.lower_bound(&model.place(member), 0.0).gradient);
            squares
                .iter_mut()
                .zip(gradient)
                .for_each(|(sum, slope)| *sum += slope * slope);
        }
        let largest = squares.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let share = |square: f64| {
            (square / largest)
                .powf(0.5 * TUNED.relevance_power)
                .max(TUNED.least_relevance)
        };
        let shares: Vec<f64> = squares.into_iter().map(share).collect();
        scaled(&shares, (d as f64).sqrt() / norm(&shares))
    }
}

/// A constraint's model is of its breach: minus its margin.
pub struct Models {
    /// With all axes alike. It knows the frame, the failures, and where points are lacking.
    pub survey: Surrogate,
    pub objectives: Vec<Model>,
    pub breaches: Vec<Model>,
    /// For each of those, the height up to which a candidate for the front counts as allowed.
    pub ceilings: Vec<f64>,
}

/// What a search carries from one set of models to the next.
#[derive(Default)]
pub struct Fitters {
    survey: Fitter,
    outputs: Vec<(Fitter, Vec<f64>)>,
}

impl Fitters {
    /// The models on the evaluations of `pool` that are nearest to the centre of the upright `frame`,
    /// which is a success among them. The farthest leave the pool.
    pub fn fit(
        &mut self,
        archive: &Archive,
        pool: &mut Vec<usize>,
        frame: &Frame,
        pending: &[&[f64]],
    ) -> Option<Models> {
        let (example, d) = (&archive[archive.example?], frame.centre.len());
        if self.outputs.is_empty() {
            let objectives = (0..example.objectives.len()).map(Output::Objective);
            let value = example.objectives.is_empty().then_some(Output::Value);
            let outputs = objectives
                .chain(value)
                .chain((0..example.margins.len()).map(Output::Breach));
            let fitter = |output| {
                (
                    Fitter::of(output).expecting_noise(archive.is_noisy),
                    vec![1.0; d],
                )
            };
            self.outputs = outputs.map(fitter).collect();
            self.survey = self.outputs[0].0.clone();
        }
        self.survey.pool = std::mem::take(pool);
        let survey = self.survey.fit(archive, frame, pending);
        *pool = std::mem::take(&mut self.survey.pool);
        let (survey, pool) = (survey?, &*pool);
        // Each fit takes one step towards the likeliest model, and the first models matter most.
        let lessons =
            (TUNED.early_lessons / pool.len() as f64).clamp(1.0, TUNED.most_lessons) as usize;
        let learn = |(fitter, relevance): &mut (Fitter, Vec<f64>)| {
            let lengths: Vec<f64> = frame
                .reaches()
                .zip(&*relevance)
                .map(|(reach, by)| reach / by)
                .collect();
            fitter.pool.clone_from(pool);
            let surrogate = fitter.fit(
                archive,
                &Frame::upright(frame.centre.clone(), &lengths),
                pending,
            )?;
            let model = Model {
                surrogate,
                relevance: relevance.clone(),
            };
            // Along a front, an axis of little slope is often the one that has found its best.
            if survey.members.len() > d && !archive.has_objectives() {
                *relevance = model.next_relevance();
            }
            Some(model)
        };
        let fit = |own: &mut (Fitter, Vec<f64>)| (0..lessons).fold(None, |_, _| learn(own));
        let mut objectives = self
            .outputs
            .iter_mut()
            .map(fit)
            .collect::<Option<Vec<Model>>>()?;
        let breaches = objectives.split_off(example.objectives.len().max(1));
        let nearby = vec![0.5 / (d as f64).sqrt(); d];
        let ceiling =
            |model: &Model| model.wall() - TUNED.front_clearance * model.interval(&nearby).1;
        Some(Models {
            survey,
            objectives,
            ceilings: breaches.iter().map(ceiling).collect(),
            breaches,
        })
    }
}

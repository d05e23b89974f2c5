//! A model for each of several outputs, all in one basis.

use super::fit::{Fitter, Purpose};
use super::model::Surrogate;
use crate::optimization::archive::Archive;
use crate::optimization::basis::Basis;
use crate::optimization::evaluation::Output;

pub struct OutputModels {
    /// One model, unless there are several objectives.
    pub objectives: Vec<Surrogate>,
    /// For each constraint that the objective returns, a model of minus its margin.
    pub violations: Vec<Surrogate>,
}

impl OutputModels {
    /// The total predicted violation at `z`, in the models' warped units.
    pub fn violation(&self, z: &[f64]) -> f64 {
        let violation =
            |model: &Surrogate| (model.mean(z) - model.warped.forward_extrapolated(0.0)).max(0.0);
        self.violations.iter().map(violation).sum()
    }
}

/// The fitters of the objectives and then of the constraints. They are created on the first fit.
#[derive(Default, Clone)]
pub struct OutputFitters(Vec<Fitter>);

impl OutputFitters {
    /// Fits the models to the evaluations of `pool` that are nearest to the centre of `basis`.
    pub fn fit(
        &mut self,
        archive: &Archive,
        pool: &[usize],
        basis: &Basis,
        pending: &[&[f64]],
    ) -> Option<OutputModels> {
        let outputs = archive.outputs();
        if self
            .0
            .first()
            .is_none_or(|first| first.is_noisy != archive.is_noisy)
        {
            let fitter = |&output: &Output| {
                Fitter::new(Purpose::Output, Vec::new())
                    .of_output(output)
                    .expecting_noise(archive.is_noisy)
            };
            self.0 = outputs.iter().map(fitter).collect();
        }
        let mut models = Vec::new();
        for fitter in &mut self.0 {
            fitter.pool = pool.to_vec();
            models.push(fitter.fit_thoroughly(archive, basis, pending)?);
        }
        let n_objectives = outputs.len() - archive[archive.first_success?].margins.len();
        let violations = models.split_off(n_objectives);
        Some(OutputModels {
            objectives: models,
            violations,
        })
    }
}

//! A model of a fit's residuals and constraints around one minimum.
//!
//! The residuals are reduced to their leading principal components. The likelihood is a function of
//! quadratic forms in those, so a prediction's cost does not grow with the number of residuals.

use faer::Mat;

use super::likelihood::Sums;
use super::problem::Problem;
use super::regression::{Regression, TrainingData};
use crate::optimization::algebra::{Eigen, ascending, diagonal, dot, squared_row_norms};
use crate::optimization::constants::TUNED;
use crate::optimization::evaluation::Evaluation;

/// A principal component is dropped if its variance is below this fraction of the largest.
const MIN_COMPONENT_VARIANCE: f64 = 1e-8;

/// The linear map from a regression's outputs to a fit's sums and constraints.
pub struct Reduction {
    /// The training points, as indices of evaluations. The outputs are relative to the first.
    pub members: Vec<usize>,
    /// The number of principal components. The constraints follow them among the outputs.
    pub rank: usize,
    /// For each group, the quadratic forms that give its sums from a 1 and the components.
    forms: Vec<[Mat<f64>; 3]>,
    /// The lowest feasible value of each constraint's output.
    limits: Vec<f64>,
}

impl Reduction {
    pub fn new(problem: &Problem, members: Vec<usize>) -> (Self, TrainingData) {
        let evaluations: Vec<_> = members
            .iter()
            .map(|&index| &problem.evaluations[index])
            .collect();
        let (base, count) = (evaluations[0], members.len());
        let mut levels = vec![1.0; base.residuals.len()];
        for group in &problem.likelihood.groups {
            let level = problem.likelihood.level(group, group.sums(&base.residuals));
            group
                .positions()
                .for_each(|position| levels[position] = level);
        }
        let changes = Mat::from_fn(count, levels.len(), |i, j| {
            ((evaluations[i].residuals[j] - base.residuals[j]) / levels[j]).clamp(-1e30, 1e30)
        });
        let squares = squared_row_norms(&changes);
        let max_rank = (TUNED.max_components as usize).max(3 * problem.dimension());
        let components = principal_components(&changes, &squares, max_rank);
        let (rank, scores) = (components.ncols(), &changes * &components);
        let vectors = Mat::from_fn(levels.len(), 1 + rank, |j, k| match k {
            0 => base.residuals[j],
            _ => levels[j] * components[(j, k - 1)],
        });

        // Only a constraint that has been violated can be located.
        let is_violated = |&at: &usize| evaluations.iter().any(|other| other.margins[at] < 0.0);
        let constraints: Vec<usize> = (0..base.margins.len()).filter(is_violated).collect();
        let typical_change = |&at: &usize| {
            let change = |other: &&Evaluation| (other.margins[at] - base.margins[at]).abs();
            let changes: Vec<f64> = evaluations.iter().map(change).collect();
            let median = changes[ascending(&changes)[count / 2]];
            if median > 0.0 {
                median
            } else {
                changes.into_iter().fold(1e-300, f64::max)
            }
        };
        let units: Vec<f64> = constraints.iter().map(typical_change).collect();
        let outputs = Mat::from_fn(count, rank + units.len(), |i, k| {
            match k.checked_sub(rank) {
                None => scores[(i, k)],
                Some(c) => {
                    (evaluations[i].margins[constraints[c]] - base.margins[constraints[c]])
                        / units[c]
                }
            }
        });
        let limits = constraints
            .iter()
            .zip(&units)
            .map(|(&at, unit)| -base.margins[at] / unit);

        let data = TrainingData {
            points: evaluations
                .iter()
                .map(|evaluation| evaluation.x.clone())
                .collect(),
            outputs,
            remoteness: squares
                .iter()
                .map(|square| square / (TUNED.remote_change * problem.dimension() as f64))
                .collect(),
        };
        let groups = problem.likelihood.groups.iter();
        let reduction = Self {
            forms: groups
                .map(|group| group.quadratic_forms(vectors.as_ref()))
                .collect(),
            limits: limits.collect(),
            members,
            rank,
        };
        (reduction, data)
    }
}

/// Orthonormal columns that span the rows' directions. `squares` are the rows' squared norms.
fn principal_components(rows: &Mat<f64>, squares: &[f64], max_rank: usize) -> Mat<f64> {
    // Each row counts equally, or a few huge ones would take all the components.
    let weights: Vec<f64> = squares
        .iter()
        .map(|square| square.max(1e-200).sqrt().recip())
        .collect();
    let unit_rows = Mat::from_fn(rows.nrows(), rows.ncols(), |i, j| weights[i] * rows[(i, j)]);
    let is_wide = rows.ncols() > rows.nrows();
    let eigen = Eigen::new(&if is_wide {
        &unit_rows * unit_rows.transpose()
    } else {
        unit_rows.transpose() * &unit_rows
    });
    // The eigenvalues are in ascending order.
    let threshold = MIN_COMPONENT_VARIANCE * eigen.values.last().copied().unwrap_or(0.0);
    let rank = eigen
        .values
        .iter()
        .filter(|&&value| value > threshold)
        .count()
        .min(max_rank);
    let first = eigen.values.len() - rank;
    let vectors = eigen.vectors.subcols(first, rank);
    if !is_wide {
        return vectors.to_owned();
    }
    let norms: Vec<f64> = eigen.values[first..]
        .iter()
        .map(|value| value.sqrt().recip())
        .collect();
    unit_rows.transpose() * vectors * diagonal(&norms)
}

pub struct Emulator {
    pub reduction: Reduction,
    pub regression: Regression,
}

pub struct Prediction {
    /// One for each group.
    pub sums: Vec<Sums>,
    /// Whether the constraints that the model returns are predicted to hold.
    pub is_feasible: bool,
}

impl Emulator {
    /// Only the first `n_sums` of each group's sums are computed.
    pub fn predict(&self, points: &[Vec<f64>], n_sums: usize) -> Vec<Prediction> {
        let Reduction {
            rank,
            forms,
            limits,
            ..
        } = &self.reduction;
        let outputs = self.regression.predict(points);
        let coefficients = Mat::from_fn(1 + rank, points.len(), |k, j| match k {
            0 => 1.0,
            _ => outputs[(k - 1, j)],
        });
        let prediction = |j: usize| Prediction {
            sums: vec![[0.0; 3]; forms.len()],
            is_feasible: outputs.col_as_slice(j)[*rank..]
                .iter()
                .zip(limits)
                .all(|(margin, limit)| margin >= limit),
        };
        let mut predictions: Vec<Prediction> = (0..points.len()).map(prediction).collect();
        for (group, forms) in forms.iter().enumerate() {
            for (kind, form) in forms[..n_sums].iter().enumerate() {
                let products = form * &coefficients;
                for (j, prediction) in predictions.iter_mut().enumerate() {
                    prediction.sums[group][kind] =
                        dot(products.col_as_slice(j), coefficients.col_as_slice(j));
                }
            }
        }
        predictions
    }

    /// `J' J` at the centre of the regression's coordinates, for residuals in noise levels.
    pub fn gauss_newton(&self) -> Mat<f64> {
        let Regression {
            kernel, weights, ..
        } = &self.regression;
        let centre = vec![0.0; kernel.points.ncols()];
        let gradients = kernel.gradients(&centre, &kernel.compare(&centre));
        let jacobian = weights.subcols(0, self.reduction.rank).transpose() * gradients;
        jacobian.transpose() * &jacobian
    }
}

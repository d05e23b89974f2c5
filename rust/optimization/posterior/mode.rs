//! One minimum's part of the posterior: its shape, and the emulator that is fitted around it.

use rand_distr::{Distribution, StandardNormal};

use super::emulator::{Emulator, Reduction};
use super::problem::Problem;
use super::regression::{Coordinates, Regression};
use super::shape::Shape;
use super::warp::InputWarp;
use crate::optimization::algebra::{ascending, squared_distance};
use crate::optimization::constants::TUNED;
use crate::optimization::gp::hyperparameters::Hyperparameters;
use crate::random::Rng;

/// The number of samples that a mode keeps.
const N_SAMPLES: usize = 500;
/// The most refinements of a new mode's shape.
const MAX_SHAPE_STEPS: usize = 12;
/// The precision of a uniform distribution on an axis of length 1.
const PRIOR_PRECISION: f64 = 12.0;

pub struct Mode {
    /// The evaluation that the mode was found from.
    pub anchor: usize,
    pub shape: Shape,
    /// Points that are distributed about as the mode is.
    pub samples: Vec<Vec<f64>>,
    pub emulator: Emulator,
    /// The hyperparameters from before the emulator's linear map was learned.
    hyperparameters: Hyperparameters,
}

impl Mode {
    /// The Laplace approximation at evaluation `anchor`. A Jacobian gives a shape, and the shape
    /// chooses the points for the next Jacobian.
    pub fn new(problem: &Problem, anchor: usize, rng: &mut Rng) -> Self {
        let mut shape = shape_of_neighbours(problem, anchor);
        let mut emulator = linear_emulator(problem, anchor, &shape);
        for _ in 0..MAX_SHAPE_STEPS {
            let (axes, old_volume) = (&shape.basis.axes, shape.log_volume);
            let precision = emulator.gauss_newton() / problem.dimension() as f64
                + PRIOR_PRECISION * (axes.transpose() * axes);
            shape.stretch(&precision, |value| value.clamp(1e-6, 1e2).sqrt().recip());
            emulator = linear_emulator(problem, anchor, &shape);
            if (shape.log_volume - old_volume).abs() < 0.05 {
                break;
            }
        }
        let samples = (0..N_SAMPLES).map(|_| {
            let z: Vec<f64> = StandardNormal
                .sample_iter(&mut *rng)
                .take(problem.dimension())
                .collect();
            reflected_into_box(problem, shape.basis.to_box(&z))
        });
        Self {
            anchor,
            samples: samples.collect(),
            hyperparameters: emulator.regression.kernel.hyperparameters.clone(),
            shape,
            emulator,
        }
    }

    /// Takes the shape of new `samples`, unless they are too few to show one.
    pub fn follow(&mut self, samples: Vec<Vec<f64>>) {
        if samples.len() >= 50 + 10 * self.shape.basis.centre.len() {
            self.shape.follow(&samples, 0.1);
            let stride = samples.len().div_ceil(N_SAMPLES);
            self.samples = samples.into_iter().step_by(stride).collect();
        }
    }

    /// Fits the emulator to the evaluations around the mode's present shape.
    pub fn refit(&mut self, problem: &Problem) {
        let members = training_points(problem, self.anchor, &self.shape);
        self.anchor = members[0];
        let (reduction, data) = Reduction::new(problem, members);
        let mut warp = linear_warp(problem, &self.shape);
        warp.powers
            .clone_from(&self.emulator.regression.coordinates.warp.powers);
        let coordinates = Coordinates::around(warp, &self.samples, &self.shape);
        let n_steps = TUNED.emulator_steps as usize;
        let mut regression = Regression::new(&data, coordinates, self.hyperparameters.clone())
            .trained(&data, n_steps / 2, 0.0);
        let has_enough = data.points.len() > 2 * problem.dimension() + 2;
        if has_enough {
            regression = regression.rewarped(&data, &self.samples, &self.shape);
        }
        self.hyperparameters = regression.kernel.hyperparameters.clone();
        let map_rate = if has_enough {
            TUNED.emulator_map_rate
        } else {
            0.0
        };
        self.emulator = Emulator {
            reduction,
            regression: regression.trained(&data, n_steps, map_rate),
        };
    }
}

fn reflected_into_box(problem: &Problem, x: Vec<f64>) -> Vec<f64> {
    let nearest = problem.grid.clip(x.clone());
    let reflected = nearest.iter().zip(x).map(|(nearest, x)| 2.0 * nearest - x);
    problem.grid.clip(reflected.collect())
}

/// The warp without powers, around the point of the box that is nearest to the shape's centre.
fn linear_warp(problem: &Problem, shape: &Shape) -> InputWarp {
    let extents: Vec<f64> = shape.basis.extents().collect();
    InputWarp::linear(&problem.scales, &shape.basis.centre, &extents)
}

/// An emulator whose coordinates are those of `shape`, divided by the typical radius.
fn linear_emulator(problem: &Problem, anchor: usize, shape: &Shape) -> Emulator {
    let (reduction, data) = Reduction::new(problem, training_points(problem, anchor, shape));
    let mut coordinates = Coordinates {
        warp: linear_warp(problem, shape),
        shape: shape.clone(),
    };
    coordinates.shape.basis.centre.fill(0.0);
    coordinates.shape.basis.scale(problem.typical_radius());
    let mut hyperparameters = Hyperparameters::default();
    if problem.is_noisy {
        hyperparameters.expect_noise();
    } else {
        hyperparameters.trust_differences();
    }
    let n_steps = if data.points.len() > problem.dimension() + 2 {
        TUNED.emulator_steps as usize
    } else {
        0
    };
    Emulator {
        reduction,
        regression: Regression::new(&data, coordinates, hyperparameters)
            .trained(&data, n_steps, 0.0),
    }
}

/// The shape, along the axes, of the evaluations that are nearest to `anchor`.
fn shape_of_neighbours(problem: &Problem, anchor: usize) -> Shape {
    let centre = &problem.evaluations[anchor].x;
    let mut points: Vec<&Vec<f64>> = problem
        .successes()
        .map(|index| &problem.evaluations[index].x)
        .collect();
    points.sort_by(|a, b| squared_distance(a, centre).total_cmp(&squared_distance(b, centre)));
    points.truncate(3 * centre.len() + 3);
    let length = |axis: usize| {
        let offsets = points.iter().map(|x| (x[axis] - centre[axis]).abs());
        offsets.fold(1e-5 * centre[axis].abs() + 1e-15, f64::max)
    };
    Shape::axis_aligned(
        centre.clone(),
        &(0..centre.len()).map(length).collect::<Vec<_>>(),
    )
}

/// Well-spread evaluations within reach of `shape`. The first is the most likely of those in it.
fn training_points(problem: &Problem, anchor: usize, shape: &Shape) -> Vec<usize> {
    let (dimension, radius) = (problem.dimension(), problem.typical_radius());
    let successes: Vec<usize> = problem.successes().collect();
    let local = |&index: &usize| shape.basis.to_local(&problem.evaluations[index].x);
    let distances: Vec<f64> = successes
        .iter()
        .map(|&index| shape.distance(&problem.evaluations[index].x))
        .collect();
    let mut first = anchor;
    let mut candidates = Vec::new();
    let mut n_informative = 0;
    for position in ascending(&distances) {
        let (index, distance) = (successes[position], distances[position]);
        if distance > TUNED.training_reach * (radius + 2.0) && n_informative > 2 * dimension {
            break;
        }
        n_informative += usize::from(distance > 1e-4);
        let is_better = problem.log_likelihoods[index] > problem.log_likelihoods[first];
        if is_better && distance < radius + 2.0 && problem.evaluations[index].is_feasible() {
            first = index;
        }
        candidates.push(index);
    }

    // Farthest-point sampling. A fit ends with many points in one place, of which few are needed.
    let points: Vec<Vec<f64>> = candidates.iter().map(local).collect();
    let mut gaps = vec![f64::INFINITY; points.len()];
    let (mut members, mut latest, mut n_close) = (vec![first], local(&first), 0);
    let max_close = if problem.is_noisy {
        TUNED.noisy_extra_points as usize
    } else {
        2 * dimension
    };
    while members.len() < (TUNED.max_training_points as usize).max(3 * dimension) {
        for (gap, point) in gaps.iter_mut().zip(&points) {
            *gap = gap.min(squared_distance(point, &latest).sqrt());
        }
        let Some((position, &gap)) = gaps.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))
        else {
            break;
        };
        n_close += usize::from(gap < TUNED.training_spacing);
        if gap == 0.0 || n_close > max_close {
            break;
        }
        members.push(candidates[position]);
        latest.clone_from(&points[position]);
    }
    members
}

//! The best point of a box that the models allow, by sequential quadratic programming.

use faer::Mat;

use super::models::{Model, Models};
use super::quadratic::{Wall, minimise};
use crate::optimization::algebra::{Eigen, add_scaled, dot, norm, scaled, squared_distance};

const MOST_STEPS: usize = 12;
/// The price of a breach, where the objective and each constraint have slopes of 1.
const PRICE: f64 = 1e3;
const PRICE_OF_A_BOUND: f64 = 1e7;
/// Steps aim so far inside, in the frame, that rounding leaves them there.
const CLEARANCE: f64 = 1e-9;

/// A model whose height is measured from its wall, in lengths of the frame.
struct Scaled<'a> {
    model: &'a Model,
    zero: f64,
    unit: f64,
    curvature: Mat<f64>,
}

impl<'a> Scaled<'a> {
    fn new(model: &'a Model, zero: f64) -> Self {
        let curvature = model.curvature();
        let slope = norm(
            &model
                .lower_bound(&vec![0.0; curvature.nrows()], 0.0)
                .gradient,
        );
        let unit = (slope + 0.1 * curvature.norm_l2()).max(1e-12);
        Self {
            model,
            zero,
            unit,
            curvature: curvature / unit,
        }
    }

    fn at(&self, z: &[f64], confidence: f64) -> (f64, Vec<f64>) {
        let slope = self.model.lower_bound(z, confidence);
        (
            (slope.height - self.zero) / self.unit,
            scaled(&slope.gradient, self.unit.recip()),
        )
    }

    /// The output's own change for a change of 1 here, near `height`.
    fn worth(&self, height: f64) -> f64 {
        let value = |height| self.model.value_of(height);
        (value(height + 1e-3 * self.unit) - value(height)) * 1e3
    }
}

pub struct Problem<'a> {
    objective: Scaled<'a>,
    breaches: Vec<Scaled<'a>>,
    /// Exact limits in the frame, from cheap constraints and failures.
    pub walls: Vec<(Vec<f64>, f64)>,
    /// The standard deviations by which the objective is hoped to be lower.
    pub boldness: f64,
}

#[derive(Clone)]
pub struct Solution {
    pub z: Vec<f64>,
    /// The objective plus the price of all breaches.
    pub merit: f64,
    multipliers: Vec<f64>,
}

impl<'a> Problem<'a> {
    pub fn new(models: &'a Models) -> Self {
        let breach = |model: &'a Model| Scaled::new(model, model.wall());
        Self {
            objective: Scaled::new(&models.objectives[0], 0.0),
            breaches: models.breaches.iter().map(breach).collect(),
            walls: Vec::new(),
            boldness: 0.0,
        }
    }

    /// How far inside each constraint a step to `z` must aim, to clear `caution` deviations.
    pub fn clearances(&self, z: &[f64], caution: f64) -> Vec<f64> {
        let deviation = |each: &Scaled| each.model.interval(z).1 / each.unit;
        self.breaches
            .iter()
            .map(|each| caution * deviation(each) + CLEARANCE)
            .collect()
    }

    /// What a breach of each constraint by 1 is worth in the objective, with a multiplier of at
    /// least `least`.
    pub fn prices(&self, solution: &Solution, least: f64) -> Vec<f64> {
        let centre = vec![0.0; solution.z.len()];
        let worth = self.objective.worth(self.objective.model.mean(&centre));
        let price = |(each, multiplier): (&Scaled, &f64)| {
            multiplier.max(least) * worth / each.worth(each.model.mean(&centre)).max(1e-300)
        };
        self.breaches
            .iter()
            .zip(&solution.multipliers)
            .map(price)
            .collect()
    }

    /// A local solution between the `ends` of each axis, from `start`.
    pub fn solve(&self, ends: &[[f64; 2]], start: &[f64], clearances: &[f64]) -> Solution {
        let d = start.len();
        let mut z: Vec<f64> = start
            .iter()
            .zip(ends)
            .map(|(z, [low, high])| z.max(*low).min(*high))
            .collect();
        let (mut multipliers, mut reach) = (vec![0.0; self.breaches.len()], 2.0);
        let (mut best, mut last_length) = (None::<Solution>, f64::INFINITY);
        for _ in 0..MOST_STEPS {
            let (mut merit, gradient) = self.objective.at(&z, self.boldness);
            let mut walls = Vec::new();
            for (each, clearance) in self.breaches.iter().zip(clearances) {
                let (breach, normal) = each.at(&z, 0.0);
                merit += PRICE * (breach + 0.9 * clearance).max(0.0);
                walls.push(Wall {
                    normal,
                    limit: -breach - clearance,
                    price: PRICE,
                });
            }
            for (normal, limit) in &self.walls {
                let limit = limit - dot(normal, &z);
                merit += PRICE_OF_A_BOUND * (-limit - 1e-8).max(0.0);
                walls.push(Wall {
                    normal: normal.clone(),
                    limit,
                    price: PRICE_OF_A_BOUND,
                });
            }
            if best.as_ref().is_none_or(|best| merit < best.merit) {
                best = Some(Solution {
                    z: z.clone(),
                    merit,
                    multipliers: multipliers.clone(),
                });
            } else {
                // Steps may rise for a while, as they must along a curved wall, but ever shorter.
                reach = 0.5 * last_length;
            }
            if last_length < 1e-8 {
                break;
            }
            for (axis, sign) in (0..d).flat_map(|axis| [(axis, -1.0), (axis, 1.0)]) {
                let mut normal = vec![0.0; d];
                normal[axis] = sign;
                let room = sign * (ends[axis][usize::from(sign > 0.0)] - z[axis]);
                walls.push(Wall {
                    normal,
                    limit: room.min(reach),
                    price: PRICE_OF_A_BOUND,
                });
            }
            let (step, found) = minimise(&gradient, &self.curvature(&multipliers), &walls);
            multipliers.copy_from_slice(&found[..self.breaches.len()]);
            let next = add_scaled(&z, 1.0, &step).into_iter().zip(ends);
            let next: Vec<f64> = next
                .map(|(z, &[low, high])| onto_ends(z, low, high))
                .collect();
            (last_length, z) = (squared_distance(&next, &z).sqrt(), next);
        }
        best.unwrap_or(Solution {
            z,
            merit: f64::INFINITY,
            multipliers,
        })
    }

    /// The Lagrangian's curvature, turned upwards in every direction.
    fn curvature(&self, multipliers: &[f64]) -> Mat<f64> {
        let mut sum = self.objective.curvature.clone();
        for (each, &multiplier) in self.breaches.iter().zip(multipliers) {
            sum += &each.curvature * multiplier;
        }
        let eigen = Eigen::new(&sum);
        let values: Vec<f64> = eigen
            .values
            .iter()
            .map(|value| value.max(-0.1 * value) + 1e-9)
            .collect();
        eigen.with_values(&values)
    }
}

/// An interior-point method ends a hair's breadth from its bounds.
fn onto_ends(z: f64, low: f64, high: f64) -> f64 {
    match z {
        _ if z < low + 1e-10 => low,
        _ if z > high - 1e-10 => high,
        _ => z,
    }
}

//! The normal distribution of CMA-ES, and its update.
//!
//! Names and equation numbers are those of Hansen, "The CMA Evolution Strategy: A Tutorial" (2016,
//! arXiv:1604.00772). `tests/optimization/test_cma.py` compares it with the `cmaes` package.

use faer::Mat;

use crate::optimization::algebra::{Eigen, add_scaled, apply, dot, norm, scaled, subtract};
use crate::optimization::basis::Basis;

/// No eigenvalue of the covariance falls below this share of the largest.
const LEAST_EIGENVALUE: f64 = 1e-14;

pub struct Distribution {
    pub mean: Vec<f64>,
    pub sigma: f64,
    pub covariance: Mat<f64>,
    p_sigma: Vec<f64>,
    p_c: Vec<f64>,
    generation: i32,
    /// The square root of the covariance, and its inverse.
    root: Mat<f64>,
    inverse_root: Mat<f64>,
}

/// The strategy's parameters for `lambda` candidates in `n` dimensions.
struct Rates {
    weights: Vec<f64>,
    mu_eff: f64,
    c_sigma: f64,
    d_sigma: f64,
    c_c: f64,
    c_1: f64,
    c_mu: f64,
}

impl Rates {
    fn new(n: f64, lambda: usize) -> Self {
        let raw = (1..=lambda).map(|i| ((lambda as f64 + 1.0) / 2.0 / i as f64).ln()); // (49)
        let raw: Vec<f64> = raw.collect();
        let (positive, negative) = raw.split_at(lambda / 2);
        let total = |part: &[f64]| part.iter().sum::<f64>().abs();
        let [mu_eff, mu_eff_minus] =
            [positive, negative].map(|part| total(part).powi(2) / dot(part, part));
        let alpha_cov = 2.0;
        let c_1 = alpha_cov / ((n + 1.3).powi(2) + mu_eff); // (57)
        let c_mu = alpha_cov * (mu_eff - 2.0 + 1.0 / mu_eff) / ((n + 2.0).powi(2) + mu_eff); // (58)
        let c_mu = c_mu.min(1.0 - c_1 - 1e-8);
        let alpha = (1.0 + c_1 / c_mu) // (50)
            .min(1.0 + 2.0 * mu_eff_minus / (mu_eff + 2.0)) // (51)
            .min((1.0 - c_1 - c_mu) / (n * c_mu)); // (52)
        let positive = scaled(positive, 1.0 / total(positive));
        let c_sigma = (mu_eff + 2.0) / (n + mu_eff + 5.0); // (55)
        Self {
            weights: [positive, scaled(negative, alpha / total(negative))].concat(), // (53)
            d_sigma: 1.0 + 2.0 * (((mu_eff - 1.0) / (n + 1.0)).sqrt() - 1.0).max(0.0) + c_sigma,
            c_c: (4.0 + mu_eff / n) / (n + 4.0 + 2.0 * mu_eff / n), // (56)
            mu_eff,
            c_sigma,
            c_1,
            c_mu,
        }
    }
}

impl Distribution {
    pub fn new(mean: Vec<f64>, sigma: f64) -> Self {
        let (zero, identity) = (vec![0.0; mean.len()], Mat::identity(mean.len(), mean.len()));
        Self {
            mean,
            sigma,
            p_sigma: zero.clone(),
            p_c: zero,
            generation: 0,
            root: identity.clone(),
            inverse_root: identity.clone(),
            covariance: identity,
        }
    }

    /// The basis in which draws are normal, with a mean squared length of 1.
    pub fn basis(&self) -> Basis {
        let radius = self.sigma * (self.mean.len() as f64).sqrt();
        Basis {
            centre: self.mean.clone(),
            axes: &self.root * radius,
            inverse: &self.inverse_root / radius,
        }
    }

    /// One generation, from at least two candidates, best first. It departs from the tutorial in
    /// two ways: no standard deviation passes `widest`, and a step far longer than any draw, as a
    /// clipped one may be, is shortened.
    pub fn update(&mut self, ranked: &[Vec<f64>], widest: f64) {
        let (size, n) = (self.mean.len(), self.mean.len() as f64);
        let Rates {
            weights,
            mu_eff,
            c_sigma,
            d_sigma,
            c_c,
            c_1,
            c_mu,
        } = Rates::new(n, ranked.len());
        let whitened = |y: &[f64]| apply(self.inverse_root.as_ref(), y);
        let step = |x: &Vec<f64>| {
            let y = scaled(&subtract(x, &self.mean), 1.0 / self.sigma);
            scaled(&y, ((n.sqrt() + 2.0) / norm(&whitened(&y))).min(1.0))
        };
        let steps: Vec<Vec<f64>> = ranked.iter().map(step).collect();
        let y = Mat::from_fn(size, steps.len(), |axis, i| steps[i][axis]);
        let mu = steps.len() / 2;
        let y_w = apply(y.subcols(0, mu), &weights[..mu]); // (41)
        self.mean = add_scaled(&self.mean, self.sigma, &y_w); // (42)

        let cumulated = |path: &[f64], c: f64, step: &[f64]| {
            add_scaled(
                &scaled(path, 1.0 - c),
                (c * (2.0 - c) * mu_eff).sqrt(),
                step,
            )
        };
        self.p_sigma = cumulated(&self.p_sigma, c_sigma, &whitened(&y_w)); // (43)
        let chi_n = n.sqrt() * (1.0 - 0.25 / n + 1.0 / (21.0 * n * n));
        let length = norm(&self.p_sigma) / chi_n;
        self.sigma *= (c_sigma / d_sigma * (length - 1.0)).exp(); // (44)

        self.generation += 1;
        let warm_up = (1.0 - (1.0 - c_sigma).powi(2 * (self.generation + 1))).sqrt();
        let h_sigma = f64::from(length / warm_up < 1.4 + 2.0 / (n + 1.0));
        self.p_c = cumulated(&self.p_c, c_c, &scaled(&y_w, h_sigma)); // (45)
        let weight = |(i, &w): (usize, &f64)| match w < 0.0 {
            true => w * n / (norm(&whitened(&steps[i])).powi(2) + 1e-8), // (46)
            false => w,
        };
        let w: Vec<f64> = weights.iter().enumerate().map(weight).collect();
        let rank_mu = Mat::from_fn(size, w.len(), |axis, i| w[i] * y[(axis, i)]) * y.transpose();
        let rank_one = Mat::from_fn(size, size, |i, j| self.p_c[i] * self.p_c[j]);
        let delta_h = (1.0 - h_sigma) * c_c * (2.0 - c_c);
        let kept = 1.0 + c_1 * delta_h - c_1 - c_mu * weights.iter().sum::<f64>();
        let eigen = Eigen::new(&(&self.covariance * kept + rank_one * c_1 + rank_mu * c_mu)); // (47)

        let most = (widest / self.sigma).powi(2);
        let least = LEAST_EIGENVALUE * eigen.values.iter().fold(1e-200, |a, &b| b.min(most).max(a));
        let power = |exponent: f64| {
            let values = eigen
                .values
                .iter()
                .map(|value| value.min(most).max(least).powf(exponent));
            eigen.with_values(&values.collect::<Vec<f64>>())
        };
        [self.covariance, self.root, self.inverse_root] = [1.0, 0.5, -0.5].map(power);
    }
}

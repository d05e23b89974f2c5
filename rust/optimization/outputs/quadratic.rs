//! A convex quadratic programme whose limits may be broken at a price, by an interior-point method.

use faer::Mat;

use crate::optimization::algebra::{Cholesky, add_scaled, apply, as_column, dot};

const MOST_STEPS: usize = 40;

/// `normal . step <= limit`, or else `price` for each unit beyond it.
#[derive(Clone)]
pub struct Wall {
    pub normal: Vec<f64>,
    pub limit: f64,
    pub price: f64,
}

/// The step that minimises the quadratic plus the prices paid, and each wall's multiplier.
pub fn minimise(gradient: &[f64], curvature: &Mat<f64>, walls: &[Wall]) -> (Vec<f64>, Vec<f64>) {
    let (d, m) = (gradient.len(), walls.len());
    let normals = Mat::from_fn(m, d, |i, axis| walls[i].normal[axis]);
    // For each wall: its room, its breach, its multiplier, and what that leaves of its price.
    let start = |wall: &Wall| {
        let multiplier = (0.5 * wall.price).min(1.0);
        let breach = 1.0 / (wall.price - multiplier);
        [
            wall.limit.abs().max(1.0),
            breach,
            multiplier,
            wall.price - multiplier,
        ]
    };
    let (mut step, mut state): (_, Vec<[f64; 4]>) =
        (vec![0.0; d], walls.iter().map(start).collect());
    let (mut share, mut left) = (0.0_f64, 1.0);
    for _ in 0..MOST_STEPS {
        let gap = state.iter().map(|s| s[0] * s[2] + s[1] * s[3]).sum::<f64>() / (2 * m) as f64;
        if gap < 1e-13 && left < 1e-11 {
            break;
        }
        let target = gap * (1.0 - share).powi(2).clamp(0.02, 0.3);
        let reached = apply(normals.as_ref(), &step);
        let stiffness: Vec<f64> = state
            .iter()
            .map(|s| (s[0] / s[2] + s[1] / s[3]).recip())
            .collect();
        let excess =
            |i: usize| reached[i] - walls[i].limit + target / state[i][2] - target / state[i][3];
        let pushes: Vec<f64> = (0..m)
            .map(|i| state[i][2] + stiffness[i] * excess(i))
            .collect();
        let slope = add_scaled(gradient, 1.0, &apply(curvature.as_ref(), &step));
        let mut downhill = add_scaled(&slope, 1.0, &apply(normals.transpose(), &pushes));
        let weighted = Mat::from_fn(m, d, |i, axis| stiffness[i] * normals[(i, axis)]);
        let factor = Cholesky::new(curvature + normals.transpose() * weighted);
        factor.whiten(as_column(&mut downhill));
        factor.finish(as_column(&mut downhill));
        let change = |(i, &[room, breach, multiplier, rest]): (usize, &[f64; 4])| {
            let rise = stiffness[i] * (excess(i) - dot(&walls[i].normal, &downhill));
            [
                (target - room * rise) / multiplier - room,
                (target + breach * rise) / rest - breach,
                rise,
                -rise,
            ]
        };
        let changes: Vec<[f64; 4]> = state.iter().enumerate().map(change).collect();
        let pairs = state.as_flattened().iter().zip(changes.as_flattened());
        share = pairs
            .filter(|pair| *pair.1 < 0.0)
            .fold(1.0, |share: f64, (value, change)| {
                share.min(-0.995 * value / change)
            });
        if !dot(&downhill, &downhill).is_finite() {
            break;
        }
        (step, left) = (add_scaled(&step, -share, &downhill), left * (1.0 - share));
        for (value, change) in state
            .as_flattened_mut()
            .iter_mut()
            .zip(changes.as_flattened())
        {
            *value += share * change;
        }
    }
    (step, state.iter().map(|each| each[2]).collect())
}

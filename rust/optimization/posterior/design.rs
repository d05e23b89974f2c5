//! Choosing the next simulations. The samples are clustered, and one simulation stands for each
//! cluster: that of the sample at which the emulator is least certain.

use super::density::{Density, Sample};
use crate::clustering::memetic;
use crate::clustering::search::{SearchSettings, StopConditions};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::optimization::algebra::squared_distance;
use crate::optimization::constants::TUNED;
use crate::parallel::Cancel;

/// The CPU cycles for the genetic search that improves the clusters.
const CLUSTERING_WORK: usize = 2_000_000;
/// The distance between two modes' clouds of samples, in their standard deviations.
const MODE_SEPARATION: f64 = 20.0;

/// Up to `count` points that have not been evaluated, the least certain first.
pub fn choose(
    density: &Density,
    mut samples: Vec<Sample>,
    count: usize,
    seed: u64,
    cancel: &Cancel,
) -> Result<Vec<Vec<f64>>> {
    let problem = density.problem;
    samples.retain(|sample| {
        let x = problem.grid.snap(sample.x.clone());
        problem.evaluations.iter().all(|known| known.x != x)
    });
    if samples.is_empty() {
        return Ok(Vec::new());
    }
    let mut variances = density.variances(&samples);
    for (variance, sample) in variances.iter_mut().zip(&samples) {
        *variance += density.failure_uncertainty(sample);
    }
    let weights: Vec<f64> = variances
        .iter()
        .map(|variance| {
            variance
                .clamp(1e-12, TUNED.max_design_variance)
                .powf(TUNED.design_weight_power)
        })
        .collect();
    let mut rows = density.by_mode(&samples, |mode, points| {
        let local = mode.emulator.regression.coordinates.of(points);
        (0..points.len())
            .map(|j| local.col_as_slice(j).to_vec())
            .collect()
    });
    for (row, sample) in rows.iter_mut().zip(&samples) {
        row.push(MODE_SEPARATION * sample.mode as f64);
    }

    let (values, width) = (rows.concat(), problem.dimension() + 1);
    let settings = SearchSettings {
        factor: &vec![1.0; width],
        k: count,
        population_size: 1,
        seed,
        init: None,
    };
    let stop = StopConditions {
        cancel,
        deadline: None,
    };
    let mut search = memetic::start(
        Matrix::new(&values, width)?,
        Some(&weights),
        &settings,
        stop,
    )?;
    search.breed(CLUSTERING_WORK, stop)?;
    let centres = search.best_centres();

    let mut chosen: Vec<Option<usize>> = vec![None; centres.len() / width];
    for (index, row) in rows.iter().enumerate() {
        let distances = centres
            .chunks(width)
            .map(|centre| squared_distance(row, centre));
        let nearest = distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let own = &mut chosen[nearest.map_or(0, |(cluster, _)| cluster)];
        if own.is_none_or(|other| variances[index] > variances[other]) {
            *own = Some(index);
        }
    }
    let mut chosen: Vec<usize> = chosen.into_iter().flatten().collect();
    chosen.sort_by(|&a, &b| variances[b].total_cmp(&variances[a]));
    Ok(chosen
        .into_iter()
        .map(|index| problem.grid.snap(samples[index].x.clone()))
        .collect())
}

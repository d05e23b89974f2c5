//! Priority sampling (Duffield, Lund and Thorup, 2007), which selects a weighted coreset of rows.
//!
//! A row's priority is importance / u, with u uniform in (0, 1], and the rows of highest priority
//! are kept. Rows far from all centres have a high importance, so small distant clusters are not
//! missed. As u depends only on the seed and the row's index, samples of separate blocks of rows
//! can be merged into the sample of the whole data.

use crate::ensure;
use crate::error::Result;
use crate::kernels::{DistanceSource, Weights, check_weights, range_chunks, weight_of};
use crate::parallel::{self, Cancel};
use crate::random::mix;

/// Defines a row's importance as `weight * (base[cluster] + distance_factor * distance²)`, where
/// `cluster` and `distance` refer to the row's nearest centre in `source`.
pub struct Importance<'a> {
    pub source: &'a dyn DistanceSource,
    pub base: &'a [f64],
    pub distance_factor: f64,
}

pub struct SampleSettings {
    pub seed: u64,
    pub first_row: u64, // The index in the whole data of this block's first row.
    pub threshold: f64, // Only rows with a priority above this threshold are sampled.
}

pub struct SampledRow {
    pub row: usize,
    pub importance: f64,
    pub priority: f64,
}

/// Returns, in row order, the rows whose priority (importance / a uniform random number) exceeds
/// the threshold. If `importance` is `None`, a row's importance is its weight.
pub fn priority_sample(
    n_rows: usize,
    weights: Weights,
    importance: Option<&Importance>,
    settings: &SampleSettings,
    cancel: &Cancel,
) -> Result<Vec<SampledRow>> {
    check_weights(weights, n_rows)?;
    if let Some(Importance { source, base, .. }) = importance {
        ensure!(
            source.n_rows() == n_rows && base.len() == source.centres().n_rows(),
            "The sampling importance needs data of {n_rows} rows, and one base value per centre."
        );
    }
    let batch_rows = importance.map_or(1 << 14, |importance| importance.source.rows_per_batch());
    let first_key = mix(settings.seed).wrapping_add(settings.first_row);
    let batch_samples = parallel::try_map(range_chunks(0..n_rows, batch_rows), cancel, |rows| {
        let mut multipliers = vec![1.0; rows.len()];
        if let Some(importance) = importance {
            // The squared distances are written to `multipliers`, and then converted in place.
            let mut labels = vec![0; rows.len()];
            (importance.source).nearest(rows.clone(), &mut labels, &mut multipliers);
            for (multiplier, label) in multipliers.iter_mut().zip(labels) {
                // A row in which every value is missing has no cluster, and gets importance zero.
                let base = importance.base.get(label as usize).unwrap_or(&0.0);
                *multiplier = base + importance.distance_factor * *multiplier;
            }
        }
        let sample = rows.zip(multipliers).filter_map(|(row, multiplier)| {
            let importance = weight_of(weights, row) * multiplier;
            let uniform = hash_to_uniform(first_key.wrapping_add(row as u64));
            (importance > settings.threshold * uniform).then(|| SampledRow {
                row,
                importance,
                priority: importance / uniform,
            })
        });
        Ok(sample.collect::<Vec<_>>())
    })?;
    Ok(batch_samples.into_iter().flatten().collect())
}

/// Hashes `key` to a pseudo-random number that is uniform in (0, 1].
#[inline]
fn hash_to_uniform(key: u64) -> f64 {
    let top_53_bits = mix(key.wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 11;
    (top_53_bits as i64 + 1) as f64 / (1u64 << 53) as f64
}

//! Priority sampling (Duffield, Lund and Thorup, 2007): a weighted coreset of many rows.
//!
//! A row's priority is its importance over a uniform draw, and the rows of highest priority are
//! kept. Far rows are important enough to be kept for certain, however rare. A draw depends only
//! on the row's place, so samples of separate blocks merge into the sample of them all.

use crate::ensure;
use crate::error::Result;
use crate::kernels::{Distances, Weights, check_weights, pieces, weight_of};
use crate::parallel::{self, Cancel};
use crate::random::mix;

/// A row's importance is its weight times `base[cluster] + per_distance * distance`.
pub struct Importance<'a> {
    pub source: &'a dyn Distances,
    pub base: &'a [f64],
    pub per_distance: f64,
}

pub struct Sampler {
    pub seed: u64,
    /// The place of the first row among all rows.
    pub first_row: u64,
    /// Rows of this priority or less are passed over.
    pub floor: f64,
}

pub struct Drawn {
    pub row: usize,
    pub importance: f64,
    pub priority: f64,
}

/// The rows whose priority is above the floor, in order. Without `importance`, weight alone counts.
pub fn draw(
    n_rows: usize,
    weights: Weights,
    importance: Option<&Importance>,
    sampler: &Sampler,
    cancel: &Cancel,
) -> Result<Vec<Drawn>> {
    check_weights(weights, n_rows)?;
    if let Some(Importance { source, base, .. }) = importance {
        let fits = source.n_rows() == n_rows && base.len() == source.centres().n_rows();
        ensure!(fits, "the importances do not match the rows and centres");
    }
    let slab = importance.map_or(1 << 14, |importance| importance.source.slab_rows());
    let first_key = mix(sampler.seed).wrapping_add(sampler.first_row);
    let parts = parallel::try_map(pieces(0..n_rows, slab), cancel, |rows| {
        let mut shares = vec![1.0; rows.len()];
        if let Some(Importance {
            source,
            base,
            per_distance,
        }) = importance
        {
            let mut labels = vec![0; rows.len()];
            source.nearest(rows.clone(), &mut labels, &mut shares);
            for (share, label) in shares.iter_mut().zip(labels) {
                // A row that has only gaps has no cluster, and tells the search nothing.
                let base = base.get(label as usize).unwrap_or(&0.0);
                *share = base + per_distance * *share;
            }
        }
        let drawn = rows.zip(shares).filter_map(|(row, share)| {
            let importance = weight_of(weights, row) * share;
            let uniform = uniform_above_zero(first_key.wrapping_add(row as u64));
            let kept = importance > sampler.floor * uniform;
            kept.then(|| Drawn {
                row,
                importance,
                priority: importance / uniform,
            })
        });
        Ok(drawn.collect::<Vec<_>>())
    })?;
    Ok(parts.into_iter().flatten().collect())
}

#[inline]
fn uniform_above_zero(key: u64) -> f64 {
    ((mix(key.wrapping_mul(0x9e37_79b9_7f4a_7c15)) >> 11) as i64 + 1) as f64 / (1u64 << 53) as f64
}

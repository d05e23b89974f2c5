//! Merges equal rows into one weighted row. Hartigan's method moves one row at a time, and a row
//! rarely gains by leaving a cluster in which its copies remain.

use std::collections::HashMap;

use rand::RngExt;

use super::space::Space;
use crate::error::Result;
use crate::kernels::{Lanes, range_chunks};
use crate::parallel::{self, Cancel};
use crate::random::stream;
use crate::with_simd;

/// Moves the weight of each duplicate row to the first row that equals it.
///
/// Rows are compared by a fingerprint: their squared norm and two random projections. A collision
/// does little harm, because the final labels and inertia are computed in a separate pass.
pub fn merge_duplicates(space: &impl Space, weights: &mut [f32], cancel: &Cancel) -> Result<()> {
    let rng = &mut stream(0, &[]);
    let directions = [(); 2].map(|()| {
        let mut direction = vec![Lanes::<f32>::default(); space.direction_len()];
        for value in direction.iter_mut().flat_map(|lanes| lanes.iter_mut()) {
            *value = rng.random::<f32>() - 0.5;
        }
        direction
    });
    let fingerprints = parallel::try_map(range_chunks(0..weights.len(), 1024), cancel, |rows| {
        let mut fingerprints = Vec::with_capacity(rows.len());
        with_simd!(simd => for row in rows {
            let first = space.dot_direction(simd, row as u32, &directions[0]);
            let second = space.dot_direction(simd, row as u32, &directions[1]);
            fingerprints.push([space.squared_norms()[row], first, second].map(f32::to_bits));
        });
        Ok(fingerprints)
    })?;
    let mut first_rows = HashMap::with_capacity(weights.len());
    for (row, fingerprint) in fingerprints.into_iter().flatten().enumerate() {
        let weight = std::mem::take(&mut weights[row]);
        weights[*first_rows.entry(fingerprint).or_insert(row)] += weight;
    }
    Ok(())
}

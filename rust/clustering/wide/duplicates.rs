//! Equal rows become one with their weights. Each would hold the others in their cluster.

use std::collections::HashMap;

use rand::RngExt;

use super::space::Space;
use crate::error::Result;
use crate::kernels::{Lanes, range_chunks};
use crate::parallel::{self, Cancel};
use crate::random::stream;
use crate::with_simd;

/// Gives the weight of each row to the first that equals it.
///
/// Rows are known by their length and two random products. A false match would only mislead the
/// search about one row, since labels and inertia come from a pass of their own.
pub fn merge(space: &impl Space, weights: &mut [f32], cancel: &Cancel) -> Result<()> {
    let rng = &mut stream(0, &[]);
    let [first, second] = [(); 2].map(|()| {
        let mut direction = vec![Lanes::<f32>::default(); space.n_lanes()];
        direction.iter_mut().for_each(|lanes| {
            lanes
                .iter_mut()
                .for_each(|value| *value = rng.random::<f32>() - 0.5)
        });
        direction
    });
    let prints = parallel::try_map(range_chunks(0..weights.len(), 1024), cancel, |rows| {
        let mut prints = Vec::with_capacity(rows.len());
        with_simd!(simd => for row in rows {
            let print = [space.squares()[row], space.along(simd, row as u32, &first), space.along(simd, row as u32, &second)];
            prints.push(print.map(f32::to_bits));
        });
        Ok(prints)
    })?;
    let mut firsts = HashMap::with_capacity(weights.len());
    for (row, print) in prints.into_iter().flatten().enumerate() {
        let weight = std::mem::take(&mut weights[row]);
        weights[*firsts.entry(print).or_insert(row)] += weight;
    }
    Ok(())
}

//! Selection of the windows of a record to keep, given a Lagrange multiplier for each channel.

use super::blocks::BLOCK;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Marks in `keep` the time windows that maximise Σ (multiplier * damage - 1), less `join_cost` per
/// removed stretch. `multipliers` prices each channel's damage. Returns each one's kept damage.
///
/// `damages` has shape (n_channels, n_windows). The result is optimal within each block of windows.
pub fn select(
    damages: Matrix<f64>,
    multipliers: &[f64],
    join_cost: f64,
    keep: &mut [bool],
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    let (n_channels, n_windows) = (damages.n_rows(), damages.n_columns());
    ensure!(
        multipliers.len() == n_channels && keep.len() == n_windows,
        "multipliers needs one entry per channel ({n_channels}), keep one per window ({n_windows})."
    );
    let switch_cost = join_cost / 2.0; // A join is a switch from keep to remove, and one back.
    let tasks = keep.chunks_mut(BLOCK).enumerate();
    let blocks = parallel::try_map(tasks, cancel, |(block, keep)| {
        let channels = damages.rows().map(|channel| &channel[block * BLOCK..]);
        Ok(with_simd!(_ => select_block(channels, multipliers, switch_cost, keep)))
    })?;
    let kept = |channel| blocks.iter().map(|block| block[channel]).sum();
    Ok((0..n_channels).map(kept).collect())
}

/// Marks in `keep` the windows that maximise Σ (multiplier * damage - 1), less `switch_cost` per
/// switch between keep and remove (Viterbi). Returns the damage that is kept on each channel.
#[inline(always)]
fn select_block<'a>(
    channels: impl Iterator<Item = &'a [f64]> + Clone,
    multipliers: &[f64],
    switch_cost: f64,
    keep: &mut [bool],
) -> Vec<f64> {
    let mut gains = vec![-1.0; keep.len()]; // Keeping a window costs 1.
    for (channel, multiplier) in channels.clone().zip(multipliers) {
        (gains.iter_mut().zip(channel)).for_each(|(gain, damage)| *gain += multiplier * damage);
    }
    // Forward pass. `advantage` is the best score that ends in keep, minus the best that ends in
    // remove. It is clamped to the cost of switching, and accumulated into `gains`.
    let (low, high) = (-switch_cost, switch_cost);
    let mut advantage = 0.0;
    for gain in &mut gains {
        *gain += advantage;
        advantage = if *gain < high { *gain } else { high };
        advantage = if advantage > low { advantage } else { low };
    }
    // Backward pass: stay in the same state, unless the advantage outweighs a switch.
    let mut keeping = advantage > 0.0;
    for (keep, &advantage) in keep.iter_mut().zip(&gains).rev() {
        keeping = (advantage > switch_cost) | (keeping & (advantage >= -switch_cost));
        *keep = keeping;
    }
    // Sum the kept damage in eight lanes and without a branch, so that the loop compiles to SIMD.
    let mut kept = Vec::with_capacity(multipliers.len());
    for channel in channels {
        let mut lanes = [0.0; 8];
        for (damages, keep) in channel.chunks(8).zip(keep.chunks(8)) {
            for ((lane, damage), &keep) in lanes.iter_mut().zip(damages).zip(keep) {
                *lane += f64::from(u8::from(keep)) * damage;
            }
        }
        kept.push(lanes.iter().sum());
    }
    kept
}

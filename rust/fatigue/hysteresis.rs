//! The stress at each reversal of a strain history, with Masing branches and material memory.

use super::bit_set::BitSet;
use super::blocks::BLOCK;
use super::curves::StrainLife;
use super::rainflow::Residue;
use crate::error::Result;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// The number of stresses solved together. It is small enough to stay in the L1 cache.
const BATCH: usize = 1024;

/// The stress at each reversal, in order. Loading starts from zero strain. A repeated record starts
/// from its largest strain instead, because that erases all earlier material memory.
///
/// The hysteresis branch of a reversal depends only on the strains. So a first pass finds the
/// branches, their stress ranges are solved in parallel, and a second pass adds the ranges up.
pub fn reversal_stresses(
    channel: &[f64],
    reversals: &BitSet,
    model: &StrainLife,
    residue: Residue,
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    let strain = |sample: u32| (channel[sample as usize] - model.zero) * model.strain_per_unit;
    let mut samples = reversals.list(0..channel.len());
    let magnitude = |&index: &usize| strain(samples[index]).abs().to_bits();
    let first = match residue {
        Residue::Half => 0,
        Residue::Repeat => (0..samples.len()).max_by_key(magnitude).unwrap_or(0),
    };
    samples.rotate_left(first);

    // To save memory, each sample index is overwritten with its depth in the stack `open`, which
    // holds the reversals whose hysteresis loops have not closed.
    let (mut depths, mut open) = (samples, Vec::new());
    let mut stresses = Vec::with_capacity(depths.len());
    for depths in depths.chunks_mut(BLOCK) {
        cancel.check()?;
        stresses.extend(depths.iter_mut().map(|entry| {
            let next = strain(*entry);
            pop_closed_loops(&mut open, next);
            // Masing's rule: a branch is the cyclic curve scaled by 2 from its origin.
            let on_curve = open.last().map_or(next, |origin| 0.5 * (next - origin));
            *entry = open.len() as u32;
            open.push(next);
            on_curve
        }));
    }
    parallel::try_map(stresses.chunks_mut(BATCH), cancel, |batch| {
        with_simd!(_ => model.cyclic_stress(batch));
        Ok(())
    })?;
    open.clear();
    for (stress, depth) in stresses.iter_mut().zip(depths) {
        open.truncate(depth as usize);
        *stress = open.last().map_or(*stress, |origin| origin + 2.0 * *stress);
        open.push(*stress);
    }
    stresses.rotate_right(first);
    Ok(stresses)
}

/// Pops the reversals of the hysteresis loops that close on the way to the strain `next`. The top
/// of `open` is then the origin of the current branch. An empty `open` means the cyclic curve.
#[inline(always)]
fn pop_closed_loops(open: &mut Vec<f64>, next: f64) {
    let is_reached = |largest: &f64| next.abs() >= largest.abs();
    if open.first().is_some_and(is_reached) {
        return open.clear();
    }
    // Where a repeated record's end meets its start, the last point may not be a reversal.
    if let [.., before, last] = open[..]
        && (next - last) * (last - before) >= 0.0
    {
        open.pop();
    }
    while let [_, .., before, last] = open[..]
        && (next - last).abs() >= (last - before).abs()
    {
        open.truncate(open.len() - 2);
    }
}

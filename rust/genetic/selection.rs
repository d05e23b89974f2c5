//! Selection operators, which choose survivors or parents. Higher fitness is always better.

use std::hint::select_unpredictable;

use fearless_simd::{f64x8, prelude::*};
use rand::RngExt;

use super::tasks::for_each_chunk;
use crate::error::Result;
use crate::parallel::Cancel;
use crate::{ensure, random, with_simd};

/// Nopiah et al.'s modified roulette. Draws one uniform u, and returns the ascending indices i with
/// `fitness[i] > u max(fitness)`. The paper compares the probabilities of Eq. 2, whose common
/// denominator cancels. The fittest always survive, even if their fitness is zero or infinite.
pub fn modified_roulette(fitness: &[f64], seed: u64) -> Result<Vec<usize>> {
    let best = checked_max_fitness(fitness)?;
    let threshold = random::stream(seed, &[]).random::<f64>() * best;
    // A branch on survival would often be mispredicted, so first record one bit per individual.
    let (blocks, remainder) = fitness.as_chunks::<64>();
    let mut masks = Vec::with_capacity(blocks.len() + 1);
    with_simd!(simd => for block in blocks {
        let mut mask = 0;
        for (octet, shift) in block.as_chunks::<8>().0.iter().zip((0..).step_by(8)) {
            let values = f64x8::from_slice(simd, octet);
            mask |= (values.simd_gt(threshold) | values.simd_eq(best)).to_bitmask() << shift;
        }
        masks.push(mask);
    });
    let survival_bit = |value: &f64| u64::from((*value > threshold) | (*value == best));
    let last_bits = remainder.iter().map(survival_bit);
    masks.push(last_bits.rfold(0, |mask, bit| mask << 1 | bit));
    Ok(set_bit_indices(&masks))
}

/// Returns the maximum of `fitness`, or an error if any value is negative or NaN.
fn checked_max_fitness(fitness: &[f64]) -> Result<f64> {
    let (blocks, remainder) = fitness.as_chunks::<64>();
    let (mut best, blocks_are_valid) = with_simd!(simd => {
        let mut maxima = [f64x8::splat(simd, 0.0); 2];
        let mut valid_lanes = u64::MAX;
        for pair in blocks.as_flattened().as_chunks::<16>().0 {
            let [a, b] = [&pair[..8], &pair[8..]].map(#[inline(always)] |half| f64x8::from_slice(simd, half));
            maxima = [maxima[0].max(a), maxima[1].max(b)];
            valid_lanes &= (a.simd_ge(0.0) & b.simd_ge(0.0)).to_bitmask();
        }
        (maxima[0].max(maxima[1]).reduce_max(), valid_lanes.count_ones() >= 8)
    });
    // If a block has an invalid value, scan everything again to name that value in the error.
    for &value in if blocks_are_valid { remainder } else { fitness } {
        ensure!(
            value >= 0.0,
            "Roulette selection needs fitness values of at least 0, but got {value}. \
             Tournament and rank selection accept negative values."
        );
        best = best.max(value);
    }
    Ok(best)
}

/// The ascending indices of the bits that are set. Bit b of `masks[m]` has the index 64 m + b.
fn set_bit_indices(masks: &[u64]) -> Vec<usize> {
    with_simd!(_ => {
        let count = masks.iter().map(|mask| mask.count_ones() as usize).sum();
        let mut indices = Vec::with_capacity(count);
        for (mut mask, offset) in masks.iter().copied().zip((0..).step_by(64)) {
            indices.extend((0..mask.count_ones()).map(|_| {
                let index = offset + mask.trailing_zeros() as usize;
                mask &= mask - 1; // Clears the lowest set bit.
                index
            }));
        }
        indices
    })
}

/// Fills `chosen` by tournament selection. Each entry is the index of the fittest of `size`
/// individuals drawn with replacement.
pub fn tournament(
    fitness: &[f64],
    size: usize,
    chosen: &mut [usize],
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    check_comparable(fitness)?;
    for_each_chunk(chosen, 1, seed, cancel, |slot, rng| {
        let mut winner = rng.random_range(0..fitness.len());
        for _ in 1..size {
            let entrant = rng.random_range(0..fitness.len());
            winner = select_unpredictable(fitness[entrant] > fitness[winner], entrant, winner);
        }
        slot[0] = winner;
    })
}

/// Fills `chosen` by linear rank selection. The probability of the i-th worst individual is
/// proportional to i, and tied individuals have equal probabilities.
///
/// No sort is needed. There are n (n + 1) / 2 unordered pairs, if an individual may pair with itself.
/// All are drawn equally often, and the i-th worst individual is the winner of exactly i of them.
pub fn rank(fitness: &[f64], chosen: &mut [usize], seed: u64, cancel: &Cancel) -> Result<()> {
    check_comparable(fitness)?;
    for_each_chunk(chosen, 1, seed, cancel, |slot, rng| {
        let first = rng.random_range(0..fitness.len());
        let drawn = rng.random_range(0..=fitness.len());
        let second = if drawn == fitness.len() { first } else { drawn };
        slot[0] = select_unpredictable(fitness[second] > fitness[first], second, first);
    })
}

fn check_comparable(fitness: &[f64]) -> Result<()> {
    ensure!(!fitness.is_empty(), "fitness must not be empty.");
    let first_nan = fitness.iter().position(|value| value.is_nan());
    ensure!(
        first_nan.is_none(),
        "fitness contains NaN at index {}. Use -inf for an individual whose evaluation failed.",
        first_nan.unwrap_or_default()
    );
    Ok(())
}

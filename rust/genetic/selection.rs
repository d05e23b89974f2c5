//! Who survives or breeds. Higher fitness is better throughout: negate a cost.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use rand::RngExt;

use super::tasks::for_each_group;
use crate::error::Result;
use crate::parallel::Cancel;
use crate::{ensure, random, with_simd};

/// Nopiah et al.'s modified roulette: the indices, ascending, for which `u max(p) < p_i`, with one
/// draw of `u`. Eq. 2's common denominator cancels. The fittest always survive, even at infinity.
pub fn modified_roulette(fitness: &[f64], seed: u64) -> Result<Vec<usize>> {
    let (whole, rest) = fitness.as_chunks::<64>();
    let (mut best, are_valid) = with_simd!(simd => {
        let (mut tops, mut valid) = ([f64x8::splat(simd, 0.0); 2], u64::MAX);
        for pair in whole.as_flattened().as_chunks::<16>().0 {
            let [a, b] = [&pair[..8], &pair[8..]].map(#[inline(always)] |half| f64x8::from_slice(simd, half));
            tops = [tops[0].max(a), tops[1].max(b)];
            valid &= (a.simd_ge(0.0) & b.simd_ge(0.0)).to_bitmask();
        }
        (tops[0].max(tops[1]).reduce_max(), valid.count_ones() >= 8)
    });
    for &value in if are_valid { rest } else { fitness } {
        ensure!(
            value >= 0.0,
            "roulette selection needs fitness of zero or more, but it holds {value}; \
             tournament and rank selection take any sign"
        );
        best = best.max(value);
    }
    let threshold = random::stream(seed, &[]).random::<f64>() * best;
    // Survival is a coin toss for the branch predictor, so it is first noted as bits.
    let survives = |value: f64| (value > threshold) | (value == best);
    let mut masks = Vec::with_capacity(fitness.len() / 64 + 1);
    with_simd!(simd => for values in whole {
        let mut mask = 0;
        for (octet, shift) in values.as_chunks::<8>().0.iter().zip((0..).step_by(8)) {
            let values = f64x8::from_slice(simd, octet);
            mask |= (values.simd_gt(threshold) | values.simd_eq(best)).to_bitmask() << shift;
        }
        masks.push(mask);
    });
    masks.push(
        rest.iter()
            .rfold(0, |mask, &value| mask << 1 | u64::from(survives(value))),
    );
    let survivors = with_simd!(_ => {
        let count = masks.iter().map(|mask| mask.count_ones() as usize).sum();
        let mut survivors = Vec::with_capacity(count);
        for (mut mask, first) in masks.into_iter().zip((0..).step_by(64)) {
            survivors.extend((0..mask.count_ones()).map(|_| {
                let index = first + mask.trailing_zeros() as usize;
                mask &= mask - 1;
                index
            }));
        }
        survivors
    });
    Ok(survivors)
}

/// Fills `chosen` with the winners of tournaments among `size` entrants drawn with replacement.
pub fn tournament(
    fitness: &[f64],
    size: usize,
    chosen: &mut [usize],
    seed: u64,
    cancel: &Cancel,
) -> Result<()> {
    check_comparable(fitness)?;
    for_each_group(chosen, 1, seed, cancel, |slot, rng| {
        let mut winner = rng.random_range(0..fitness.len());
        for _ in 1..size {
            let rival = rng.random_range(0..fitness.len());
            winner =
                std::hint::select_unpredictable(fitness[rival] > fitness[winner], rival, winner);
        }
        slot[0] = winner;
    })
}

/// Fills `chosen` by linear ranking: the chance of the i-th worst is proportional to i, and equal
/// values share theirs evenly.
///
/// No sort is needed. Each of the n (n + 1) / 2 unordered pairs, an individual with itself included,
/// is drawn equally often, and the i-th worst is the better member of exactly i of them.
pub fn rank(fitness: &[f64], chosen: &mut [usize], seed: u64, cancel: &Cancel) -> Result<()> {
    check_comparable(fitness)?;
    for_each_group(chosen, 1, seed, cancel, |slot, rng| {
        let first = rng.random_range(0..fitness.len());
        let drawn = rng.random_range(0..=fitness.len());
        let second = if drawn == fitness.len() { first } else { drawn };
        slot[0] = std::hint::select_unpredictable(fitness[second] > fitness[first], second, first);
    })
}

fn check_comparable(fitness: &[f64]) -> Result<()> {
    ensure!(!fitness.is_empty(), "fitness is empty");
    let missing = fitness.iter().position(|value| value.is_nan());
    ensure!(
        missing.is_none(),
        "fitness contains NaN at index {}; give a failed individual -inf",
        missing.unwrap_or_default()
    );
    Ok(())
}

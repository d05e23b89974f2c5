//! Detection of reversals: the peaks and valleys at which a channel changes direction.

use fearless_simd::{f64x8, prelude::*};

use super::bit_set::BitSet;
use super::blocks::{BLOCK, first_padded};
use crate::error::Result;
use crate::parallel::Cancel;
use crate::{ensure, parallel, with_simd};

/// The peaks and valleys, and the first and last samples. A flat peak or valley is marked at its
/// last sample. A constant channel has no reversals.
pub fn find_reversals(channel: &[f64], cancel: &Cancel) -> Result<BitSet> {
    let blocks = parallel::try_map(block_starts(channel)?, cancel, |start| {
        Ok(with_simd!(simd => BlockReversals::find(simd, channel, start)).words)
    })?;
    let mut words = blocks.into_flattened();
    words.resize(channel.len().div_ceil(64), 0);
    Ok(BitSet::from_words(words))
}

/// The first index of each task of `BLOCK` samples. A constant channel needs no tasks.
pub fn block_starts(channel: &[f64]) -> Result<impl Iterator<Item = usize>> {
    let n = channel.len();
    ensure!(
        n <= i32::MAX as usize,
        "A channel of {n} samples is too long. The limit is 2^31 - 1 samples."
    );
    let varies = channel.iter().any(|&sample| sample != channel[0]);
    Ok((0..if varies { n } else { 0 }).step_by(BLOCK))
}

/// The reversals of one block.
pub struct BlockReversals {
    pub words: [u64; BLOCK / 64], // One bit per sample, which is set at a reversal.
    pub has_nan: bool,
}

impl BlockReversals {
    /// Marks the peaks and valleys among the `BLOCK` samples from `start`, with one bit per sample.
    #[inline(always)]
    pub fn find<S: Simd>(simd: S, channel: &[f64], start: usize) -> Self {
        let last = channel.len() - 1 - start;
        let (mut words, mut has_nan) = ([0; BLOCK / 64], false);
        let mut direction = None;
        for (word, first) in words.iter_mut().zip((0..=last).step_by(64)) {
            let buffer = &mut None;
            let run = first_padded::<65>(&channel[start + first..], buffer);
            let [up, down] = step_directions(simd, run);
            let flat = !(up | down);
            has_nan |= flat != 0 && run.iter().fold(false, |any, sample| any | sample.is_nan());
            // Look back for the last direction only once the block varies. A long plateau is then
            // searched once, and not once per block.
            if flat != u64::MAX {
                let [rising, falling] =
                    direction.get_or_insert_with(|| last_direction(&channel[..=start]));
                *word = (next_nonflat(up, flat, rising) & down)
                    | (next_nonflat(down, flat, falling) & up);
            }
        }
        words[0] |= u64::from(start == 0); // The channel's first and last samples count too.
        if let Some(word) = words.get_mut(last / 64) {
            *word |= 1 << (last % 64);
        }
        Self { words, has_nan }
    }
}

/// Two bit masks: bit `i` is set in the first if `run[i + 1] > run[i]`, and in the second if less.
#[inline(always)]
fn step_directions<S: Simd>(simd: S, run: &[f64; 65]) -> [u64; 2] {
    let (mut up, mut down) = (0, 0);
    for lane in (0..64).step_by(8) {
        let here = f64x8::from_slice(simd, &run[lane..lane + 8]);
        let next = f64x8::from_slice(simd, &run[lane + 1..lane + 9]);
        up |= next.simd_gt(here).to_bitmask() << lane;
        down |= next.simd_lt(here).to_bitmask() << lane;
    }
    [up, down]
}

/// `[rises, falls]` for the last step between unequal samples. Both are false if there is none.
fn last_direction(samples: &[f64]) -> [bool; 2] {
    let step = samples.windows(2).rfind(|step| step[0] != step[1]);
    step.map_or([false; 2], |step| [step[0] < step[1], step[0] > step[1]])
}

/// In masks of one bit per sample step, marks the first non-`flat` step after each of `steps`. A
/// bit added at the start of a flat run carries past its end. `pending` is the carry between words.
fn next_nonflat(steps: u64, flat: u64, pending: &mut bool) -> u64 {
    let (sum, carried) = (steps << 1 | u64::from(*pending)).overflowing_add(flat);
    *pending = carried || steps >> 63 == 1;
    sum & !flat
}

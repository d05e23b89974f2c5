//! The samples at which a channel turns.

use fearless_simd::{f64x8, prelude::*};

use super::bit_set::BitSet;
use super::blocks::{BLOCK, first_padded};
use crate::error::Result;
use crate::parallel::Cancel;
use crate::{ensure, parallel, with_simd};

/// The peaks and valleys, and the first and last samples. A level peak is marked at its last
/// sample. A channel that never moves has none.
pub fn reversals(channel: &[f64], cancel: &Cancel) -> Result<BitSet> {
    let blocks = parallel::try_map(moving_blocks(channel)?, cancel, |start| {
        Ok(with_simd!(simd => Turns::of_block(simd, channel, start)).words)
    })?;
    let mut words = blocks.into_flattened();
    words.resize(channel.len().div_ceil(64), 0);
    Ok(BitSet::from_words(words))
}

/// The first sample of each block, or of none if the channel never moves.
pub fn moving_blocks(channel: &[f64]) -> Result<impl Iterator<Item = usize>> {
    let n = channel.len();
    ensure!(n <= i32::MAX as usize, "{n} samples are too many to count");
    let moves = channel.iter().any(|&sample| sample != channel[0]);
    Ok((0..if moves { n } else { 0 }).step_by(BLOCK))
}

/// The reversals of one block.
pub struct Turns {
    /// A bit for each sample.
    pub words: [u64; BLOCK / 64],
    pub has_nan: bool,
}

impl Turns {
    #[inline(always)]
    pub fn of_block<S: Simd>(simd: S, channel: &[f64], start: usize) -> Self {
        let last = channel.len() - 1 - start;
        let (mut words, mut has_nan) = ([0; BLOCK / 64], false);
        let mut heading = None;
        for (word, first) in words.iter_mut().zip((0..=last).step_by(64)) {
            let spare = &mut None;
            let run = first_padded::<65>(&channel[start + first..], spare);
            let [up, down] = directions(simd, run);
            let level = !(up | down);
            has_nan |= level != 0 && run.iter().fold(false, |any, sample| any | sample.is_nan());
            // Only a block that moves looks back, so that a long hold is crossed once.
            if level != u64::MAX {
                let [rising, falling] =
                    heading.get_or_insert_with(|| last_move(&channel[..=start]));
                *word =
                    (following(up, level, rising) & down) | (following(down, level, falling) & up);
            }
        }
        words[0] |= u64::from(start == 0);
        if let Some(word) = words.get_mut(last / 64) {
            *word |= 1 << (last % 64);
        }
        Self { words, has_nan }
    }
}

/// One word whose bits mark the rises to the next sample, and one for the falls.
#[inline(always)]
fn directions<S: Simd>(simd: S, run: &[f64; 65]) -> [u64; 2] {
    let (mut up, mut down) = (0, 0);
    for lane in (0..64).step_by(8) {
        let here = f64x8::from_slice(simd, &run[lane..lane + 8]);
        let next = f64x8::from_slice(simd, &run[lane + 1..lane + 9]);
        up |= next.simd_gt(here).to_bitmask() << lane;
        down |= next.simd_lt(here).to_bitmask() << lane;
    }
    [up, down]
}

/// Whether the last step that is not level rises, and whether it falls.
fn last_move(samples: &[f64]) -> [bool; 2] {
    let step = samples.windows(2).rfind(|step| step[0] != step[1]);
    step.map_or([false; 2], |step| [step[0] < step[1], step[0] > step[1]])
}

/// Marks the first step that is not `level` after each of `moves`. A bit added at the start of a
/// level run carries to just past its end; `pending` takes that carry from word to word.
fn following(moves: u64, level: u64, pending: &mut bool) -> u64 {
    let (sum, carried) = (moves << 1 | u64::from(*pending)).overflowing_add(level);
    *pending = carried || moves >> 63 == 1;
    sum & !level
}

//! Rainflow counting, with the results of ASTM E1049-85 section 5.4.4.
//!
//! This is the four-point method: a range closes a cycle if it is smaller than the range before it
//! and no larger than the range after it. Removing a cycle only enlarges its neighbours, so the
//! order of removal does not matter. Blocks are therefore counted in parallel, eight ranges at a
//! time, and the reversals that they leave open are counted last.

use std::ops::Range;

use fearless_simd::{f64x8, mask32x8, mask64x4, prelude::*, u32x8};

use super::bit_set::BitSet;
use super::blocks::{BLOCK, first_padded, split_by_lengths};
use super::reversals::{BlockReversals, block_starts};
use crate::error::Result;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// How to count the residue: the reversals that close no cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Residue {
    /// Each range between two of them is a half cycle.
    Half,
    /// They are closed into full cycles, as when the record is repeated.
    Repeat,
}

/// Cycles that all have the same `count` (1 or 0.5), as the sample indices of their two reversals.
#[derive(Clone, Copy)]
pub(super) struct CycleGroup<'a> {
    pub starts: &'a [u32],
    pub ends: &'a [u32],
    pub count: f64,
}

impl CycleGroup<'_> {
    pub fn slice(mut self, cycles: Range<usize>) -> Self {
        (self.starts, self.ends) = (&self.starts[cycles.clone()], &self.ends[cycles]);
        self
    }

    /// The sample indices `[start, end]` of each cycle.
    #[inline(always)]
    pub fn reversal_pairs(self) -> impl Iterator<Item = [usize; 2]> + Clone {
        (self.starts.iter().zip(self.ends)).map(|(&start, &end)| [start as usize, end as usize])
    }
}

/// Full cycles, as the sample indices of their two reversals.
#[derive(Debug, Default)]
pub(super) struct FullCycles {
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
}

impl FullCycles {
    fn push(&mut self, start: u32, end: u32) {
        self.starts.push(start);
        self.ends.push(end);
    }

    /// Views these full cycles as a group in which each counts as 1 (a half cycle counts as 0.5).
    pub fn as_group(&self) -> CycleGroup<'_> {
        CycleGroup {
            starts: &self.starts,
            ends: &self.ends,
            count: 1.0,
        }
    }
}

/// The cycles that do not close within one block.
pub(super) struct SpanningCycles {
    /// Full cycles, in order of their starts.
    pub full: FullCycles,
    /// The sample indices of the residue. Each consecutive pair is a half cycle.
    pub residue: Vec<u32>,
    /// The channel's minimum and maximum, or two NaN if any sample is NaN.
    pub extremes: [f64; 2],
}

impl SpanningCycles {
    /// The full cycles, and the half cycles between consecutive unclosed reversals (the residue).
    pub fn groups(&self) -> [CycleGroup<'_>; 2] {
        let ends = self.residue.get(1..).unwrap_or_default();
        let half = CycleGroup {
            starts: &self.residue[..ends.len()],
            ends,
            count: 0.5,
        };
        [self.full.as_group(), half]
    }
}

/// Counts a channel's cycles. `process_block` gets each block's sample range and closed cycles
/// while they are in cache. Returns its results, and the cycles that do not close within a block.
pub(super) fn count_in_blocks<R: Send>(
    channel: &[f64],
    residue: Residue,
    cancel: &Cancel,
    process_block: impl Fn(Range<usize>, FullCycles) -> R + Sync + Send,
) -> Result<(Vec<R>, SpanningCycles)> {
    let blocks = parallel::try_map(block_starts(channel)?, cancel, |start| {
        let (closed, open, has_nan) = with_simd!(simd => {
            let reversals = BlockReversals::find(simd, channel, start);
            let (closed, open) = count_block(simd, channel, start, &reversals.words);
            (closed, open, reversals.has_nan)
        });
        let samples = start..channel.len().min(start + BLOCK);
        Ok((process_block(samples, closed), open, has_nan))
    })?;
    let has_nan = blocks.iter().any(|&(_, _, has_nan)| has_nan);
    let (mut full, mut stack, mut results) = (FullCycles::default(), Vec::new(), Vec::new());
    for (result, open, _) in blocks {
        cancel.check()?;
        // No cycle closes within `open`. Once the stack ends with three of its reversals, the rest
        // of them can be appended without checks.
        for (index, &next) in open.iter().enumerate() {
            if index >= 3 && stack.ends_with(&open[index - 3..index]) {
                stack.extend(&open[index..]);
                break;
            }
            count_with_stack(channel, &[next], &mut stack, &mut full);
        }
        results.push(result);
    }
    // A cycle closes only inside a wider range, so the extremes are still on the stack.
    let open = stack.iter().map(|&sample| channel[sample as usize]);
    let extremes = match channel.first() {
        Some(&first) if !has_nan => [f64::min, f64::max].map(|f| open.clone().fold(first, f)),
        _ => [f64::NAN; 2],
    };
    if residue == Residue::Repeat {
        close_residue(channel, std::mem::take(&mut stack), &mut full);
    }
    let mut sorted: Vec<(u32, u32)> = full.starts.into_iter().zip(full.ends).collect();
    sorted.sort_unstable();
    let (starts, ends) = sorted.into_iter().unzip();
    let spanning = SpanningCycles {
        full: FullCycles { starts, ends },
        residue: stack,
        extremes,
    };
    Ok((results, spanning))
}

/// Extra elements after the last reversal, so that whole SIMD vectors can be read and written.
const PADDING: usize = 16;

/// The sample indices and values of the reversals: bit i of `reversals` marks sample `start + i`.
/// Both vectors end with `PADDING` unused elements, which give room to write eight at a time.
#[inline(always)]
fn gather_reversals(channel: &[f64], start: usize, reversals: &[u64]) -> (Vec<u32>, Vec<f64>) {
    let size = reversals.iter().map(|word| word.count_ones()).sum::<u32>() as usize + PADDING;
    let (mut samples, mut values, mut len) = (vec![0; size], vec![0.0; size], 0);
    for (&(mut word), first) in reversals.iter().zip((start..channel.len()).step_by(64)) {
        let buffer = &mut None;
        let run = first_padded::<65>(&channel[first..], buffer);
        let mut slot = len;
        len += word.count_ones() as usize;
        // Writing eight at a time avoids branch mispredictions. Any surplus is overwritten later.
        while word != 0 {
            let slots = samples[slot..slot + 8].iter_mut();
            for (sample, value) in slots.zip(&mut values[slot..slot + 8]) {
                let bit = word.trailing_zeros();
                (*sample, *value) = (first as u32 + bit, run[bit as usize]);
                word &= word.wrapping_sub(1);
            }
            slot += 8;
        }
    }
    (samples, values)
}

/// Rainflow-counts the `reversals` (a bit per sample from `start`): (closed cycles, open samples).
#[inline(always)]
fn count_block<S: Simd>(
    simd: S,
    channel: &[f64],
    start: usize,
    reversals: &[u64],
) -> (FullCycles, Vec<u32>) {
    let (mut samples, mut values) = gather_reversals(channel, start, reversals);
    let mut len = samples.len() - PADDING;
    let (mut starts, mut ends) = (vec![0; len / 2 + PADDING], vec![0; len / 2 + PADDING]);
    let mut n_closed = 0;
    let mut n_removed = len;
    // A decaying oscillation closes only one cycle per pass. So once a pass closes at most one
    // cycle per 32 reversals, the stack algorithm counts the rest in linear time.
    while n_removed > len / 32 {
        let (starts, ends) = (&mut starts[n_closed..], &mut ends[n_closed..]);
        n_removed = remove_closed_cycles(simd, len, &mut values, &mut samples, starts, ends);
        n_closed += n_removed;
        len -= 2 * n_removed;
    }
    starts.truncate(n_closed);
    ends.truncate(n_closed);
    let (mut closed, mut open) = (FullCycles { starts, ends }, Vec::new());
    if n_removed == 0 {
        open.extend(&samples[..len]);
    } else {
        count_with_stack(channel, &samples[..len], &mut open, &mut closed);
    }
    (closed, open)
}

/// One pass of the four-point rule over the first `len` reversals (`values` and their `samples`).
/// Moves the closed cycles to `starts` and `ends`, compacts the rest, and returns the cycle count.
#[inline(always)]
fn remove_closed_cycles<S: Simd>(
    simd: S,
    len: usize,
    values: &mut [f64],
    samples: &mut [u32],
    starts: &mut [u32],
    ends: &mut [u32],
) -> usize {
    // Every comparison with NaN is false, so no cycle closes past the last reversal.
    values[len..len + PADDING].fill(f64::NAN);
    // Test all ranges before moving any, so that no store has to wait for the arithmetic.
    let mut closing_masks = [0u8; BLOCK / 8];
    for (mask, i) in closing_masks.iter_mut().zip((1..len).step_by(8)) {
        let run = &values[i - 1..i + 10];
        let before = f64x8::from_slice(simd, &run[..8]);
        let first = f64x8::from_slice(simd, &run[1..9]);
        let second = f64x8::from_slice(simd, &run[2..10]);
        let after = f64x8::from_slice(simd, &run[3..]);
        let range = (second - first).abs();
        let closes = (first - before).abs().simd_gt(range) & (after - second).abs().simd_ge(range);
        *mask = closes.to_bitmask() as u8;
    }
    let (mut n_kept, mut n_removed, mut carry) = (1, 0, 0); // The first reversal always stays.
    for (&closes, i) in closing_masks.iter().zip((1..len).step_by(8)) {
        let (closes, indices) = (u64::from(closes), &samples[i..i + 9]);
        let first = f64x8::from_slice(simd, &values[i..i + 8]);
        let here = u32x8::from_slice(simd, &indices[..8]);
        let next = u32x8::from_slice(simd, &indices[1..9]);
        let closing = mask32x8::from_bitmask(simd, closes);
        (here.compress(closing)).store_slice(&mut starts[n_removed..n_removed + 8]);
        (next.compress(closing)).store_slice(&mut ends[n_removed..n_removed + 8]);
        n_removed += closes.count_ones() as usize;

        // A cycle removes two reversals. Its second may be the first of the next eight: `carry`.
        let stays = !(closes | closes << 1 | carry) & 0xff;
        carry = closes >> 7;
        // Compress in two halves, because AVX2 has no fast way to compress eight doubles.
        let ((low, high), middle) = (first.split(), (stays & 15).count_ones() as usize);
        let kept_values = &mut values[n_kept..n_kept + 8];
        (low.compress(mask64x4::from_bitmask(simd, stays))).store_slice(&mut kept_values[..4]);
        (high.compress(mask64x4::from_bitmask(simd, stays >> 4)))
            .store_slice(&mut kept_values[middle..middle + 4]);
        (here.compress(mask32x8::from_bitmask(simd, stays)))
            .store_slice(&mut samples[n_kept..n_kept + 8]);
        n_kept += stays.count_ones() as usize;
    }
    n_removed
}

/// Four-point counting: pushes the reversals at `samples` onto `stack`, moving cycles to `closed`.
fn count_with_stack(
    channel: &[f64],
    samples: &[u32],
    stack: &mut Vec<u32>,
    closed: &mut FullCycles,
) {
    let range = |from: u32, to: u32| (channel[to as usize] - channel[from as usize]).abs();
    for &after in samples {
        while let [.., before, first, second] = stack[..]
            && range(second, after) >= range(first, second)
            && range(before, first) > range(first, second)
        {
            closed.push(first, second);
            stack.truncate(stack.len() - 2);
        }
        stack.push(after);
    }
}

/// Closes the `residue` (unclosed reversals) into full cycles, as if the record were repeated.
fn close_residue(channel: &[f64], mut residue: Vec<u32>, closed: &mut FullCycles) {
    let value = |sample: u32| channel[sample as usize];
    let highest = |&a: &usize, &b: &usize| value(residue[a]).total_cmp(&value(residue[b]));
    let Some(top) = (0..residue.len()).max_by(highest) else {
        return;
    };
    residue.rotate_left(top);
    residue.push(residue[0]);
    // Where the record's end meets its start, the first and last samples may not be reversals.
    let mut reversals: Vec<u32> = Vec::with_capacity(residue.len());
    residue.dedup_by_key(|sample| value(*sample));
    for next in residue {
        if let [.., before, last] = reversals[..]
            && (value(before) < value(last)) == (value(last) < value(next))
        {
            reversals.pop();
        }
        reversals.push(next);
    }
    let mut stack = Vec::new();
    count_with_stack(channel, &reversals, &mut stack, closed);
    // Every peak that is left is as high as the highest. Each forms a cycle with the next valley.
    for pair in stack.chunks_exact(2) {
        closed.push(pair[0].min(pair[1]), pair[0].max(pair[1]));
    }
}

/// A row of the NumPy array of cycles: range, mean and count (as the bits of f64), start and end.
pub type CycleRow = [u64; 5];

/// A channel of up to this many samples stays in cache between counting and writing.
const MAX_CACHED_SAMPLES: usize = 1 << 20;

/// Every cycle of a channel.
pub struct Cycles<'a> {
    channel: &'a [f64],
    blocks: Vec<FullCycles>,
    spanning: SpanningCycles,
}

impl<'a> Cycles<'a> {
    /// Counts the rainflow cycles: those within each block of samples, and those that span blocks.
    pub fn count(channel: &'a [f64], residue: Residue, cancel: &Cancel) -> Result<Self> {
        let (blocks, spanning) = count_in_blocks(channel, residue, cancel, |_, closed| closed)?;
        Ok(Self {
            channel,
            blocks,
            spanning,
        })
    }

    /// The channel's minimum and maximum, or two NaN if any sample is NaN.
    pub fn extremes(&self) -> [f64; 2] {
        self.spanning.extremes
    }

    pub fn n_cycles(&self) -> usize {
        self.block_sizes().sum()
    }

    /// The number of cycles that start in each block of `BLOCK` consecutive samples.
    fn block_sizes(&self) -> impl Iterator<Item = usize> {
        let group_sizes = |block| self.starting_in(block).map(|group| group.starts.len());
        (0..self.blocks.len()).map(move |block| group_sizes(block).iter().sum())
    }

    /// The cycles that start in a block of samples: [closed within it, other full ones, half ones].
    fn starting_in(&self, block: usize) -> [CycleGroup<'_>; 3] {
        let [full, half] = self.spanning.groups().map(|group| {
            let first = |block| (group.starts).partition_point(|&i| (i as usize) < block * BLOCK);
            group.slice(first(block)..first(block + 1))
        });
        [self.blocks[block].as_group(), full, half]
    }

    /// Writes all cycles to `rows`, sorted by start. There must be [`Self::n_cycles`] rows.
    pub fn write(&self, rows: &mut [CycleRow], cancel: &Cancel) -> Result<()> {
        let blocks = split_by_lengths(rows, self.block_sizes());
        parallel::try_map((0..).zip(blocks), cancel, |(block, rows)| {
            with_simd!(_ => self.write_block(block, rows));
            Ok(())
        })
        .map(drop)
    }

    /// Writes [range, mean, count, start, end] of each cycle that starts in `block`, by start.
    #[inline(always)]
    fn write_block(&self, block: usize, rows: &mut [CycleRow]) {
        let groups = self.starting_in(block);
        if self.channel.len() > MAX_CACHED_SAMPLES {
            // Prefetch the block. Reading it in order is faster than reading it cycle by cycle.
            let cache_lines = self.channel[block * BLOCK..].iter().take(BLOCK).step_by(8);
            std::hint::black_box(cache_lines.fold(0, |bits, sample| bits | sample.to_bits()));
        }
        // No two cycles start at the same sample, so the rank of a cycle's start is its row.
        let starts = groups.iter().flat_map(|group| group.starts);
        let order = BitSet::new(BLOCK, starts.map(|&start| start as usize % BLOCK));
        for group in groups {
            for (&start, &end) in group.starts.iter().zip(group.ends) {
                let (from, to) = (self.channel[start as usize], self.channel[end as usize]);
                rows[order.rank(start as usize % BLOCK)] = [
                    (to - from).abs().to_bits(),
                    (0.5 * (from + to)).to_bits(),
                    group.count.to_bits(), // 1 for a full cycle, 0.5 for a half cycle
                    start.into(),
                    end.into(),
                ];
            }
        }
    }
}

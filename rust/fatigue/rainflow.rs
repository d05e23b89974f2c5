//! Rainflow counting, with the results of ASTM E1049-85 section 5.4.4.
//!
//! A range is a closed cycle when it is smaller than the range before it and no larger than the one
//! after. Taking it out only enlarges its neighbours, so the order of removal does not matter:
//! blocks are counted apart, eight ranges at a time, and what they leave open is counted last.

use std::ops::Range;

use fearless_simd::{f64x8, mask32x8, mask64x4, prelude::*, u32x8};

use super::bit_set::BitSet;
use super::blocks::{BLOCK, first_padded, parts};
use super::reversals::{Turns, moving_blocks};
use crate::error::Result;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// What becomes of the reversals that close no cycle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Residue {
    /// Each range between them is half a cycle.
    Half,
    /// They close as they do when the record is played again and again.
    Repeat,
}

/// Cycles as the sample numbers of their two reversals.
#[derive(Debug, Default)]
pub(super) struct Pairs {
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
}

impl Pairs {
    fn push(&mut self, start: u32, end: u32) {
        self.starts.push(start);
        self.ends.push(end);
    }
}

/// The cycles that no single block closed.
pub(super) struct Spanning {
    /// Full cycles, in order of their starts.
    pub full: Pairs,
    /// Each two neighbours here are half a cycle.
    pub residue: Vec<u32>,
    /// The lowest and the highest sample, or NaN if any is.
    pub extremes: [f64; 2],
}

impl Spanning {
    /// The starts, ends and count of the full cycles and of the half cycles.
    pub fn groups(&self) -> [(&[u32], &[u32], f64); 2] {
        let ends = self.residue.get(1..).unwrap_or_default();
        let halves = (&self.residue[..ends.len()], ends, 0.5);
        [(&self.full.starts, &self.full.ends, 1.0), halves]
    }
}

/// Counts a channel, handing each block's samples and closed cycles to `digest` while in cache.
pub(super) fn count<R: Send>(
    channel: &[f64],
    residue: Residue,
    cancel: &Cancel,
    digest: impl Fn(Range<usize>, Pairs) -> R + Sync + Send,
) -> Result<(Vec<R>, Spanning)> {
    let blocks = parallel::try_map(moving_blocks(channel)?, cancel, |start| {
        let (closed, open, has_nan) = with_simd!(simd => {
            let turns = Turns::of_block(simd, channel, start);
            let (closed, open) = close_block(simd, channel, start, &turns.words);
            (closed, open, turns.has_nan)
        });
        let samples = start..channel.len().min(start + BLOCK);
        Ok((digest(samples, closed), open, has_nan))
    })?;
    let has_nan = blocks.iter().any(|block| block.2);
    let (mut full, mut stack, mut digests) = (Pairs::default(), Vec::new(), Vec::new());
    for (digested, open, _) in blocks {
        cancel.check()?;
        // Nothing closes within `open`, so once three of its own lie on top the rest just follow.
        for (index, &next) in open.iter().enumerate() {
            if index >= 3 && stack.ends_with(&open[index - 3..index]) {
                stack.extend(&open[index..]);
                break;
            }
            close_in_order(channel, &[next], &mut stack, &mut full);
        }
        digests.push(digested);
    }
    // A cycle closes only inside a wider range, so the extremes are still open.
    let open = stack.iter().map(|&sample| channel[sample as usize]);
    let extremes = match channel.first() {
        Some(&first) if !has_nan => [f64::min, f64::max].map(|f| open.clone().fold(first, f)),
        _ => [f64::NAN; 2],
    };
    if residue == Residue::Repeat {
        close_repeated(channel, std::mem::take(&mut stack), &mut full);
    }
    let mut sorted: Vec<(u32, u32)> = full.starts.into_iter().zip(full.ends).collect();
    sorted.sort_unstable();
    let (starts, ends) = sorted.into_iter().unzip();
    let spanning = Spanning {
        full: Pairs { starts, ends },
        residue: stack,
        extremes,
    };
    Ok((digests, spanning))
}

/// Room past the last reversal for whole vectors to be read and written.
const PADDING: usize = 16;

/// The sample numbers and the values of a block's reversals, each with `PADDING` after them.
#[inline(always)]
fn gather(channel: &[f64], start: usize, turns: &[u64]) -> (Vec<u32>, Vec<f64>) {
    let size = turns.iter().map(|word| word.count_ones()).sum::<u32>() as usize + PADDING;
    let (mut samples, mut values, mut len) = (vec![0; size], vec![0.0; size], 0);
    for (&(mut word), first) in turns.iter().zip((start..channel.len()).step_by(64)) {
        let spare = &mut None;
        let run = first_padded::<65>(&channel[first..], spare);
        let mut at = len;
        len += word.count_ones() as usize;
        // Eight at a time leaves the processor few branches to guess. The surplus is overwritten.
        while word != 0 {
            for (sample, value) in samples[at..at + 8].iter_mut().zip(&mut values[at..at + 8]) {
                let bit = word.trailing_zeros();
                (*sample, *value) = (first as u32 + bit, run[bit as usize]);
                word &= word.wrapping_sub(1);
            }
            at += 8;
        }
    }
    (samples, values)
}

/// The cycles that close in the block at `start`, and the reversals that stay open.
#[inline(always)]
fn close_block<S: Simd>(
    simd: S,
    channel: &[f64],
    start: usize,
    turns: &[u64],
) -> (Pairs, Vec<u32>) {
    let (mut samples, mut values) = gather(channel, start, turns);
    let mut len = samples.len() - PADDING;
    let (mut starts, mut ends) = (vec![0; len / 2 + PADDING], vec![0; len / 2 + PADDING]);
    let mut n_closed = 0;
    let mut found = len;
    // A ring-down gives up one cycle a sweep; the stack then takes it in linear time.
    while found > len / 32 {
        let (starts, ends) = (&mut starts[n_closed..], &mut ends[n_closed..]);
        found = sweep(simd, len, &mut values, &mut samples, starts, ends);
        n_closed += found;
        len -= 2 * found;
    }
    starts.truncate(n_closed);
    ends.truncate(n_closed);
    let (mut closed, mut open) = (Pairs { starts, ends }, Vec::new());
    if found == 0 {
        open.extend(&samples[..len]);
    } else {
        close_in_order(channel, &samples[..len], &mut open, &mut closed);
    }
    (closed, open)
}

/// Moves every range that is closed now from the first `len` reversals to `starts` and `ends`.
#[inline(always)]
fn sweep<S: Simd>(
    simd: S,
    len: usize,
    values: &mut [f64],
    samples: &mut [u32],
    starts: &mut [u32],
    ends: &mut [u32],
) -> usize {
    // No comparison with NaN holds, so nothing closes against the end.
    values[len..len + PADDING].fill(f64::NAN);
    // All are judged before any is moved, so that no store waits for the arithmetic.
    let mut verdicts = [0u8; BLOCK / 8];
    for (verdict, i) in verdicts.iter_mut().zip((1..len).step_by(8)) {
        let run = &values[i - 1..i + 10];
        let before = f64x8::from_slice(simd, &run[..8]);
        let first = f64x8::from_slice(simd, &run[1..9]);
        let second = f64x8::from_slice(simd, &run[2..10]);
        let after = f64x8::from_slice(simd, &run[3..]);
        let range = (second - first).abs();
        let closes = (first - before).abs().simd_gt(range) & (after - second).abs().simd_ge(range);
        *verdict = closes.to_bitmask() as u8;
    }
    let (mut kept, mut found, mut carried) = (1, 0, 0);
    for (&closes, i) in verdicts.iter().zip((1..len).step_by(8)) {
        let (closes, places) = (u64::from(closes), &samples[i..i + 9]);
        let first = f64x8::from_slice(simd, &values[i..i + 8]);
        let here = u32x8::from_slice(simd, &places[..8]);
        let next = u32x8::from_slice(simd, &places[1..9]);
        let closing = mask32x8::from_bitmask(simd, closes);
        (here.compress(closing)).store_slice(&mut starts[found..found + 8]);
        (next.compress(closing)).store_slice(&mut ends[found..found + 8]);
        found += closes.count_ones() as usize;

        let stays = !(closes | closes << 1 | carried) & 0xff;
        carried = closes >> 7;
        // In halves, since AVX2 has no quick way to compress eight doubles.
        let ((low, high), middle) = (first.split(), (stays & 15).count_ones() as usize);
        let kept_values = &mut values[kept..kept + 8];
        (low.compress(mask64x4::from_bitmask(simd, stays))).store_slice(&mut kept_values[..4]);
        (high.compress(mask64x4::from_bitmask(simd, stays >> 4)))
            .store_slice(&mut kept_values[middle..middle + 4]);
        (here.compress(mask32x8::from_bitmask(simd, stays)))
            .store_slice(&mut samples[kept..kept + 8]);
        kept += stays.count_ones() as usize;
    }
    found
}

/// Puts `samples` on the `stack` of open reversals one by one, moving each cycle to `closed`.
fn close_in_order(channel: &[f64], samples: &[u32], stack: &mut Vec<u32>, closed: &mut Pairs) {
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

/// Closes the residue by going once round the repeated record, from its highest peak back to it.
fn close_repeated(channel: &[f64], mut residue: Vec<u32>, closed: &mut Pairs) {
    let value = |sample: u32| channel[sample as usize];
    let highest = |&a: &usize, &b: &usize| value(residue[a]).total_cmp(&value(residue[b]));
    let Some(top) = (0..residue.len()).max_by(highest) else {
        return;
    };
    residue.rotate_left(top);
    residue.push(residue[0]);
    // Where the record's end meets its start, neither need be a reversal.
    let mut turns: Vec<u32> = Vec::with_capacity(residue.len());
    residue.dedup_by_key(|sample| value(*sample));
    for next in residue {
        if let [.., before, last] = turns[..]
            && (value(before) < value(last)) == (value(last) < value(next))
        {
            turns.pop();
        }
        turns.push(next);
    }
    let mut stack = Vec::new();
    close_in_order(channel, &turns, &mut stack, closed);
    // Only swings between the highest peak and the lowest valley are left.
    for swing in stack.chunks_exact(2) {
        closed.push(swing[0].min(swing[1]), swing[0].max(swing[1]));
    }
}

/// A cycle as NumPy's record holds it: the bits of range, mean and count, then start and end.
pub type Row = [u64; 5];

/// So many samples stay in the processor's cache from counting to writing.
const CACHED: usize = 1 << 20;

/// Every cycle of a channel.
pub struct Cycles<'a> {
    channel: &'a [f64],
    blocks: Vec<Pairs>,
    spanning: Spanning,
}

impl<'a> Cycles<'a> {
    pub fn count(channel: &'a [f64], residue: Residue, cancel: &Cancel) -> Result<Self> {
        let (blocks, spanning) = count(channel, residue, cancel, |_, closed| closed)?;
        Ok(Self {
            channel,
            blocks,
            spanning,
        })
    }

    /// The lowest and the highest sample, or NaN if any is.
    pub fn extremes(&self) -> [f64; 2] {
        self.spanning.extremes
    }

    pub fn n_rows(&self) -> usize {
        self.block_sizes().sum()
    }

    fn block_sizes(&self) -> impl Iterator<Item = usize> {
        let size = |block| self.starting_in(block).map(|group| group.0.len());
        (0..self.blocks.len()).map(move |block| size(block).iter().sum())
    }

    fn starting_in(&self, block: usize) -> [(&[u32], &[u32], f64); 3] {
        let [full, half] = self.spanning.groups().map(|(starts, ends, count)| {
            let first = |block| starts.partition_point(|&start| (start as usize) < block * BLOCK);
            let within = first(block)..first(block + 1);
            (&starts[within.clone()], &ends[within], count)
        });
        let closed = &self.blocks[block];
        [(&closed.starts, &closed.ends, 1.0), full, half]
    }

    /// Fills [`Self::n_rows`] rows, in order of their starts.
    pub fn write(&self, rows: &mut [Row], cancel: &Cancel) -> Result<()> {
        let blocks = parts(rows, self.block_sizes()).into_iter().enumerate();
        parallel::try_map(blocks, cancel, |(block, rows)| {
            with_simd!(_ => self.write_block(block, rows));
            Ok(())
        })
        .map(drop)
    }

    #[inline(always)]
    fn write_block(&self, block: usize, rows: &mut [Row]) {
        let groups = self.starting_in(block);
        if self.channel.len() > CACHED {
            // Memory delivers the samples faster in order than as the cycles ask for them.
            let lines = self.channel[block * BLOCK..].iter().take(BLOCK).step_by(8);
            std::hint::black_box(lines.fold(0, |bits, sample| bits | sample.to_bits()));
        }
        // No two cycles start at one sample, so a start's rank is its row.
        let starts = groups.iter().flat_map(|group| group.0);
        let order = BitSet::new(BLOCK, starts.map(|&start| start as usize % BLOCK));
        for (starts, ends, count) in groups {
            for (&start, &end) in starts.iter().zip(ends) {
                let (from, to) = (self.channel[start as usize], self.channel[end as usize]);
                rows[order.rank(start as usize % BLOCK)] = [
                    (to - from).abs().to_bits(),
                    (0.5 * (from + to)).to_bits(),
                    count.to_bits(),
                    start.into(),
                    end.into(),
                ];
            }
        }
    }
}

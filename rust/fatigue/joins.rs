//! Joins the kept pieces of a record.
//!
//! A join cross-fades from the samples that followed one piece to those that preceded the next. The
//! pieces are not changed, and a blend of two samples lies between them, so the range cannot grow.
//!
//! Two pieces of an acceleration seldom meet at the same velocity and displacement, and the
//! difference would make the actuator drift. Such a channel's displacement is cross-faded instead.

use super::blocks::split_by_lengths;
use crate::ensure;
use crate::error::Result;
use crate::kernels::range_chunks;
use crate::parallel::{self, Cancel};

/// `[start, stop]`: the first sample of a piece, and the sample after its last.
pub type Piece = [usize; 2];

/// The size of a signal's first differences (step) and second differences (curvature).
#[derive(Clone, Copy)]
pub struct Roughness {
    pub step: f64,
    pub curvature: f64,
}

/// A channel of the original record, with the limits on its joins.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    pub samples: &'a [f64],
    /// A join may be this rough even where its surroundings are smoother.
    pub typical_roughness: Roughness,
    /// No join may be rougher than this.
    pub max_roughness: Roughness,
    pub displacement_blend: Option<DisplacementBlend<'a>>,
}

/// What is needed to cross-fade an acceleration's displacement, and not its samples.
#[derive(Clone, Copy)]
pub struct DisplacementBlend<'a> {
    pub displacement: &'a [f64],
    /// The largest allowed difference from a plain cross-fade of the samples.
    pub max_correction: f64,
    /// The channel's minimum and maximum, which no sample of a join may exceed.
    pub extremes: [f64; 2],
}

/// A join is compared with the samples that it blends, and with this many samples of each piece.
const CONTEXT_SAMPLES: usize = 8;
/// A join may be this many times as rough as those samples. Without a tolerance, one channel out of
/// many would always need a longer join.
const ROUGHNESS_TOLERANCE: f64 = 1.25;
const PIECES_PER_TASK: usize = 64;

fn check_pieces(record: &[Channel], pieces: &[Piece]) -> Result<()> {
    let length = |channel: &Channel| match channel.displacement_blend {
        Some(blend) => blend.displacement.len().min(channel.samples.len()),
        None => channel.samples.len(),
    };
    let n_samples = record.iter().map(length).min().unwrap_or(0);
    ensure!(
        pieces.as_flattened().is_sorted()
            && (pieces.iter()).all(|&[start, stop]| stop - start >= 2 && stop <= n_samples),
        "The kept pieces must be in order, disjoint, 2 or more samples long and within the record."
    );
    Ok(())
}

/// The length of the cross-fade after each piece. It grows from `min_lengths` until it is smooth on
/// every channel. At worst it equals the interval between the pieces, so that nothing is removed.
pub fn join_lengths(
    record: &[Channel],
    pieces: &[Piece],
    min_lengths: &[usize],
    cancel: &Cancel,
) -> Result<Vec<usize>> {
    check_pieces(record, pieces)?;
    ensure!(
        min_lengths.len() == pieces.len(),
        "min_lengths must have one minimum cross-fade length for each kept piece of the record."
    );
    let length_after = |index: usize| {
        let Some(&[to, _]) = pieces.get(index + 1) else {
            return 0;
        };
        let from = pieces[index][1];
        let mut length = min_lengths[index];
        let is_smooth = |join: Join| record.iter().all(|channel| join.is_smooth(channel));
        while length < to - from && !is_smooth(Join { from, to, length }) {
            length += 1 + length / 5; // Grow by about 20%.
        }
        length.min(to - from)
    };
    let tasks = range_chunks(0..pieces.len(), PIECES_PER_TASK);
    let lengths = parallel::try_map(tasks, cancel, |indices| {
        Ok(indices.map(length_after).collect::<Vec<_>>())
    })?;
    Ok(lengths.concat())
}

/// Copies the kept `pieces` of `record` to `joined`, of shape (n_channels, n_samples). The gap
/// after piece i is replaced by a cross-fade of `lengths[i]` samples.
pub fn join(
    record: &[Channel],
    pieces: &[Piece],
    lengths: &[usize],
    joined: &mut [f64],
    cancel: &Cancel,
) -> Result<()> {
    check_pieces(record, pieces)?;
    let interval_after =
        |index: usize| (pieces.get(index + 1)).map_or(0, |next| next[0] - pieces[index][1]);
    ensure!(
        lengths.len() == pieces.len() && (0..pieces.len()).all(|i| lengths[i] <= interval_after(i)),
        "lengths must have one cross-fade length per piece, no longer than the gap to the next."
    );
    let length_with_join = |index: usize| pieces[index][1] - pieces[index][0] + lengths[index];
    let chunks = || range_chunks(0..pieces.len(), PIECES_PER_TASK);
    let tasks = || (record.iter()).flat_map(|channel| chunks().map(move |chunk| (channel, chunk)));
    let task_lengths = tasks().map(|(_, indices)| indices.map(length_with_join).sum());
    let tasks = tasks().zip(split_by_lengths(joined, task_lengths));
    parallel::try_map(tasks, cancel, |((channel, indices), output)| {
        let outputs = split_by_lengths(output, indices.clone().map(length_with_join));
        for (index, output) in indices.zip(outputs) {
            let ([start, from], length) = (pieces[index], lengths[index]);
            let (piece, blend) = output.split_at_mut(from - start);
            piece.copy_from_slice(&channel.samples[start..from]);
            let to = from + interval_after(index);
            let samples = Join { from, to, length }.samples(channel);
            (blend.iter_mut().zip(samples)).for_each(|(slot, sample)| *slot = sample);
        }
        Ok(())
    })
    .map(drop)
}

/// A cross-fade of `length` samples that replaces the original samples `from..to`.
#[derive(Clone, Copy)]
struct Join {
    from: usize,
    to: usize,
    length: usize,
}

impl Join {
    /// The incoming signal's weight in this cross-fade's `i`-th sample (from 1): a smoothstep.
    fn weight(self, i: usize) -> f64 {
        // An eighth at each end is not blended, or no length would be smooth beside a sharp step.
        let unblended = self.length / 8;
        let time = i.saturating_sub(unblended) as f64 / (self.length + 1 - 2 * unblended) as f64;
        let smoothstep = time * time * (3.0 - 2.0 * time);
        if time < 1.0 { smoothstep } else { 1.0 }
    }

    /// What to add to sample `i` of a cross-faded acceleration so that its displacement is
    /// cross-faded too, without drift: Δ²(blend of displacements) - blend of Δ²(displacements).
    /// `mismatch` is the incoming displacement minus the outgoing one.
    fn correction(self, i: usize, blend: DisplacementBlend) -> f64 {
        let displacement = blend.displacement;
        let mismatch = |i: usize| {
            displacement[self.to - self.length + i - 1] - displacement[self.from + i - 1]
        };
        let [before, here, after] = [i, i + 1, i + 2].map(|i| self.weight(i));
        (after - here) * mismatch(i + 2) - (here - before) * mismatch(i)
    }

    /// The cross-fade that replaces `from..to`. An acceleration may get a correction against drift.
    fn samples(self, channel: &Channel) -> impl Iterator<Item = f64> {
        let outgoing = &channel.samples[self.from..self.from + self.length];
        let incoming = &channel.samples[self.to - self.length..self.to];
        (outgoing.iter().zip(incoming).enumerate()).map(move |(i, (&old, &new))| {
            let weight = self.weight(i + 1); // `weight` counts the samples from 1.
            let blended = old + weight * (new - old);
            let sample = if weight < 1.0 { blended } else { new };
            (channel.displacement_blend).map_or(sample, |blend| sample + self.correction(i, blend))
        })
    }

    /// Whether this cross-fade's first and second differences are about as small as those nearby,
    /// and within the channel's limits. An acceleration's correction against drift is limited too.
    fn is_smooth(self, channel: &Channel) -> bool {
        let Self { from, to, length } = self;
        if let Some(blend) = channel.displacement_blend {
            let [low, high] = blend.extremes;
            // The corrections must end inside the join. That needs an unblended sample at each end.
            let is_within_limits = length >= 8
                && (0..length).all(|i| self.correction(i, blend).abs() <= blend.max_correction)
                && self.samples(channel).all(|x| (low..=high).contains(&x));
            if !is_within_limits {
                return false;
            }
        }
        let original = channel.samples;
        let before = original[from - 2..from].iter().copied();
        let after = original[to..to + 2].iter().copied();
        let join = max_roughness(before.chain(self.samples(channel)).chain(after));
        let mut allowed = channel.typical_roughness;
        for context in [
            from.saturating_sub(CONTEXT_SAMPLES)..from + length,
            to - length..original.len().min(to + CONTEXT_SAMPLES),
        ] {
            let nearby = max_roughness(original[context].iter().copied());
            allowed.step = allowed.step.max(ROUGHNESS_TOLERANCE * nearby.step);
            allowed.curvature = (allowed.curvature).max(ROUGHNESS_TOLERANCE * nearby.curvature);
        }
        join.step <= allowed.step.min(channel.max_roughness.step)
            && join.curvature <= allowed.curvature.min(channel.max_roughness.curvature)
    }
}

/// The largest absolute first and second differences of at least two samples.
#[inline(always)]
fn max_roughness(mut samples: impl Iterator<Item = f64>) -> Roughness {
    let (first, mut last) = (samples.next().unwrap_or(0.0), samples.next().unwrap_or(0.0));
    let mut step = last - first;
    let larger = |a: f64, b: f64| if a > b { a } else { b };
    let [step, curvature] = samples.fold([step.abs(), 0.0], |[max_step, max_curvature], sample| {
        let curvature = sample - last - step;
        (step, last) = (sample - last, sample);
        [
            larger(max_step, step.abs()),
            larger(max_curvature, curvature.abs()),
        ]
    });
    Roughness { step, curvature }
}

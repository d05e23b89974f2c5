//! Joins the kept pieces of a record.
//!
//! A join fades from what followed one piece into what led up to the next. The pieces themselves
//! are untouched, and a blend of two samples lies between them, so the record's range cannot grow.
//!
//! Two stretches of an acceleration seldom meet at the same velocity and place, and the difference
//! would go on as a drift. Where a channel's displacement is given, that is what fades.

use super::blocks::parts;
use crate::ensure;
use crate::error::Result;
use crate::parallel::{self, Cancel};

/// The first sample of a piece, and the one after its last.
pub type Piece = [usize; 2];
/// The size of a step between neighbouring samples, and of a bend between neighbouring steps.
pub type Roughness = [f64; 2];

/// What a channel allows of its joins.
#[derive(Clone, Copy)]
pub struct Channel<'a> {
    pub samples: &'a [f64],
    /// A roughness that always passes, and one that is never exceeded.
    pub roughness: [Roughness; 2],
    pub motion: Option<Motion<'a>>,
}

#[derive(Clone, Copy)]
pub struct Motion<'a> {
    pub displacement: &'a [f64],
    /// The most that a join may add to the plain blend.
    pub largest_push: f64,
    /// The least and the greatest sample.
    pub range: [f64; 2],
}

/// A join is compared with the samples that it blends and this many more of each piece.
const SURROUNDINGS: usize = 8;
/// Without some leeway over them, one channel of many would always need a longer join.
const LEEWAY: f64 = 1.25;
const PIECES_PER_TASK: usize = 64;

fn check_pieces(record: &[Channel], pieces: &[Piece]) -> Result<()> {
    let lengths = record.iter().map(|each| {
        each.motion
            .map_or(usize::MAX, |motion| motion.displacement.len())
            .min(each.samples.len())
    });
    let n_samples = lengths.min().unwrap_or(0);
    ensure!(
        pieces.as_flattened().is_sorted()
            && (pieces.iter()).all(|&[start, stop]| stop - start >= 2 && stop <= n_samples),
        "pieces must be in order, within the record and at least two samples long"
    );
    Ok(())
}

/// The length of the join after each piece, from its `least` up: a short one that is about as smooth
/// as its surroundings on every channel. At worst it is the gap, left as it was.
pub fn join_lengths(
    record: &[Channel],
    pieces: &[Piece],
    least: &[usize],
    cancel: &Cancel,
) -> Result<Vec<usize>> {
    check_pieces(record, pieces)?;
    ensure!(
        least.len() == pieces.len(),
        "give a least length for each piece"
    );
    let length_after = |index: usize| {
        let Some(&[to, _]) = pieces.get(index + 1) else {
            return 0;
        };
        let from = pieces[index][1];
        let mut length = least[index];
        let smooth = |length| {
            record
                .iter()
                .all(|channel| Join { from, to, length }.is_smooth(channel))
        };
        while length < to - from && !smooth(length) {
            length += 1 + length / 5;
        }
        length.min(to - from)
    };
    let tasks = (0..pieces.len()).step_by(PIECES_PER_TASK);
    let lengths = parallel::try_map(tasks, cancel, |first| {
        let indices = first..pieces.len().min(first + PIECES_PER_TASK);
        Ok(indices.map(length_after).collect::<Vec<_>>())
    })?;
    Ok(lengths.concat())
}

/// Writes each piece and the join after it to `joined`, channel after channel.
pub fn join(
    record: &[Channel],
    pieces: &[Piece],
    lengths: &[usize],
    joined: &mut [f64],
    cancel: &Cancel,
) -> Result<()> {
    check_pieces(record, pieces)?;
    let gap = |index: usize| (pieces.get(index + 1)).map_or(0, |next| next[0] - pieces[index][1]);
    ensure!(
        lengths.len() == pieces.len() && (0..pieces.len()).all(|i| lengths[i] <= gap(i)),
        "each join must fit in its gap"
    );
    let size = |index: usize| pieces[index][1] - pieces[index][0] + lengths[index];
    let tasks = record.iter().flat_map(|channel| {
        let firsts = (0..pieces.len()).step_by(PIECES_PER_TASK);
        firsts.map(move |first| (channel, first..pieces.len().min(first + PIECES_PER_TASK)))
    });
    let sizes = tasks.clone().map(|(_, indices)| indices.map(size).sum());
    let outputs = parts(joined, sizes);
    parallel::try_map(
        tasks.zip(outputs),
        cancel,
        |((channel, indices), output)| {
            for (index, output) in indices.clone().zip(parts(output, indices.map(size))) {
                let ([start, from], length) = (pieces[index], lengths[index]);
                let (piece, blend) = output.split_at_mut(from - start);
                piece.copy_from_slice(&channel.samples[start..from]);
                let to = from + gap(index);
                let samples = Join { from, to, length }.samples(channel);
                (blend.iter_mut().zip(samples)).for_each(|(place, sample)| *place = sample);
            }
            Ok(())
        },
    )
    .map(drop)
}

/// `length` samples in place of the gap `from..to`.
#[derive(Clone, Copy)]
struct Join {
    from: usize,
    to: usize,
    length: usize,
}

impl Join {
    /// The share of the arriving stretch in the sample before the `i`th.
    fn weight(self, i: usize) -> f64 {
        // An eighth at each end stays as it was, or a sharp step there would fail every length.
        let unblended = self.length / 8;
        let time = i.saturating_sub(unblended) as f64 / (self.length + 1 - 2 * unblended) as f64;
        if time < 1.0 {
            time * time * (3.0 - 2.0 * time)
        } else {
            1.0
        }
    }

    /// What the second differences of the blended displacement have beyond the blend of theirs.
    fn push(self, i: usize, Motion { displacement, .. }: Motion) -> f64 {
        let apart = |i: usize| {
            displacement[self.to - self.length + i - 1] - displacement[self.from + i - 1]
        };
        let [before, here, after] = [i, i + 1, i + 2].map(|i| self.weight(i));
        (after - here) * apart(i + 2) - (here - before) * apart(i)
    }

    fn samples(self, channel: &Channel) -> impl Iterator<Item = f64> {
        let leaving = &channel.samples[self.from..self.from + self.length];
        let arriving = &channel.samples[self.to - self.length..self.to];
        (leaving.iter().zip(arriving).enumerate()).map(move |(i, (&old, &new))| {
            let weight = self.weight(i + 1);
            let blend = if weight < 1.0 {
                old + weight * (new - old)
            } else {
                new
            };
            channel
                .motion
                .map_or(blend, |motion| blend + self.push(i, motion))
        })
    }

    fn is_smooth(self, whole: &Channel) -> bool {
        let (Self { from, to, length }, channel, [typical, most]) =
            (self, whole.samples, whole.roughness);
        if let Some(motion) = whole.motion {
            // Pushes must end within the join, which takes an unblended sample at each end.
            let is_gentle = length >= 8
                && (0..length).all(|i| self.push(i, motion).abs() <= motion.largest_push);
            let [low, high] = motion.range;
            if !(is_gentle
                && self
                    .samples(whole)
                    .all(|sample| (low..=high).contains(&sample)))
            {
                return false;
            }
        }
        let before = channel[from - 2..from].iter().copied();
        let after = channel[to..to + 2].iter().copied();
        let [step, bend] = roughness(before.chain(self.samples(whole)).chain(after));
        let mut allowed = typical;
        for around in [
            from.saturating_sub(SURROUNDINGS)..from + length,
            to - length..channel.len().min(to + SURROUNDINGS),
        ] {
            let [step, bend] = roughness(channel[around].iter().copied());
            allowed = [allowed[0].max(LEEWAY * step), allowed[1].max(LEEWAY * bend)];
        }
        step <= allowed[0].min(most[0]) && bend <= allowed[1].min(most[1])
    }
}

/// The largest step and bend of at least two samples.
#[inline(always)]
fn roughness(mut samples: impl Iterator<Item = f64>) -> Roughness {
    let (first, mut last) = (samples.next().unwrap_or(0.0), samples.next().unwrap_or(0.0));
    let mut step = last - first;
    let larger = |a: f64, b: f64| if a > b { a } else { b };
    samples.fold([step.abs(), 0.0], |[steps, bends], sample| {
        let bend = sample - last - step;
        (step, last) = (sample - last, sample);
        [larger(steps, step.abs()), larger(bends, bend.abs())]
    })
}

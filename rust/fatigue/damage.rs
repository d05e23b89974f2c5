//! Miner's sum over one count of a whole channel, shared out among its segments.

use super::bit_set::BitSet;
use super::blocks::{BLOCK, check_boundaries};
use super::curves::{Correction, Curve, Model};
use super::hysteresis::stresses;
use super::rainflow::{Residue, count};
use super::reversals::reversals;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Writes the damage of each segment to `damages`, channel after channel. Half of a cycle's damage
/// goes to each of its two reversals, so the segments add up to the record.
pub fn segment_damage(
    record: Matrix<f64>,
    models: &[Model],
    residue: Residue,
    boundaries: &[usize],
    damages: &mut [f64],
    cancel: &Cancel,
) -> Result<()> {
    check_boundaries(boundaries, record.n_columns())?;
    ensure!(models.len() == record.n_rows(), "give one model a channel");
    let n_segments = boundaries.len() - 1;
    let lasts = boundaries[1..].iter().map(|stop| stop - 1);
    let segment_ends = &BitSet::new(record.n_columns(), lasts);
    let tasks = record
        .rows()
        .zip(models)
        .zip(damages.chunks_mut(n_segments));
    parallel::try_map(tasks, cancel, |((channel, model), damages)| {
        let stresses = match &model.curve {
            Curve::Strain(model) if model.correction != Correction::None => {
                let turns = reversals(channel, cancel)?;
                Some((stresses(channel, &turns, model, residue, cancel)?, turns))
            }
            _ => None,
        };
        let history = History {
            channel,
            model,
            stresses,
        };
        history.share_out(residue, segment_ends, damages, cancel)
    })
    .map(drop)
}

struct History<'a> {
    channel: &'a [f64],
    model: &'a Model,
    /// The stress at each reversal, and the reversals, where the model needs them.
    stresses: Option<(Vec<f64>, BitSet)>,
}

impl History<'_> {
    fn share_out(
        &self,
        residue: Residue,
        segment_ends: &BitSet,
        damages: &mut [f64],
        cancel: &Cancel,
    ) -> Result<()> {
        let (blocks, spanning) = count(self.channel, residue, cancel, |samples, closed| {
            let first = segment_ends.rank(samples.start);
            let mut sums = vec![0.0; segment_ends.rank(samples.end - 1) + 1 - first];
            let cycles = (&closed.starts[..], &closed.ends[..], 1.0);
            with_simd!(_ => self.add(cycles, segment_ends, first, &mut sums));
            (first, sums)
        })?;
        damages.fill(0.0);
        for (first, sums) in blocks {
            (damages[first..].iter_mut().zip(sums)).for_each(|(damage, sum)| *damage += sum);
        }
        for (starts, ends, count) in spanning.groups() {
            for (starts, ends) in starts.chunks(BLOCK).zip(ends.chunks(BLOCK)) {
                cancel.check()?;
                let cycles = (starts, ends, count);
                with_simd!(_ => self.add(cycles, segment_ends, 0, damages));
            }
        }
        Ok(())
    }

    /// Adds the damage of some cycles to `sums`, which begin at segment `first`.
    #[inline(always)]
    fn add(
        &self,
        (starts, ends, count): (&[u32], &[u32], f64),
        segment_ends: &BitSet,
        first: usize,
        sums: &mut [f64],
    ) {
        let cycles = (starts.iter().zip(ends)).map(|(&start, &end)| [start as usize, end as usize]);
        let values = |[start, end]: [usize; 2]| (self.channel[start], self.channel[end]);
        let mut at_tips = Vec::new();
        if let Some((stresses, turns)) = &self.stresses {
            at_tips.resize(starts.len(), [0.0; 2]);
            for (tips, [start, end]) in at_tips.iter_mut().zip(cycles.clone()) {
                *tips = [stresses[turns.rank(start)], stresses[turns.rank(end)]];
            }
        }
        let sizes = cycles
            .clone()
            .map(values)
            .map(|(from, to)| [(to - from).abs(), 0.5 * (from + to)]);
        let damages = self.model.damage(sizes, &at_tips);
        if let [only] = sums {
            *only += count * damages.iter().sum::<f64>();
            return;
        }
        for ([start, end], damage) in cycles.zip(damages) {
            sums[segment_ends.rank(start) - first] += 0.5 * count * damage;
            sums[segment_ends.rank(end) - first] += 0.5 * count * damage;
        }
    }
}

//! Miner's sum from one rainflow count of a whole channel, divided among the channel's segments.

use std::ops::Range;

use super::bit_set::BitSet;
use super::blocks::{BLOCK, check_boundaries};
use super::curves::{Correction, Curve, DamageModel};
use super::hysteresis::reversal_stresses;
use super::rainflow::{CycleGroup, FullCycles, Residue, count_in_blocks};
use super::reversals::find_reversals;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Writes the damage of each segment to `damages`, of shape (n_channels, n_segments). Half of a
/// cycle's damage goes to each of its two reversals, so the segments add up to the whole record.
pub fn segment_damage(
    record: Matrix<f64>,
    models: &[DamageModel],
    residue: Residue,
    boundaries: &[usize],
    damages: &mut [f64],
    cancel: &Cancel,
) -> Result<()> {
    let (n_channels, n_samples) = (record.n_rows(), record.n_columns());
    check_boundaries(boundaries, n_samples)?;
    ensure!(
        models.len() == n_channels,
        "models must have one damage model for each of the record's {n_channels} channels."
    );
    let n_segments = boundaries.len() - 1;
    let last_samples = boundaries[1..].iter().map(|stop| stop - 1);
    let segment_ends = &BitSet::new(n_samples, last_samples);
    let outputs = damages.chunks_mut(n_segments);
    let tasks = record.rows().zip(models).zip(outputs);
    parallel::try_map(tasks, cancel, |((channel, model), damages)| {
        let stresses = match &model.curve {
            Curve::Strain(model) if model.correction != Correction::None => {
                let reversals = find_reversals(channel, cancel)?;
                let stresses = reversal_stresses(channel, &reversals, model, residue, cancel)?;
                Some((stresses, reversals))
            }
            _ => None,
        };
        let calculation = ChannelDamage {
            channel,
            model,
            stresses,
        };
        calculation.write_by_segment(residue, segment_ends, damages, cancel)
    })
    .map(drop)
}

/// What is needed to compute the damage of one channel's cycles.
struct ChannelDamage<'a> {
    channel: &'a [f64],
    model: &'a DamageModel,
    /// The stress at each reversal, and the reversals. Only a strain-life correction needs them.
    stresses: Option<(Vec<f64>, BitSet)>,
}

impl ChannelDamage<'_> {
    /// Writes each segment's Miner damage. `segment_ends` holds the last sample of each segment.
    fn write_by_segment(
        &self,
        residue: Residue,
        segment_ends: &BitSet,
        damages: &mut [f64],
        cancel: &Cancel,
    ) -> Result<()> {
        let sum_block = |samples: Range<usize>, closed: FullCycles| {
            let first = segment_ends.rank(samples.start);
            let mut sums = vec![0.0; segment_ends.rank(samples.end - 1) + 1 - first];
            with_simd!(_ => self.accumulate(closed.as_group(), segment_ends, first, &mut sums));
            (first, sums)
        };
        let (blocks, spanning) = count_in_blocks(self.channel, residue, cancel, sum_block)?;
        damages.fill(0.0); // `damages` covers all segments, so its first segment is 0.
        for (first, sums) in blocks {
            (damages[first..].iter_mut().zip(sums)).for_each(|(damage, sum)| *damage += sum);
        }
        for group in spanning.groups() {
            for first in (0..group.starts.len()).step_by(BLOCK) {
                cancel.check()?;
                let cycles = group.slice(first..group.starts.len().min(first + BLOCK));
                with_simd!(_ => self.accumulate(cycles, segment_ends, 0, damages));
            }
        }
        Ok(())
    }

    /// Adds half of each cycle's damage to the segment of each of its two reversals. `sums[0]` is
    /// for `first_segment`. A sample's segment is the number of `segment_ends` before it.
    #[inline(always)]
    fn accumulate(
        &self,
        group: CycleGroup,
        segment_ends: &BitSet,
        first_segment: usize,
        sums: &mut [f64],
    ) {
        let cycles = group.reversal_pairs();
        let values = |[start, end]: [usize; 2]| (self.channel[start], self.channel[end]);
        let mut cycle_stresses = Vec::new();
        if let Some((stresses, reversals)) = &self.stresses {
            let stress = |sample| stresses[reversals.rank(sample)];
            cycle_stresses.resize(group.starts.len(), [0.0; 2]);
            for (pair, [start, end]) in cycle_stresses.iter_mut().zip(cycles.clone()) {
                *pair = [stress(start), stress(end)];
            }
        }
        let ranges_and_means = cycles
            .clone()
            .map(values)
            .map(|(from, to)| [(to - from).abs(), 0.5 * (from + to)]);
        let damages = self.model.damage(ranges_and_means, &cycle_stresses);
        if let [only_segment] = sums {
            *only_segment += group.count * damages.iter().sum::<f64>();
            return;
        }
        for ([start, end], damage) in cycles.zip(damages) {
            sums[segment_ends.rank(start) - first_segment] += 0.5 * group.count * damage;
            sums[segment_ends.rank(end) - first_segment] += 0.5 * group.count * damage;
        }
    }
}

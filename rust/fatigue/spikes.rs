//! Detection of spikes: a few samples that jump away from the signal and straight back.

use std::ops::Range;

use super::blocks::BLOCK;
use crate::error::Result;
use crate::parallel::{self, Cancel};

const MAX_SPIKE_SAMPLES: usize = 8;
/// The number of steps on each side of a spike that it is compared with.
const CONTEXT_STEPS: usize = 32;
/// Both jumps of a spike are more than this many times as large as 90% of those steps.
const PROMINENCE: f64 = 5.0;

/// The sorted indices of the samples in spikes whose two jumps are larger than `threshold`.
pub fn find_spikes(channel: &[f64], threshold: f64, cancel: &Cancel) -> Result<Vec<usize>> {
    let n_steps = channel.len().saturating_sub(1);
    let blocks = parallel::try_map((0..n_steps).step_by(BLOCK), cancel, |first| {
        let block = &channel[first..=n_steps.min(first + BLOCK)];
        let steps = block.windows(2).zip(first..);
        let jumps = steps.filter(|(pair, _)| (pair[1] - pair[0]).abs() > threshold);
        let spikes = jumps.filter_map(|(_, jump)| spike_after(channel, jump, threshold));
        Ok(spikes.collect::<Vec<_>>())
    })?;
    // The valid samples between two close spikes look like a spike too, so skip them.
    let mut samples: Vec<usize> = Vec::new();
    for spike in blocks.into_iter().flatten() {
        if samples.last().is_none_or(|last| spike.start > last + 1) {
            samples.extend(spike);
        }
    }
    Ok(samples)
}

/// The samples of the spike that begins with the step from sample `jump` to the next, if any does.
/// A spike soon steps back by more than `threshold`, and both steps far exceed 90% of those nearby.
fn spike_after(channel: &[f64], jump: usize, threshold: f64) -> Option<Range<usize>> {
    let n_steps = channel.len() - 1;
    let step = |i: usize| channel[i + 1] - channel[i];
    let jumps_back = |&i: &usize| -step(i) * step(jump).signum() > threshold;
    let back = (jump + 1..n_steps.min(jump + 1 + MAX_SPIKE_SAMPLES)).find(jumps_back)?;
    let context = jump.saturating_sub(CONTEXT_STEPS)..n_steps.min(back + 1 + CONTEXT_STEPS);
    let small_step = step(jump).abs().min(step(back).abs()) / PROMINENCE;
    let (mut n_small, mut n_context) = (0, 0);
    for i in context.filter(|i| !(jump..=back).contains(i)) {
        n_context += 1;
        if step(i).abs() < small_step {
            n_small += 1;
        }
    }
    let is_prominent = n_context >= MAX_SPIKE_SAMPLES && 10 * n_small >= 9 * n_context;
    is_prominent.then_some(jump + 1..back + 1)
}

//! What a channel does if it is played as an acceleration: to the actuator, and to a part on it.
//!
//! Frequencies are in radians a sample.

use std::f64::consts::FRAC_1_SQRT_2;

use super::blocks::{BLOCK, check_boundaries};
use crate::error::Result;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// Oscillators that advance together.
const LANES: usize = 16;

/// The weights of an oscillator's last two positions in its next.
fn recurrence(frequency: f64, damping: f64) -> [f64; 2] {
    let (decay, turn) = (
        (-damping * frequency).exp(),
        frequency * (1.0 - damping * damping).sqrt(),
    );
    [2.0 * decay * turn.cos(), -decay * decay]
}

/// Writes the motion whose second differences are the channel above `cutoff`: a Butterworth
/// high-pass of order 2, run both ways so that nothing is delayed.
pub fn displacement(channel: &[f64], mean: f64, cutoff: f64, motion: &mut [f64]) {
    let [a, b] = recurrence(cutoff, FRAC_1_SQRT_2);
    let (gain, at) = (((1.0 + a - b) / 4.0).powi(2), |i: usize| {
        channel.get(i).map_or(0.0, |x| x - mean)
    });
    let (mut last, mut before) = (at(0), 0.0);
    for (i, place) in motion.iter_mut().enumerate() {
        let bend = at(i + 1) - 2.0 * at(i) + at(i.wrapping_sub(1));
        (last, before) = (a * last + (bend + b * before), last);
        *place = last;
    }
    (last, before) = (0.0, 0.0);
    for place in motion.iter_mut().rev() {
        (last, before) = (a * last + (gain * *place + b * before), last);
        *place = last;
    }
}

/// For each frequency and then each segment, the sum of the fifth powers of an oscillator's
/// excursions. A resonance has one cycle a period, so this is in proportion to its damage at slope 5.
pub fn exposures(
    channel: &[f64],
    [mean, size]: [f64; 2],
    (frequencies, damping): (&[f64], f64),
    boundaries: &[usize],
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    check_boundaries(boundaries, channel.len())?;
    let tables = parallel::try_map(frequencies.chunks(LANES), cancel, |frequencies| {
        let weight = |side| {
            std::array::from_fn(|lane| {
                frequencies
                    .get(lane)
                    .map_or(0.0, |&each| recurrence(each, damping)[side])
            })
        };
        let mut bank = Bank {
            weights: [0, 1].map(weight),
            positions: [[0.0; LANES]; 2],
        };
        let mut table = vec![vec![0.0; boundaries.len() - 1]; frequencies.len()];
        for (segment, ends) in boundaries.windows(2).enumerate() {
            for samples in channel[ends[0]..ends[1]].chunks(BLOCK) {
                cancel.check()?;
                let sums = with_simd!(_ => bank.advance(samples, mean, size.recip()));
                table
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(row, sum)| row[segment] += sum);
            }
        }
        Ok(table.concat())
    })?;
    Ok(tables.concat())
}

struct Bank {
    weights: [[f64; LANES]; 2],
    positions: [[f64; LANES]; 2],
}

impl Bank {
    #[inline(always)]
    fn advance(&mut self, samples: &[f64], mean: f64, factor: f64) -> [f64; LANES] {
        let ([a, b], [mut last, mut before], mut sums) =
            (self.weights, self.positions, [0.0; LANES]);
        for sample in samples {
            let push = (sample - mean) * factor;
            for lane in 0..LANES {
                let next = a[lane] * last[lane] + (b[lane] * before[lane] + push);
                (last[lane], before[lane]) = (next, last[lane]);
                sums[lane] += (next * next) * (next * next) * next.abs();
            }
        }
        self.positions = [last, before];
        sums
    }
}

//! What a channel does if it is played as an acceleration: to the actuator, and to a part on it.
//!
//! Frequencies are in radians a sample.

use std::f64::consts::FRAC_1_SQRT_2;

use fearless_simd::{f32x8, prelude::*};

use super::blocks::{BLOCK, check_boundaries};
use crate::error::Result;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// Oscillators that advance together.
const LANES: usize = 32;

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
        let mut bank = Bank::at_rest(frequencies, damping);
        let mut table = vec![vec![0.0; boundaries.len() - 1]; frequencies.len()];
        for (segment, ends) in boundaries.windows(2).enumerate() {
            for samples in channel[ends[0]..ends[1]].chunks(BLOCK) {
                cancel.check()?;
                let sums = with_simd!(simd => bank.advance(simd, samples, mean, size.recip()));
                table
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(row, sum)| row[segment] += f64::from(sum));
            }
        }
        Ok(table.concat())
    })?;
    Ok(tables.concat())
}

/// Oscillators in single precision, for which position and velocity are the only safe state.
/// A steady input of 1 moves each of them by 1.
struct Bank {
    springs: [f32; LANES],
    dampers: [f32; LANES],
    positions: [f32; LANES],
    velocities: [f32; LANES],
}

impl Bank {
    fn at_rest(frequencies: &[f64], damping: f64) -> Self {
        let (mut springs, mut dampers) = ([0.0; LANES], [0.0; LANES]);
        for (lane, &frequency) in frequencies.iter().enumerate() {
            let [a, b] = recurrence(frequency, damping);
            (springs[lane], dampers[lane]) = ((1.0 - a - b) as f32, (1.0 + b) as f32);
        }
        Self {
            springs,
            dampers,
            positions: [0.0; LANES],
            velocities: [0.0; LANES],
        }
    }

    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        simd: S,
        samples: &[f64],
        mean: f64,
        factor: f64,
    ) -> [f32; LANES] {
        let mut state = [[f32x8::splat(simd, 0.0); 5]; LANES / 8];
        for (at, state) in state.iter_mut().enumerate() {
            let stored = [
                &self.springs,
                &self.dampers,
                &self.positions,
                &self.velocities,
            ];
            for (vector, lanes) in state.iter_mut().zip(stored) {
                *vector = f32x8::from_slice(simd, &lanes[8 * at..][..8]);
            }
        }
        for sample in samples {
            let input = f32x8::splat(simd, ((sample - mean) * factor) as f32);
            for [spring, damper, position, velocity, sum] in &mut state {
                *velocity =
                    spring.mul_add(input - *position, (-*damper).mul_add(*velocity, *velocity));
                *position += *velocity;
                let square = *position * *position;
                *sum = (square * square).mul_add(position.abs(), *sum);
            }
        }
        let mut sums = [0.0; LANES];
        for (at, [_, _, position, velocity, sum]) in state.into_iter().enumerate() {
            position.store_slice(&mut self.positions[8 * at..][..8]);
            velocity.store_slice(&mut self.velocities[8 * at..][..8]);
            sum.store_slice(&mut sums[8 * at..][..8]);
        }
        sums
    }
}

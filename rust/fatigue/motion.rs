//! What a channel does if it is played as an acceleration: to the actuator, and to a part on it.
//!
//! Frequencies are in radians a sample.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, TAU};

use fearless_simd::{f32x16, prelude::*};

use super::blocks::{BLOCK, check_boundaries};
use crate::error::Result;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// Oscillators that advance together.
const LANES: usize = 16;

/// The mean of a sine's absolute value to a `power`, by Wallis's recurrence.
pub fn mean_power_of_sine(power: i32) -> f64 {
    match power {
        ..=0 => 1.0,
        1 => FRAC_2_PI,
        _ => mean_power_of_sine(power - 2) * f64::from(power - 1) / f64::from(power),
    }
}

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

/// Writes the positions of one oscillator, in any unit.
pub fn response(
    channel: &[f64],
    mean: f64,
    (frequency, damping): (f64, f64),
    positions: &mut [f64],
) {
    let ([a, b], mut last, mut before) = (recurrence(frequency, damping), 0.0, 0.0);
    for (position, sample) in positions.iter_mut().zip(channel) {
        (last, before) = (a * last + (sample - mean + b * before), last);
        *position = last;
    }
}

/// For each frequency, the sums in each segment of a `power` of an oscillator's position, and
/// then of its velocity. At resonance either is in proportion to its damage at that slope. Off it,
/// slow content hides a change of that damage from the first, and fast content from the second.
/// The second also holds the half cycle between the furthest excursions, which no sum can see.
/// The `lead` only sets the oscillators going.
pub fn exposures(
    [lead, channel]: [&[f64]; 2],
    [mean, size]: [f64; 2],
    (frequencies, damping): (&[f64], f64),
    power: i32,
    boundaries: &[usize],
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    check_boundaries(boundaries, channel.len())?;
    let tables = parallel::try_map(frequencies.chunks(LANES), cancel, |frequencies| {
        let mut bank = Bank::at_rest(frequencies, damping);
        let mut advance = |samples| -> Result<_> {
            cancel.check()?;
            Ok(with_simd!(simd => bank.advance(simd, samples, mean, size.recip(), power)))
        };
        for samples in lead.chunks(BLOCK) {
            advance(samples)?;
        }
        let mut table = vec![vec![0.0; boundaries.len() - 1]; 2 * frequencies.len()];
        // Each oscillator's furthest excursion to either side, and its segment.
        let mut furthest = [[(0.0, 0); 2]; LANES];
        for (segment, ends) in boundaries.windows(2).enumerate() {
            for samples in channel[ends[0]..ends[1]].chunks(BLOCK) {
                let found = advance(samples)?;
                for ((rows, furthest), found) in table.chunks_mut(2).zip(&mut furthest).zip(found) {
                    for side in 0..2 {
                        rows[side][segment] += f64::from(found[side]);
                        if f64::from(found[2 + side]) > furthest[side].0 {
                            furthest[side] = (found[2 + side].into(), segment);
                        }
                    }
                }
            }
        }
        for ((rows, [high, low]), frequency) in table.chunks_mut(2).zip(furthest).zip(frequencies) {
            let swing = ((high.0 + low.0) / 2.0).powi(power);
            let half_cycle = 0.5 * TAU / frequency * mean_power_of_sine(power) * swing;
            rows[1][high.1] += half_cycle / 2.0;
            rows[1][low.1] += half_cycle / 2.0;
        }
        Ok(table.concat())
    })?;
    Ok(tables.concat())
}

/// Oscillators in single precision. A steady input of 1 moves each by 1, and a velocity is the
/// distance covered in a radian, so that neither leaves that precision's range.
struct Bank {
    /// The radians that each turns in a sample.
    turns: [f32; LANES],
    /// The share of its velocity that each keeps.
    remains: [f32; LANES],
    positions: [f32; LANES],
    velocities: [f32; LANES],
}

impl Bank {
    fn at_rest(frequencies: &[f64], damping: f64) -> Self {
        let (mut turns, mut remains) = ([0.0; LANES], [0.0; LANES]);
        for (lane, &frequency) in frequencies.iter().enumerate() {
            let [a, b] = recurrence(frequency, damping);
            (turns[lane], remains[lane]) = ((1.0 - a - b).sqrt() as f32, -b as f32);
        }
        Self {
            turns,
            remains,
            positions: [0.0; LANES],
            velocities: [0.0; LANES],
        }
    }

    /// Returns each oscillator's two sums, and its furthest excursions up and down.
    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        simd: S,
        samples: &[f64],
        mean: f64,
        factor: f64,
        power: i32,
    ) -> [[f32; 4]; LANES] {
        let turn = f32x16::from_slice(simd, &self.turns);
        let remain = f32x16::from_slice(simd, &self.remains);
        let mut position = f32x16::from_slice(simd, &self.positions);
        let mut velocity = f32x16::from_slice(simd, &self.velocities);
        let mut sums = [f32x16::splat(simd, 0.0); 2];
        let [mut high, mut low] = sums;
        for sample in samples {
            let input = f32x16::splat(simd, ((sample - mean) * factor) as f32);
            velocity = (-turn).mul_add(position, turn.mul_add(input, remain * velocity));
            position = turn.mul_add(velocity, position);
            (high, low) = (high.max(position), low.min(position));
            for (sum, value) in sums.iter_mut().zip([position, velocity]) {
                let square = value * value;
                let mut term = if power % 2 == 1 { value.abs() } else { square };
                for _ in 0..(power - 1) / 2 {
                    term *= square;
                }
                *sum += term;
            }
        }
        position.store_slice(&mut self.positions);
        velocity.store_slice(&mut self.velocities);
        std::array::from_fn(|lane| [sums[0][lane], sums[1][lane], high[lane], -low[lane]])
    }
}

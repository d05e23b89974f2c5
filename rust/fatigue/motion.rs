//! The motion that an acceleration causes: the actuator's displacement, and the response of
//! single-degree-of-freedom (SDOF) oscillators. Frequencies are in radians per sample.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, TAU};

use fearless_simd::{f32x16, prelude::*};

use super::blocks::{BLOCK, check_boundaries};
use crate::error::Result;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// The number of oscillators that are simulated together in one SIMD vector.
const LANES: usize = 16;

/// The mean of |sin x|^power over one period, by Wallis's recurrence.
pub fn mean_power_of_sine(power: i32) -> f64 {
    match power {
        ..=0 => 1.0,
        1 => FRAC_2_PI,
        _ => mean_power_of_sine(power - 2) * f64::from(power - 1) / f64::from(power),
    }
}

/// The coefficients `[a, b]` of an SDOF oscillator's free response, x[n] = a x[n-1] + b x[n-2].
fn recurrence(frequency: f64, damping: f64) -> [f64; 2] {
    let decay = (-damping * frequency).exp();
    let damped_frequency = frequency * (1.0 - damping * damping).sqrt();
    [2.0 * decay * damped_frequency.cos(), -decay * decay]
}

/// Writes an acceleration's displacement: the channel, high-pass filtered and integrated twice.
/// The filter is a Butterworth of order 2, applied forwards and backwards so that it has no delay.
pub fn displacement(channel: &[f64], mean: f64, cutoff: f64, output: &mut [f64]) {
    let [a, b] = recurrence(cutoff, FRAC_1_SQRT_2); // A damping of 1/√2 gives a Butterworth.
    let gain = ((1.0 + a - b) / 4.0).powi(2);
    let centred = |i: usize| channel.get(i).map_or(0.0, |x| x - mean);
    let (mut last, mut before) = (centred(0), 0.0);
    for (i, value) in output.iter_mut().enumerate() {
        let curvature = centred(i + 1) - 2.0 * centred(i) + centred(i.wrapping_sub(1));
        (last, before) = (a * last + (curvature + b * before), last);
        *value = last;
    }
    // The backward pass omits the filter's second difference, which amounts to integrating twice.
    (last, before) = (0.0, 0.0);
    for value in output.iter_mut().rev() {
        (last, before) = (a * last + (gain * *value + b * before), last);
        *value = last;
    }
}

/// Writes the displacement, up to a constant factor, of an SDOF oscillator excited by `channel`.
pub fn sdof_response(channel: &[f64], mean: f64, frequency: f64, damping: f64, output: &mut [f64]) {
    let [a, b] = recurrence(frequency, damping);
    let (mut last, mut before) = (0.0, 0.0); // x[n-1] and x[n-2] in x[n] = a x[n-1] + b x[n-2]
    for (value, sample) in output.iter_mut().zip(channel) {
        (last, before) = (a * last + (sample - mean + b * before), last);
        *value = last;
    }
}

/// For each oscillator and segment, the sums of |displacement|^order and of |velocity|^order. The
/// result has shape (n_frequencies, 2, n_segments). The input is `(sample - mean) / scale`, and
/// `lead_in` excites the oscillators before the sums begin.
///
/// At resonance, both sums are proportional to the fatigue damage at an S-N slope of `order`. Both
/// are needed, because low frequencies can dominate the first, and high frequencies the second. The
/// second also includes the half cycle from the highest peak to the lowest valley.
pub fn response_moments(
    [lead_in, channel]: [&[f64]; 2],
    [mean, scale]: [f64; 2],
    (frequencies, damping): (&[f64], f64),
    order: i32,
    boundaries: &[usize],
    cancel: &Cancel,
) -> Result<Vec<f64>> {
    check_boundaries(boundaries, channel.len())?;
    let tables = parallel::try_map(frequencies.chunks(LANES), cancel, |frequencies| {
        let mut bank = OscillatorBank::at_rest(frequencies, damping);
        let mut advance = |samples| -> Result<_> {
            cancel.check()?;
            Ok(with_simd!(simd => bank.advance(simd, samples, mean, scale.recip(), order)))
        };
        for samples in lead_in.chunks(BLOCK) {
            advance(samples)?;
        }
        // Each oscillator has a row for its displacement and a row for its velocity.
        let mut table = vec![vec![0.0; boundaries.len() - 1]; 2 * frequencies.len()];
        let mut peaks = [[Peak::default(); 2]; LANES];
        for (segment, bounds) in boundaries.windows(2).enumerate() {
            for samples in channel[bounds[0]..bounds[1]].chunks(BLOCK) {
                let responses = advance(samples)?;
                for ((rows, peaks), response) in table.chunks_mut(2).zip(&mut peaks).zip(responses)
                {
                    for (row, moment) in rows.iter_mut().zip(response.moments) {
                        row[segment] += f64::from(moment);
                    }
                    for (peak, size) in peaks.iter_mut().zip(response.peaks.map(f64::from)) {
                        if size > peak.size {
                            *peak = Peak { size, segment };
                        }
                    }
                }
            }
        }
        for ((rows, [high, low]), frequency) in table.chunks_mut(2).zip(peaks).zip(frequencies) {
            // Add what half a period of a sine between the two peaks would add to the sum.
            let amplitude_power = ((high.size + low.size) / 2.0).powi(order);
            let half_cycle = 0.5 * TAU / frequency * mean_power_of_sine(order) * amplitude_power;
            rows[1][high.segment] += half_cycle / 2.0;
            rows[1][low.segment] += half_cycle / 2.0;
        }
        Ok(table.concat())
    })?;
    Ok(tables.concat())
}

/// An oscillator's largest displacement in one direction, and the segment in which it occurred.
#[derive(Clone, Copy, Default)]
struct Peak {
    size: f64,
    segment: usize,
}

/// One oscillator's response to a block of samples.
struct BlockResponse {
    moments: [f32; 2], // The sums of |displacement|^order and of |velocity|^order.
    peaks: [f32; 2],   // The sizes of the largest positive and negative displacements.
}

/// SDOF oscillators in single precision. To stay within its range, they are scaled so that a
/// constant input of 1 gives a displacement of 1, and velocities are per radian.
struct OscillatorBank {
    /// The natural frequencies of the discrete oscillators, in radians per sample.
    omegas: [f32; LANES],
    /// The fraction of the velocity that remains after one sample of damping.
    decays: [f32; LANES],
    positions: [f32; LANES],
    velocities: [f32; LANES],
}

impl OscillatorBank {
    /// Creates one motionless SDOF oscillator per frequency. `omegas` and `decays` make the step
    /// v = decay v - omega x, x += omega v equal to the exact x[n] = a x[n-1] + b x[n-2].
    fn at_rest(frequencies: &[f64], damping: f64) -> Self {
        let (mut omegas, mut decays) = ([0.0; LANES], [0.0; LANES]);
        for (lane, &frequency) in frequencies.iter().enumerate() {
            let [a, b] = recurrence(frequency, damping);
            omegas[lane] = (1.0 - a - b).sqrt() as f32;
            decays[lane] = -b as f32;
        }
        Self {
            omegas,
            decays,
            positions: [0.0; LANES],
            velocities: [0.0; LANES],
        }
    }

    /// Steps the SDOF oscillators through the input `(sample - mean) * factor`. Returns each one's
    /// sums of |position|^order and |velocity|^order, and its largest excursion to either side.
    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        simd: S,
        samples: &[f64],
        mean: f64,
        factor: f64,
        order: i32,
    ) -> [BlockResponse; LANES] {
        let omega = f32x16::from_slice(simd, &self.omegas);
        let decay = f32x16::from_slice(simd, &self.decays);
        let mut position = f32x16::from_slice(simd, &self.positions);
        let mut velocity = f32x16::from_slice(simd, &self.velocities);
        let mut sums = [f32x16::splat(simd, 0.0); 2];
        let [mut high, mut low] = sums;
        for sample in samples {
            let input = f32x16::splat(simd, ((sample - mean) * factor) as f32);
            velocity = (-omega).mul_add(position, omega.mul_add(input, decay * velocity));
            position = omega.mul_add(velocity, position);
            (high, low) = (high.max(position), low.min(position));
            for (sum, value) in sums.iter_mut().zip([position, velocity]) {
                let square = value * value;
                let mut term = if order % 2 == 1 { value.abs() } else { square };
                for _ in 0..(order - 1) / 2 {
                    term *= square;
                }
                *sum += term;
            }
        }
        position.store_slice(&mut self.positions);
        velocity.store_slice(&mut self.velocities);
        std::array::from_fn(|lane| BlockResponse {
            moments: [sums[0][lane], sums[1][lane]],
            peaks: [high[lane], -low[lane]],
        })
    }
}

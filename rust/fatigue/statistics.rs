//! Everything that is measured on a stretch of samples, in one reading of it.

use fearless_simd::{f64x4, prelude::*};

use super::blocks::{BLOCK, check_boundaries, first_padded};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// A step is the difference of two neighbouring samples, and a bend that of two neighbouring steps.
#[derive(Debug, Clone, Copy)]
pub struct SegmentStatistics {
    pub minimum: f64,
    pub maximum: f64,
    /// NaN if any sample is not finite.
    pub mean: f64,
    pub variance: f64,
    /// Pearson's, which is 3 for a Gaussian. Zero where nothing varies.
    pub kurtosis: f64,
    /// The sum of products of time and value, each about its mean.
    pub trend: f64,
    pub largest_step: f64,
    pub largest_bend: f64,
    pub rms_step: f64,
    pub rms_bend: f64,
}

/// The statistics of each segment, channel after channel.
pub fn segment_statistics(
    record: Matrix<f64>,
    boundaries: &[usize],
    cancel: &Cancel,
) -> Result<Vec<SegmentStatistics>> {
    check_boundaries(boundaries, record.n_columns())?;
    let segments = record.rows().flat_map(|channel| {
        (boundaries.windows(2)).map(move |bounds| &channel[bounds[0]..bounds[1]])
    });
    parallel::try_map(segments, cancel, |samples| statistics(samples, cancel))
}

fn statistics(samples: &[f64], cancel: &Cancel) -> Result<SegmentStatistics> {
    let blocks = parallel::try_map((0..samples.len()).step_by(BLOCK), cancel, |start| {
        Ok(with_simd!(simd => block_sums(simd, samples, start)))
    })?;
    let mut total = blocks[0];
    for block in &blocks[1..] {
        (total.sums.iter_mut().zip(block.sums)).for_each(|(sum, part)| *sum += part);
        (total.peaks.iter_mut().zip(block.peaks)).for_each(|(peak, part)| *peak = peak.max(part));
    }
    let n = samples.len() as f64;
    let [m1, m2, m3, m4, timed, steps, bends] = total.sums.map(|sum| sum / n);
    let [maximum, negated_minimum, largest_step, largest_bend] = total.peaks;
    let variance = (m2 - m1 * m1).max(0.0);
    let fourth = m4 - 4.0 * m1 * m3 + 6.0 * m1 * m1 * m2 - 3.0 * m1.powi(4);
    let spread = variance * variance;
    Ok(SegmentStatistics {
        minimum: -negated_minimum,
        maximum,
        mean: if m1.is_finite() {
            samples[0] + m1
        } else {
            f64::NAN
        },
        variance,
        kurtosis: if spread > 0.0 { fourth / spread } else { 0.0 },
        trend: n * (timed - m1 * (n - 1.0) / 2.0),
        largest_step,
        largest_bend,
        rms_step: steps.sqrt(),
        rms_bend: bends.sqrt(),
    })
}

#[derive(Clone, Copy)]
struct Sums {
    /// Of the first four powers, time x value, squared steps and squared bends.
    sums: [f64; 7],
    /// The largest value, negated value, step and bend.
    peaks: [f64; 4],
}

/// Powers are taken about the first sample, so that an offset costs no digits.
/// Two loops of four lanes each keep their totals in AVX2's registers.
#[inline(always)]
fn block_sums<S: Simd>(simd: S, samples: &[f64], start: usize) -> Sums {
    let (zero, origin) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, samples[0]));
    let lanes = f64x4::from_fn(simd, |lane| lane as f64);
    let places = (start..samples.len().min(start + BLOCK)).step_by(4);

    let [mut first, mut second, mut third, mut fourth, mut timed] = [zero; 5];
    let (mut highest, mut lowest, mut time) = (origin, origin, lanes + start as f64);
    for i in places.clone() {
        let here = f64x4::from_slice(simd, first_padded::<4>(&samples[i..], &mut None));
        let mut value = here - origin;
        if i + 4 > samples.len() {
            value = time.simd_lt(samples.len() as f64).select(value, zero);
        }
        let square = value * value;
        (first, second) = (first + value, second + square);
        (third, fourth) = (third + square * value, fourth + square * square);
        (timed, time) = (timed + time * value, time + 4.0);
        (highest, lowest) = (highest.max(here), lowest.min(here));
    }

    let [mut steps, mut bends, mut largest_step, mut largest_bend] = [zero; 4];
    for i in places {
        let spare = &mut None;
        let run = first_padded::<6>(&samples[i..], spare);
        let next = f64x4::from_slice(simd, &run[1..5]);
        let step = next - f64x4::from_slice(simd, &run[..4]);
        let mut bend = f64x4::from_slice(simd, &run[2..]) - next - step;
        if i + 6 > samples.len() {
            bend = (lanes + 2.0)
                .simd_lt((samples.len() - i) as f64)
                .select(bend, zero);
        }
        (steps, bends) = (steps + step * step, bends + bend * bend);
        (largest_step, largest_bend) = (largest_step.max(step.abs()), largest_bend.max(bend.abs()));
    }

    let mut total = Sums {
        sums: [0.0; 7],
        peaks: [0.0; 4],
    };
    for (total, lanes) in total
        .sums
        .iter_mut()
        .zip([first, second, third, fourth, timed, steps, bends])
    {
        *total = lanes.reduce_sum();
    }
    for (total, lanes) in total
        .peaks
        .iter_mut()
        .zip([highest, -lowest, largest_step, largest_bend])
    {
        *total = lanes.reduce_max();
    }
    total
}

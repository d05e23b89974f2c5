//! Moments, extremes and roughness of a record's segments, computed block by block.

use fearless_simd::{f64x4, prelude::*};

use super::blocks::{BLOCK, check_boundaries, first_padded};
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::with_simd;

/// A step is a first difference of the samples, and a curvature is a second difference.
#[derive(Debug, Clone, Copy)]
pub struct SegmentStatistics {
    pub minimum: f64,
    pub maximum: f64,
    /// NaN if any sample is not finite.
    pub mean: f64,
    pub variance: f64,
    /// Pearson's kurtosis, which is 3 for a Gaussian. Zero for a constant segment.
    pub kurtosis: f64,
    /// sum((x - mean x) (t - mean t)), where x is the sample and t its index.
    pub trend: f64,
    pub max_step: f64,
    pub max_curvature: f64,
    pub rms_step: f64,
    pub rms_curvature: f64,
}

/// The statistics of each segment, flattened from shape (n_channels, n_segments).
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

/// One segment's extremes, moments, trend, and first (step) and second (curvature) differences.
fn statistics(samples: &[f64], cancel: &Cancel) -> Result<SegmentStatistics> {
    let blocks = parallel::try_map((0..samples.len()).step_by(BLOCK), cancel, |start| {
        Ok(with_simd!(simd => block_sums(simd, samples, start)))
    })?;
    let mut total = blocks[0];
    for block in &blocks[1..] {
        (total.sums.iter_mut().zip(block.sums)).for_each(|(sum, part)| *sum += part);
        (total.maxima.iter_mut().zip(block.maxima))
            .for_each(|(maximum, part)| *maximum = maximum.max(part));
    }
    let n = samples.len() as f64;
    // m1 to m4 are the moments about the first sample.
    let [m1, m2, m3, m4, sum_tx, steps, curvatures] = total.sums.map(|sum| sum / n);
    let [maximum, negated_minimum, max_step, max_curvature] = total.maxima;
    let variance = (m2 - m1 * m1).max(0.0);
    let central_m4 = m4 - 4.0 * m1 * m3 + 6.0 * m1 * m1 * m2 - 3.0 * m1.powi(4);
    let variance_squared = variance * variance;
    let mean = samples[0] + m1;
    Ok(SegmentStatistics {
        minimum: -negated_minimum,
        maximum,
        mean: if m1.is_finite() { mean } else { f64::NAN },
        variance,
        kurtosis: if variance_squared > 0.0 {
            central_m4 / variance_squared
        } else {
            0.0
        },
        trend: n * (sum_tx - m1 * (n - 1.0) / 2.0),
        max_step,
        max_curvature,
        rms_step: steps.sqrt(),
        rms_curvature: curvatures.sqrt(),
    })
}

#[derive(Clone, Copy)]
struct BlockSums {
    /// The sums of x, x^2, x^3, x^4, t x, step^2 and curvature^2, where x = sample - first sample.
    sums: [f64; 7],
    /// The maxima of sample, -sample, |step| and |curvature|.
    maxima: [f64; 4],
}

/// Power sums, extremes and first (step) and second (curvature) differences of `BLOCK` samples from
/// `start`. Subtracting `samples[0]` keeps precision. Two loops let the totals fit in registers.
#[inline(always)]
fn block_sums<S: Simd>(simd: S, samples: &[f64], start: usize) -> BlockSums {
    let (zero, origin) = (f64x4::splat(simd, 0.0), f64x4::splat(simd, samples[0]));
    let lanes = f64x4::from_fn(simd, |lane| lane as f64);
    let offsets = (start..samples.len().min(start + BLOCK)).step_by(4);

    let [mut sum_x, mut sum_x2, mut sum_x3, mut sum_x4, mut sum_tx] = [zero; 5];
    let (mut highest, mut lowest, mut time) = (origin, origin, lanes + start as f64);
    for i in offsets.clone() {
        let here = f64x4::from_slice(simd, first_padded::<4>(&samples[i..], &mut None));
        let mut value = here - origin;
        if i + 4 > samples.len() {
            value = time.simd_lt(samples.len() as f64).select(value, zero);
        }
        let square = value * value;
        (sum_x, sum_x2) = (sum_x + value, sum_x2 + square);
        (sum_x3, sum_x4) = (sum_x3 + square * value, sum_x4 + square * square);
        (sum_tx, time) = (sum_tx + time * value, time + 4.0);
        (highest, lowest) = (highest.max(here), lowest.min(here));
    }

    let [mut steps, mut curvatures, mut max_step, mut max_curvature] = [zero; 4];
    for i in offsets {
        let buffer = &mut None;
        let run = first_padded::<6>(&samples[i..], buffer);
        let next = f64x4::from_slice(simd, &run[1..5]);
        let step = next - f64x4::from_slice(simd, &run[..4]);
        let mut curvature = f64x4::from_slice(simd, &run[2..]) - next - step;
        if i + 6 > samples.len() {
            curvature = (lanes + 2.0)
                .simd_lt((samples.len() - i) as f64)
                .select(curvature, zero);
        }
        (steps, curvatures) = (steps + step * step, curvatures + curvature * curvature);
        (max_step, max_curvature) = (max_step.max(step.abs()), max_curvature.max(curvature.abs()));
    }

    let sums = [sum_x, sum_x2, sum_x3, sum_x4, sum_tx, steps, curvatures];
    let maxima = [highest, -lowest, max_step, max_curvature];
    let mut total = BlockSums {
        sums: [0.0; 7],
        maxima: [0.0; 4],
    };
    for (total, lanes) in total.sums.iter_mut().zip(sums) {
        *total = lanes.reduce_sum();
    }
    for (total, lanes) in total.maxima.iter_mut().zip(maxima) {
        *total = lanes.reduce_max();
    }
    total
}

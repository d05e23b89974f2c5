//! Rows as people store them, made into rows that the other kernels read.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::Float;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

const TASK_VALUES: usize = 1 << 15;

/// The float16 that has these bits.
#[inline(always)]
pub fn from_half(bits: u16) -> f32 {
    let (sign, size) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let magnitude = match size {
        ..0x400 => (size as f32 / 16_777_216.0).to_bits(),
        0x400..0x7c00 => (size << 13) + ((127 - 15) << 23),
        _ => size << 13 | f32::INFINITY.to_bits(),
    };
    f32::from_bits(sign | magnitude)
}

/// Fills `output` with the values that `stored` stand for.
pub fn widen<S: Copy + Sync>(
    stored: &[S],
    value_of: impl Fn(S) -> f32 + Sync,
    output: &mut [f32],
    cancel: &Cancel,
) -> Result<()> {
    ensure!(stored.len() == output.len(), "the output has another size");
    let tasks = stored
        .chunks(TASK_VALUES)
        .zip(output.chunks_mut(TASK_VALUES));
    parallel::try_map(tasks, cancel, |(stored, output)| {
        with_simd!(_ => output.iter_mut().zip(stored).for_each(|(to, &from)| *to = value_of(from)));
        Ok(())
    })
    .map(drop)
}

/// Each row's Euclidean length.
pub fn lengths<T: Float>(rows: Matrix<T>, cancel: &Cancel) -> Result<Vec<f64>> {
    let d = rows.n_columns();
    let parts = parallel::try_map(
        rows.values().chunks(TASK_VALUES.div_ceil(d) * d),
        cancel,
        |values| {
            let mut lengths = Vec::with_capacity(values.len() / d);
            with_simd!(simd => for row in values.chunks_exact(d) {
                let (octets, rest) = row.as_chunks::<8>();
                let mut sums = f64x8::splat(simd, 0.0);
                for octet in octets {
                    sums = T::widen(simd, octet).mul_add(T::widen(simd, octet), sums);
                }
                let square = rest.iter().fold(sums.reduce_sum(), |sum, value| sum + value.to_f64().powi(2));
                // Squares overflow and underflow long before lengths do.
                lengths.push(match (1e-280..1e280).contains(&square) {
                    true => square.sqrt(),
                    false => row.iter().fold(0.0, |length, value| value.to_f64().hypot(length)),
                });
            });
            Ok(lengths)
        },
    )?;
    Ok(parts.concat())
}

/// Fills `output` with each row divided by its entry in `divisors`.
pub fn divide<T: Float>(
    rows: Matrix<T>,
    divisors: &[f64],
    output: &mut [T],
    cancel: &Cancel,
) -> Result<()> {
    let (d, height) = (rows.n_columns(), TASK_VALUES.div_ceil(rows.n_columns()));
    ensure!(
        (output.len(), divisors.len()) == (rows.values().len(), rows.n_rows()),
        "the output or the divisors have another size"
    );
    let tasks = output.chunks_mut(height * d).zip((0..).step_by(height));
    parallel::try_map(tasks, cancel, |(output, first)| {
        with_simd!(_ => for (output, row) in output.chunks_exact_mut(d).zip(first..) {
            for (to, value) in output.iter_mut().zip(rows.row(row)) {
                *to = T::from_f64(value.to_f64() / divisors[row]);
            }
        });
        Ok(())
    })
    .map(drop)
}

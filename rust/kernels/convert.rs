//! Conversion of compact number types to `f32`, and normalisation of rows to unit length.

use fearless_simd::{f64x8, prelude::*};

use super::Float;
use super::rows::check_length;
use crate::error::Result;
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::with_simd;

const VALUES_PER_TASK: usize = 1 << 15;

/// Converts the bit pattern of an IEEE 754 half-precision number to `f32`.
#[inline(always)]
pub fn f16_to_f32(bits: u16) -> f32 {
    let sign = u32::from(bits & 0x8000) << 16;
    let magnitude = u32::from(bits & 0x7fff);
    let converted = match magnitude {
        ..0x400 => (magnitude as f32 / 16_777_216.0).to_bits(), // Subnormal: mantissa * 2^-24.
        0x400..0x7c00 => (magnitude << 13) + ((127 - 15) << 23), // Normal: rebias the exponent.
        _ => magnitude << 13 | f32::INFINITY.to_bits(),         // Infinity or NaN.
    };
    f32::from_bits(sign | converted)
}

/// Sets `output[i] = convert(input[i])` for every i, in parallel.
pub fn convert_to_f32<I: Copy + Sync>(
    input: &[I],
    convert: impl Fn(I) -> f32 + Sync,
    output: &mut [f32],
    cancel: &Cancel,
) -> Result<()> {
    check_length("output", output.len(), input.len())?;
    let inputs = input.chunks(VALUES_PER_TASK);
    let tasks = inputs.zip(output.chunks_mut(VALUES_PER_TASK));
    parallel::try_map(tasks, cancel, |(input, output)| {
        with_simd!(_ => output.iter_mut().zip(input).for_each(|(to, &from)| *to = convert(from)));
        Ok(())
    })
    .map(drop)
}

/// Returns the Euclidean norm of every row.
pub fn row_norms<T: Float>(rows: Matrix<T>, cancel: &Cancel) -> Result<Vec<f64>> {
    let d = rows.n_columns();
    let tasks = rows.values().chunks(VALUES_PER_TASK.div_ceil(d) * d);
    let task_norms = parallel::try_map(tasks, cancel, |values| {
        let mut norms = Vec::with_capacity(values.len() / d);
        with_simd!(simd => for row in values.chunks_exact(d) {
            norms.push(euclidean_norm(simd, row));
        });
        Ok(norms)
    })?;
    Ok(task_norms.concat())
}

/// Returns ‖row‖. Uses the slower `hypot` if the sum of squares may overflow or underflow.
#[inline(always)]
fn euclidean_norm<S: Simd, T: Float>(simd: S, row: &[T]) -> f64 {
    let (chunks, tail) = row.as_chunks::<8>();
    let mut sums = f64x8::splat(simd, 0.0);
    for chunk in chunks {
        let values = T::load_as_f64x8(simd, chunk);
        sums = values.mul_add(values, sums);
    }
    let add_square = |sum: f64, value: &T| sum + value.to_f64().powi(2);
    let squared_norm = tail.iter().fold(sums.reduce_sum(), add_square);
    if (1e-280..1e280).contains(&squared_norm) {
        return squared_norm.sqrt();
    }
    row.iter().fold(0.0, |norm, x| x.to_f64().hypot(norm))
}

/// Sets `output[i][j] = rows[i][j] / divisors[i]`. `output` is row-major, with the shape of `rows`.
pub fn divide_rows<T: Float>(
    rows: Matrix<T>,
    divisors: &[f64],
    output: &mut [T],
    cancel: &Cancel,
) -> Result<()> {
    check_length("output", output.len(), rows.values().len())?;
    check_length("divisors", divisors.len(), rows.n_rows())?;
    let d = rows.n_columns();
    let rows_per_task = VALUES_PER_TASK.div_ceil(d);
    let first_rows = (0..).step_by(rows_per_task);
    let tasks = output.chunks_mut(rows_per_task * d).zip(first_rows);
    parallel::try_map(tasks, cancel, |(output, first_row)| {
        with_simd!(_ => for (output_row, row) in output.chunks_exact_mut(d).zip(first_row..) {
            for (quotient, value) in output_row.iter_mut().zip(rows.row(row)) {
                *quotient = T::from_f64(value.to_f64() / divisors[row]);
            }
        });
        Ok(())
    })
    .map(drop)
}

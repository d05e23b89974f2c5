//! Dense rows, centred and quantized to 16-bit integers, which take half the memory of `f32`.

use fearless_simd::{f32x16, prelude::*};

use super::space::{N_CANDIDATES, Space, SumUpdate, updates_for};
use crate::error::Result;
use crate::kernels::quantized::{self, CentrePanel, I16Pairs, LANES};
use crate::kernels::{Float, Lanes, range_chunks, tile};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Rows are stored in pages, so that each thread allocates and first touches the memory it fills.
const PAGE_ROWS: usize = 64;

pub struct DenseSpace {
    origin: Vec<f64>,
    factor: Vec<f64>,
    n_blocks: usize, // The number of 32-column blocks in a row.
    pages: Vec<Vec<I16Pairs>>,
    steps: Vec<f32>, // The quantization step of each row: scaled row ≈ step * stored integers.
    squared_norms: Vec<f32>,
}

/// The weighted sum of a cluster's rows, with a quantized copy: `values` ≈ `step` * `quantized`.
pub struct DenseSum {
    values: Vec<Lanes<f32>>,
    quantized: Vec<I16Pairs>,
    step: f32,
}

impl DenseSum {
    /// Updates the quantized copy from `values`, and returns the squared norm of the sum.
    #[inline(always)]
    fn quantize<S: Simd>(&mut self, simd: S) -> f64 {
        let (step, squared_norm) = quantized::quantize(simd, &self.values, &mut self.quantized);
        self.step = step;
        squared_norm.into()
    }
}

impl DenseSpace {
    /// Creates empty storage for `(row - origin) * factor`. `origin` should be near the rows' mean.
    pub fn new(origin: &[f64], factor: &[f64]) -> Self {
        Self {
            origin: origin.to_vec(),
            factor: factor.to_vec(),
            n_blocks: quantized::blocks_per_row(factor.len()),
            pages: Vec::new(),
            steps: Vec::new(),
            squared_norms: Vec::new(),
        }
    }

    /// Scales, quantizes and appends `rows`, in pages of `PAGE_ROWS`. Only the last may be partial.
    pub fn extend<T: Float>(&mut self, rows: Matrix<T>, cancel: &Cancel) -> Result<()> {
        let (d, n_blocks) = (rows.n_columns(), self.n_blocks);
        ensure!(
            [self.origin.len(), self.factor.len()] == [d; 2],
            "origin and factor must have one value for each of the {d} columns."
        );
        ensure!(
            self.steps.len().is_multiple_of(PAGE_ROWS),
            "Cannot append rows: each earlier batch must have a multiple of {PAGE_ROWS} rows."
        );
        // Round the stored scaling to `T`, so that `write_mean` inverts the scaling actually used.
        let [origin, factor] = [&mut self.origin, &mut self.factor].map(|values| {
            let rounded: Vec<T> = values.iter().map(|&value| T::from_f64(value)).collect();
            *values = rounded.iter().map(|value| value.to_f64()).collect();
            rounded
        });
        let chunks = range_chunks(0..rows.n_rows(), PAGE_ROWS);
        let pages = parallel::try_map(chunks, cancel, |chunk| {
            let mut scaled = vec![Lanes::default(); 2 * n_blocks];
            let mut page = vec![I16Pairs::default(); chunk.len() * n_blocks];
            let mut steps_and_norms = Vec::new();
            with_simd!(simd => for (row, output) in chunk.zip(page.chunks_mut(n_blocks)) {
                quantized::scale_row(rows.row(row), &origin, &factor, &mut scaled);
                steps_and_norms.push(quantized::quantize(simd, &scaled, output));
            });
            Ok((page, steps_and_norms))
        })?;
        for (page, steps_and_norms) in pages {
            self.pages.push(page);
            for (step, squared_norm) in steps_and_norms {
                self.steps.push(step);
                self.squared_norms.push(squared_norm);
            }
        }
        Ok(())
    }

    /// Returns a row's quantized 16-bit values, in blocks of 32 columns.
    #[inline(always)]
    fn row(&self, row: u32) -> &[I16Pairs] {
        let page = &self.pages[row as usize / PAGE_ROWS];
        &page[row as usize % PAGE_ROWS * self.n_blocks..][..self.n_blocks]
    }
}

impl Space for DenseSpace {
    type Sums = Vec<DenseSum>;
    /// The panels of 16 quantized sums, and the 16 quantization steps of each panel.
    type PackedSums = (Vec<CentrePanel>, Vec<Lanes<f32>>);

    fn squared_norms(&self) -> &[f32] {
        &self.squared_norms
    }

    fn direction_len(&self) -> usize {
        2 * self.n_blocks
    }

    /// Estimated CPU cycles: a fixed overhead, and a cost for each block of 32 columns.
    fn work_per_row(&self) -> usize {
        150 + 24 * self.n_blocks
    }

    /// Estimated CPU cycles to multiply a row by 16 sums.
    fn work_per_panel(&self) -> usize {
        10 + 18 * self.n_blocks
    }

    fn grow_sums(&self, sums: &mut Self::Sums, k: usize) {
        sums.resize_with(k, || DenseSum {
            values: vec![Lanes::default(); 2 * self.n_blocks], // A block is 2 x 16 columns.
            quantized: vec![I16Pairs::default(); self.n_blocks],
            step: 0.0, // The value of one integer unit in `quantized`.
        });
    }

    /// Adds each update's weight * row to its cluster's sum, and refreshes that sum's squared norm.
    fn update_sums(&self, sums: &mut Self::Sums, updates: &[SumUpdate], squared_norms: &mut [f64]) {
        let task_size = sums.len().div_ceil(64);
        let outputs = (sums.chunks_mut(task_size)).zip(squared_norms.chunks_mut(task_size));
        let tasks = outputs.zip((0..).step_by(task_size));
        parallel::map(tasks, |((sums, squared_norms), first_cluster)| {
            let updates = updates_for(updates, first_cluster..first_cluster + task_size);
            with_simd!(simd => for same_cluster in updates.chunk_by(|a, b| a.cluster == b.cluster) {
                let index = same_cluster[0].cluster as usize - first_cluster;
                for (position, update) in same_cluster.iter().enumerate() {
                    self.prefetch(same_cluster.get(position + 1).unwrap_or(update).row);
                    self.add_row(simd, update.row, update.weight, &mut sums[index].values);
                }
                squared_norms[index] = sums[index].quantize(simd);
            });
        });
    }

    fn write_mean(&self, sums: &Self::Sums, cluster: usize, weight: f64, output: &mut [f64]) {
        let values = sums[cluster].values.iter().flat_map(|lanes| lanes.iter());
        let scaling = self.origin.iter().zip(&self.factor);
        for ((mean, &sum), (origin, factor)) in output.iter_mut().zip(values).zip(scaling) {
            *mean = origin + f64::from(sum) / (weight * factor);
        }
    }

    /// Stores the scaled `centre` as a cluster's sum, and returns the squared norm of that sum.
    fn set_sum(&self, sums: &mut Self::Sums, cluster: usize, centre: &[f64]) -> f64 {
        let sum = &mut sums[cluster];
        quantized::scale_row(centre, &self.origin, &self.factor, &mut sum.values);
        with_simd!(simd => sum.quantize(simd))
    }

    /// Regroups the quantized sums and their quantization steps in panels of 16, for `dot_all`.
    fn pack_sums(&self, sums: &Self::Sums) -> Self::PackedSums {
        let panels = parallel::map(sums.chunks(LANES), |panel_sums| {
            let mut steps = Lanes::default();
            for (step, sum) in steps.iter_mut().zip(panel_sums) {
                *step = sum.step;
            }
            let quantized = panel_sums.iter().map(|sum| &sum.quantized[..]);
            (CentrePanel::new(quantized, self.n_blocks), steps)
        });
        panels.into_iter().unzip()
    }

    /// Returns row · sum for each candidate cluster: the integer product * both quantization steps.
    #[inline(always)]
    fn dot_candidates<S: Simd>(
        &self,
        simd: S,
        sums: &Self::Sums,
        row: u32,
        candidates: &[u32; N_CANDIDATES],
    ) -> [f32; N_CANDIDATES] {
        let mut dots = [0.0; N_CANDIDATES];
        let (outputs, _) = dots.as_chunks_mut::<4>();
        let (groups, _) = candidates.as_chunks::<4>();
        for (output, clusters) in outputs.iter_mut().zip(groups) {
            let sum = |index: usize| &sums[clusters[index] as usize];
            let four_sums = [
                &sum(0).quantized[..],
                &sum(1).quantized,
                &sum(2).quantized,
                &sum(3).quantized,
            ];
            let integer_dots = quantized::four_dot_products(simd, self.row(row), four_sums);
            for index in 0..4 {
                output[index] = integer_dots[index] * sum(index).step * self.steps[row as usize];
            }
        }
        dots
    }

    /// Calls `visit(index in rows, panel, row · sums)` for each row and panel of 16 cluster sums.
    #[inline(always)]
    fn dot_all<S: Simd>(
        &self,
        simd: S,
        _sums: &Self::Sums,
        (panels, panel_steps): &Self::PackedSums,
        rows: &[u32],
        mut visit: impl FnMut(usize, usize, f32x16<S>),
    ) {
        let quantized_rows: Vec<_> = rows.iter().map(|&row| self.row(row)).collect();
        let row_steps: Vec<_> = rows.iter().map(|&row| self.steps[row as usize]).collect();
        quantized::for_each_dot_product(
            simd,
            &quantized_rows,
            panels,
            #[inline(always)]
            |index, panel, integer_dots| {
                let dots = integer_dots * panel_steps[panel].load(simd) * row_steps[index];
                visit(index, panel, dots);
            },
        );
    }

    #[inline(always)]
    fn prefetch(&self, row: u32) {
        (0..self.n_blocks.min(24)).for_each(|block| tile::prefetch(self.row(row), block));
    }

    /// Computes `direction += scale * row`, where the row is its quantization step * its integers.
    #[inline(always)]
    fn add_row<S: Simd>(&self, simd: S, row: u32, scale: f32, direction: &mut [Lanes<f32>]) {
        let scale = scale * self.steps[row as usize];
        let (blocks, _) = direction.as_chunks_mut::<2>();
        for (block, row_block) in blocks.iter_mut().zip(self.row(row)) {
            for (lanes, values) in block.iter_mut().zip(row_block.unpack(simd)) {
                lanes.store::<S>(values.mul_add(scale, lanes.load(simd)));
            }
        }
    }

    /// Returns row · `direction`. The row is its step * its integers, in blocks of 2 x 16 columns.
    #[inline(always)]
    fn dot_direction<S: Simd>(&self, simd: S, row: u32, direction: &[Lanes<f32>]) -> f32 {
        let mut sums = [f32x16::splat(simd, 0.0); 2];
        for (block, row_block) in direction.as_chunks::<2>().0.iter().zip(self.row(row)) {
            let [low, high] = row_block.unpack(simd);
            sums = [
                low.mul_add(block[0].load(simd), sums[0]),
                high.mul_add(block[1].load(simd), sums[1]),
            ];
        }
        (sums[0] + sums[1]).reduce_sum() * self.steps[row as usize]
    }

    fn clear_direction(&self, _rows: &[u32], direction: &mut [Lanes<f32>]) {
        direction.fill(Lanes::default());
    }
}

//! Dense rows, centred and rounded to 16 bits: half the memory of float32.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::space::{Change, LISTED, Space};
use crate::error::Result;
use crate::kernels::quantized::{self, CentrePanel, I16Pairs, LANES};
use crate::kernels::{Float, Lanes, range_chunks, tile};
use crate::matrix::Matrix;
use crate::parallel::{self, Cancel};
use crate::{ensure, with_simd};

/// Rows in one allocation, which the thread that rounds them is the first to touch.
const PAGE: usize = 64;

pub struct DenseSpace {
    origin: Vec<f64>,
    factor: Vec<f64>,
    width: usize,
    pages: Vec<Vec<I16Pairs>>,
    steps: Vec<f32>,
    squares: Vec<f32>,
}

/// One cluster's sum, and the same rounded.
pub struct Sum {
    exact: Vec<Lanes<f32>>,
    rounded: Vec<I16Pairs>,
    step: f32,
}

impl Sum {
    #[inline(always)]
    fn round<S: Simd>(&mut self, simd: S) -> f64 {
        let (step, square) = quantized::quantize(simd, &self.exact, &mut self.rounded);
        self.step = step;
        square.into()
    }
}

impl DenseSpace {
    /// A space without rows, which maps them to `(row - origin) * factor`. `origin` is near their mean.
    pub fn new(origin: &[f64], factor: &[f64]) -> Self {
        Self {
            origin: origin.to_vec(),
            factor: factor.to_vec(),
            width: quantized::blocks_per_row(factor.len()),
            pages: Vec::new(),
            steps: Vec::new(),
            squares: Vec::new(),
        }
    }

    /// Adds `rows`. All blocks but the last must hold whole pages.
    pub fn extend<T: Float>(&mut self, rows: Matrix<T>, cancel: &Cancel) -> Result<()> {
        let (d, width) = (rows.n_columns(), self.width);
        ensure!(
            [self.origin.len(), self.factor.len()] == [d; 2],
            "the scaling must have {d} columns"
        );
        ensure!(
            self.steps.len().is_multiple_of(PAGE),
            "blocks come in multiples of {PAGE} rows"
        );
        // Means must be read back through the very numbers that the rows went through.
        let [origin, factor] = [&mut self.origin, &mut self.factor].map(|values| {
            values
                .iter_mut()
                .for_each(|value| *value = T::from_f64(*value).to_f64());
            values
                .iter()
                .map(|&value| T::from_f64(value))
                .collect::<Vec<_>>()
        });
        let pages = parallel::try_map(range_chunks(0..rows.n_rows(), PAGE), cancel, |some| {
            let mut floats = vec![Lanes::default(); 2 * width];
            let (mut page, mut sizes) = (vec![I16Pairs::default(); some.len() * width], Vec::new());
            with_simd!(simd => for (row, output) in some.zip(page.chunks_mut(width)) {
                quantized::scale_row(rows.row(row), &origin, &factor, &mut floats);
                sizes.push(quantized::quantize(simd, &floats, output));
            });
            Ok((page, sizes))
        })?;
        for (page, sizes) in pages {
            self.pages.push(page);
            self.steps.extend(sizes.iter().map(|size| size.0));
            self.squares.extend(sizes.iter().map(|size| size.1));
        }
        Ok(())
    }

    #[inline(always)]
    fn row(&self, row: u32) -> &[I16Pairs] {
        &self.pages[row as usize / PAGE][row as usize % PAGE * self.width..][..self.width]
    }
}

impl Space for DenseSpace {
    type Sums = Vec<Sum>;
    type Packed = (Vec<CentrePanel>, Vec<Lanes<f32>>);

    fn squares(&self) -> &[f32] {
        &self.squares
    }

    fn n_lanes(&self) -> usize {
        2 * self.width
    }

    fn costs(&self) -> (usize, usize) {
        (150 + 24 * self.width, 10 + 18 * self.width)
    }

    fn resize(&self, sums: Option<Vec<Sum>>, k: usize) -> Vec<Sum> {
        let mut sums = sums.unwrap_or_default();
        sums.resize_with(k, || Sum {
            exact: vec![Lanes::default(); 2 * self.width],
            rounded: vec![I16Pairs::default(); self.width],
            step: 0.0,
        });
        sums
    }

    fn apply(&self, sums: &mut Vec<Sum>, changes: &[Change], squares: &mut [f64]) {
        let share = sums.len().div_ceil(64);
        let tasks = sums
            .chunks_mut(share)
            .zip(squares.chunks_mut(share))
            .zip((0..).step_by(share));
        parallel::map(tasks, |((sums, squares), first)| {
            let [from, to] = [first, first + share]
                .map(|end| changes.partition_point(|each| (each.cluster as usize) < end));
            with_simd!(simd => for own in changes[from..to].chunk_by(|a, b| a.cluster == b.cluster) {
                let at = own[0].cluster as usize - first;
                for (place, change) in own.iter().enumerate() {
                    self.prefetch(own.get(place + 1).unwrap_or(change).row);
                    self.add_to(simd, change.row, change.weight, &mut sums[at].exact);
                }
                squares[at] = sums[at].round(simd);
            });
        });
    }

    fn mean(&self, sums: &Vec<Sum>, cluster: usize, weight: f64, output: &mut [f64]) {
        let values = sums[cluster].exact.iter().flat_map(|lanes| lanes.iter());
        for ((to, &sum), (origin, factor)) in output
            .iter_mut()
            .zip(values)
            .zip(self.origin.iter().zip(&self.factor))
        {
            *to = origin + f64::from(sum) / (weight * factor);
        }
    }

    fn place(&self, sums: &mut Vec<Sum>, cluster: usize, point: &[f64]) -> f64 {
        quantized::scale_row(point, &self.origin, &self.factor, &mut sums[cluster].exact);
        with_simd!(simd => sums[cluster].round(simd))
    }

    fn pack(&self, sums: &Vec<Sum>) -> Self::Packed {
        parallel::map(sums.chunks(LANES), |some| {
            let mut steps = Lanes::default();
            steps
                .iter_mut()
                .zip(some)
                .for_each(|(to, sum)| *to = sum.step);
            (
                CentrePanel::new(some.iter().map(|sum| &sum.rounded[..]), self.width),
                steps,
            )
        })
        .into_iter()
        .unzip()
    }

    #[inline(always)]
    fn listed<S: Simd>(
        &self,
        simd: S,
        sums: &Vec<Sum>,
        row: u32,
        list: &[u32; LISTED],
    ) -> [f32; LISTED] {
        let mut products = [0.0; LISTED];
        for (output, four) in products
            .as_chunks_mut::<4>()
            .0
            .iter_mut()
            .zip(list.as_chunks::<4>().0)
        {
            let sum = |at: usize| &sums[four[at] as usize];
            let others = [
                &sum(0).rounded[..],
                &sum(1).rounded,
                &sum(2).rounded,
                &sum(3).rounded,
            ];
            let found = quantized::four_dot_products(simd, self.row(row), others);
            for at in 0..4 {
                output[at] = found[at] * sum(at).step * self.steps[row as usize];
            }
        }
        products
    }

    #[inline(always)]
    fn with_all<S: Simd>(
        &self,
        simd: S,
        _sums: &Vec<Sum>,
        packed: &Self::Packed,
        rows: &[u32],
        mut visit: impl FnMut(usize, usize, f32x16<S>),
    ) {
        let own: Vec<_> = rows.iter().map(|&row| self.row(row)).collect();
        let steps: Vec<_> = rows.iter().map(|&row| self.steps[row as usize]).collect();
        quantized::for_each_dot_product(
            simd,
            &own,
            &packed.0,
            #[inline(always)]
            |at, panel, products| {
                visit(at, panel, products * packed.1[panel].load(simd) * steps[at]);
            },
        );
    }

    #[inline(always)]
    fn prefetch(&self, row: u32) {
        (0..self.width.min(24)).for_each(|part| tile::prefetch(self.row(row), part));
    }

    #[inline(always)]
    fn add_to<S: Simd>(&self, simd: S, row: u32, times: f32, direction: &mut [Lanes<f32>]) {
        let times = times * self.steps[row as usize];
        for (halves, pairs) in direction
            .as_chunks_mut::<2>()
            .0
            .iter_mut()
            .zip(self.row(row))
        {
            for (lanes, values) in halves.iter_mut().zip(pairs.unpack(simd)) {
                lanes.store::<S>(values.mul_add(times, lanes.load(simd)));
            }
        }
    }

    #[inline(always)]
    fn along<S: Simd>(&self, simd: S, row: u32, direction: &[Lanes<f32>]) -> f32 {
        let mut sums = [f32x16::splat(simd, 0.0); 2];
        for (halves, pairs) in direction.as_chunks::<2>().0.iter().zip(self.row(row)) {
            let [low, high] = pairs.unpack(simd);
            sums = [
                low.mul_add(halves[0].load(simd), sums[0]),
                high.mul_add(halves[1].load(simd), sums[1]),
            ];
        }
        (sums[0] + sums[1]).reduce_sum() * self.steps[row as usize]
    }

    fn clear(&self, _rows: &[u32], direction: &mut [Lanes<f32>]) {
        direction.fill(Lanes::default());
    }
}

//! The bindings of `speciate._core.genetic`. Python allocates the large output arrays, so that
//! running out of memory raises a `MemoryError` and does not abort the process.

use numpy::ndarray::Dimension;
use numpy::{
    Element, IntoPyArray, PyReadonlyArray2, PyReadwriteArray, PyReadwriteArray1, PyReadwriteArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::arrays::{Output, Vector, matrix, values};
use super::run::run;
use crate::clustering::classic;
use crate::ensure;
use crate::genetic::{GeneBounds, crossover, mutation, selection};

/// The cost of one random draw or one `powf`, in the arithmetic steps that [`run`] counts.
const DRAW_COST: usize = 10;

/// The values of an output array as a mutable slice, in row-major order.
fn output_slice<'a, T: Element, D: Dimension>(
    array: &'a mut PyReadwriteArray<'_, T, D>,
) -> PyResult<&'a mut [T]> {
    ensure!(array.is_c_contiguous(), "The output must be C-contiguous.");
    Ok(array.as_slice_mut()?)
}

/// Returns the sorted indices of the fittest and of all with fitness > u max(fitness), u uniform.
#[pyfunction]
fn modified_roulette(fitness: Vector<'_>, seed: u64) -> PyResult<Output<'_, usize>> {
    let py = fitness.py();
    let fitness = values(&fitness)?;
    let survivors = py.detach(|| selection::modified_roulette(fitness, seed))?;
    Ok(survivors.into_pyarray(py))
}

/// Fills `chosen` with indices, each of the fittest among `size` random individuals.
#[pyfunction]
fn tournament(
    py: Python<'_>,
    fitness: Vector<'_>,
    size: usize,
    mut chosen: PyReadwriteArray1<'_, usize>,
    seed: u64,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (fitness, chosen) = (values(&fitness)?, output_slice(&mut chosen)?);
    let cost = (DRAW_COST * chosen.len()).saturating_mul(size);
    run(py, n_threads, cost, |cancel| {
        selection::tournament(fitness, size, chosen, seed, cancel)
    })
}

/// Fills `chosen` with indices that are drawn in proportion to their rank in `fitness`.
#[pyfunction]
fn rank(
    py: Python<'_>,
    fitness: Vector<'_>,
    mut chosen: PyReadwriteArray1<'_, usize>,
    seed: u64,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (fitness, chosen) = (values(&fitness)?, output_slice(&mut chosen)?);
    let cost = 2 * DRAW_COST * chosen.len(); // Each choice takes two draws.
    run(py, n_threads, cost, |cancel| {
        selection::rank(fitness, chosen, seed, cancel)
    })
}

macro_rules! bind_breeding {
    ($name:ident, $operator:path) => {
        /// Fills `offspring` by crossover or mutation of random `parents`, one chromosome per row.
        #[pyfunction]
        fn $name(
            py: Python<'_>,
            parents: PyReadonlyArray2<'_, f64>,
            mut offspring: PyReadwriteArray2<'_, f64>,
            seed: u64,
            n_threads: Option<usize>,
        ) -> PyResult<()> {
            let draw_cost = 4 * DRAW_COST * offspring.shape()[0]; // About four draws per child.
            let (parents, offspring) = (matrix(&parents)?, output_slice(&mut offspring)?);
            run(py, n_threads, draw_cost + offspring.len(), |cancel| {
                $operator(parents, offspring, seed, cancel)
            })
        }
    };
}

/// Binds an operator with bounds. `$gene_cost` estimates the arithmetic operations for one gene.
macro_rules! bind_bounded {
    ($name:ident, $operator:path, $gene_cost:expr) => {
        /// Crosses or mutates `population` in place, with probability `rate`. A larger `eta` gives
        /// smaller changes. `bounds` has shape (2, n_genes): the lower bounds, then the upper ones.
        #[pyfunction]
        fn $name(
            py: Python<'_>,
            mut population: PyReadwriteArray2<'_, f64>,
            bounds: PyReadonlyArray2<'_, f64>,
            rate: f64,
            eta: f64,
            seed: u64,
            n_threads: Option<usize>,
        ) -> PyResult<()> {
            let bounds = values(&bounds)?;
            let (low, high) = bounds.split_at(bounds.len() / 2);
            let population = output_slice(&mut population)?;
            let bounds = GeneBounds::new(low, high)?;
            run(py, n_threads, $gene_cost * population.len(), |cancel| {
                $operator(population, bounds, rate, eta, seed, cancel)
            })
        }
    };
}

bind_breeding!(two_point_crossover, crossover::two_point);
bind_breeding!(proportional_mutation, mutation::proportional);
bind_bounded!(
    simulated_binary_crossover,
    crossover::simulated_binary,
    2 * DRAW_COST
);
bind_bounded!(polynomial_mutation, mutation::polynomial, DRAW_COST / 2);

/// The selection step of Nopiah et al.'s genetic clustering, with fitness = 1 / inertia. Returns
/// the surviving chromosomes as one flat array, with the fittest first, and the lowest inertia.
#[pyfunction]
fn classic_survive<'py>(
    py: Python<'py>,
    population: PyReadonlyArray2<'py, f64>,
    inertia: Vector<'py>,
    max_survivors: usize,
    seed: u64,
) -> PyResult<(Output<'py>, f64)> {
    let (population, inertia) = (matrix(&population)?, values(&inertia)?);
    let survivors = py.detach(|| classic::survive(population, inertia, max_survivors, seed))?;
    Ok((survivors.genes.into_pyarray(py), survivors.best_inertia))
}

/// Fills `next` with the survivors, `n_children` crossover children, then mutated copies of both.
#[pyfunction]
fn classic_breed(
    py: Python<'_>,
    survivors: PyReadonlyArray2<'_, f64>,
    n_children: usize,
    mut next: PyReadwriteArray2<'_, f64>,
    seed: u64,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (survivors, next) = (matrix(&survivors)?, output_slice(&mut next)?);
    run(py, n_threads, next.len(), |cancel| {
        classic::breed(survivors, n_children, next, seed, cancel)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: classic_survive, classic_breed, modified_roulette, tournament, rank,
        two_point_crossover, proportional_mutation, simulated_binary_crossover, polynomial_mutation)
}

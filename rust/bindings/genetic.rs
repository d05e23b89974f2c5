//! `speciate._core.genetic`. Results go into arrays that Python allocates, so that a size beyond
//! memory is a `MemoryError` and not an abort.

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
use crate::genetic::{Bounds, crossover, mutation, selection};

/// The cost of a random draw or a power, in the arithmetic steps that [`run`] counts.
const DRAW: usize = 10;

fn output<'a, T: Element, D: Dimension>(
    array: &'a mut PyReadwriteArray<'_, T, D>,
) -> PyResult<&'a mut [T]> {
    ensure!(array.is_c_contiguous(), "the output must be C-contiguous");
    Ok(array.as_slice_mut()?)
}

#[pyfunction]
fn modified_roulette<'py>(
    py: Python<'py>,
    fitness: Vector<'py>,
    seed: u64,
) -> PyResult<Output<'py, usize>> {
    let fitness = values(&fitness)?;
    let survivors = py.detach(|| selection::modified_roulette(fitness, seed))?;
    Ok(survivors.into_pyarray(py))
}

#[pyfunction]
fn tournament(
    py: Python<'_>,
    fitness: Vector<'_>,
    size: usize,
    mut chosen: PyReadwriteArray1<'_, usize>,
    seed: u64,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (fitness, chosen) = (values(&fitness)?, output(&mut chosen)?);
    let steps = (DRAW * chosen.len()).saturating_mul(size);
    run(py, n_threads, steps, |cancel| {
        selection::tournament(fitness, size, chosen, seed, cancel)
    })
}

#[pyfunction]
fn rank(
    py: Python<'_>,
    fitness: Vector<'_>,
    mut chosen: PyReadwriteArray1<'_, usize>,
    seed: u64,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (fitness, chosen) = (values(&fitness)?, output(&mut chosen)?);
    run(py, n_threads, 2 * DRAW * chosen.len(), |cancel| {
        selection::rank(fitness, chosen, seed, cancel)
    })
}

/// Binds an operator that fills `offspring` from `parents`.
macro_rules! bind_breeding {
    ($name:ident, $operator:path) => {
        #[pyfunction]
        fn $name(
            py: Python<'_>,
            parents: PyReadonlyArray2<'_, f64>,
            mut offspring: PyReadwriteArray2<'_, f64>,
            seed: u64,
            n_threads: Option<usize>,
        ) -> PyResult<()> {
            let draws = 4 * DRAW * offspring.shape()[0];
            let (parents, offspring) = (matrix(&parents)?, output(&mut offspring)?);
            run(py, n_threads, draws + offspring.len(), |cancel| {
                $operator(parents, offspring, seed, cancel)
            })
        }
    };
}

/// Binds an operator that changes `population` in place, within `bounds` (a low and a high row).
macro_rules! bind_bounded {
    ($name:ident, $operator:path, $steps_a_gene:expr) => {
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
            let ends = values(&bounds)?;
            let (low, high) = ends.split_at(ends.len() / 2);
            let (population, bounds) = (output(&mut population)?, Bounds::new(low, high)?);
            run(py, n_threads, $steps_a_gene * population.len(), |cancel| {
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
    2 * DRAW
);
bind_bounded!(polynomial_mutation, mutation::polynomial, DRAW / 2);

/// The survivors' genes end to end, the fittest first, and the lowest inertia.
#[pyfunction]
fn classic_survive<'py>(
    py: Python<'py>,
    population: PyReadonlyArray2<'py, f64>,
    inertia: Vector<'py>,
    room: usize,
    seed: u64,
) -> PyResult<(Output<'py>, f64)> {
    let (population, inertia) = (matrix(&population)?, values(&inertia)?);
    let survivors = py.detach(|| classic::survive(population, inertia, room, seed))?;
    Ok((survivors.genes.into_pyarray(py), survivors.best_inertia))
}

#[pyfunction]
fn classic_breed(
    py: Python<'_>,
    survivors: PyReadonlyArray2<'_, f64>,
    n_children: usize,
    mut next: PyReadwriteArray2<'_, f64>,
    seed: u64,
    n_threads: Option<usize>,
) -> PyResult<()> {
    let (survivors, next) = (matrix(&survivors)?, output(&mut next)?);
    run(py, n_threads, next.len(), |cancel| {
        classic::breed(survivors, n_children, next, seed, cancel)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(classic_survive, module)?)?;
    module.add_function(wrap_pyfunction!(classic_breed, module)?)?;
    module.add_function(wrap_pyfunction!(modified_roulette, module)?)?;
    module.add_function(wrap_pyfunction!(tournament, module)?)?;
    module.add_function(wrap_pyfunction!(rank, module)?)?;
    module.add_function(wrap_pyfunction!(two_point_crossover, module)?)?;
    module.add_function(wrap_pyfunction!(proportional_mutation, module)?)?;
    module.add_function(wrap_pyfunction!(simulated_binary_crossover, module)?)?;
    module.add_function(wrap_pyfunction!(polynomial_mutation, module)?)
}

//! `speciate._core.fatigue`. A record arrives with one channel a row.
//!
//! Large results are written into arrays that NumPy allocates, since it asks for huge pages.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Output, Vector, matrix, values};
use super::run::run;
use crate::fatigue::curves::{self, Correction, Curve, StrainLife, StressLife};
use crate::fatigue::rainflow::{Cycles, Residue};
use crate::fatigue::{damage, joins, motion, segments, selection, spikes, statistics};
use crate::{ensure, parallel};

type Record<'py> = PyReadonlyArray2<'py, f64>;
type Indices<'py> = PyReadonlyArray1<'py, usize>;
type Table<'py, T> = Bound<'py, PyArray2<T>>;

/// A life curve whose constants Python has checked.
#[pyclass(frozen, module = "speciate._core.fatigue")]
struct Model(curves::Model);

#[pyfunction]
fn stress_life(
    knee: [f64; 2],
    slopes: [f64; 2],
    cutoff_range: f64,
    ultimate: f64,
    zero: f64,
    gate: f64,
) -> Model {
    let ([knee_range, knee_damage], [slope, lower_slope]) = (knee, slopes);
    let curve = Curve::Stress(StressLife {
        knee_range,
        knee_damage,
        slope,
        lower_slope,
        cutoff_range,
        ultimate,
        zero,
    });
    Model(curves::Model { curve, gate })
}

#[pyfunction]
fn strain_life(
    constants: [f64; 7],
    correction: Option<&str>,
    unit: f64,
    zero: f64,
    gate: f64,
) -> Model {
    let [e, sf, b, ef, c, k, n] = constants;
    let curve = Curve::Strain(StrainLife {
        modulus: e,
        strength: sf,
        strength_exponent: b,
        ductility: ef,
        ductility_exponent: c,
        cyclic_strength: k,
        hardening_exponent: n,
        correction: match correction {
            Some("morrow") => Correction::Morrow,
            Some("swt") => Correction::SmithWatsonTopper,
            _ => Correction::None,
        },
        unit,
        zero,
    });
    Model(curves::Model { curve, gate })
}

fn residue(repeat: bool) -> Residue {
    if repeat {
        Residue::Repeat
    } else {
        Residue::Half
    }
}

/// A channel's cycles, and its extremes, by which the caller tells whether it could be counted.
type Count<'py> = (Output<'py, u64>, (f64, f64));

#[pyfunction]
fn rainflow<'py>(py: Python<'py>, record: Record, repeat: bool) -> PyResult<Vec<Count<'py>>> {
    let record = matrix(&record)?;
    let steps = 4 * record.values().len();
    let counts = run(py, None, steps, |cancel| {
        let count = |channel| Cycles::count(channel, residue(repeat), cancel);
        parallel::try_map(record.rows(), cancel, count)
    })?;
    let table = |cycles: Cycles| {
        let table = PyArray1::zeros(py, 5 * cycles.n_rows(), false);
        let mut guard = table.readwrite();
        let rows = guard.as_slice_mut()?.as_chunks_mut().0;
        run(py, None, 16 * rows.len(), |cancel| {
            cycles.write(rows, cancel)
        })?;
        Ok((table, cycles.extremes().into()))
    };
    counts.into_iter().map(table).collect()
}

#[pyfunction]
fn segment_damage<'py>(
    py: Python<'py>,
    record: Record,
    models: Vec<PyRef<Model>>,
    repeat: bool,
    boundaries: Indices,
) -> PyResult<Table<'py, f64>> {
    let (record, boundaries) = (matrix(&record)?, values(&boundaries)?);
    let models: Vec<_> = models.iter().map(|model| model.0).collect();
    let shape = [record.n_rows(), boundaries.len().saturating_sub(1)];
    let table = PyArray2::zeros(py, shape, false);
    let mut guard = table.readwrite();
    let (damages, residue) = (guard.as_slice_mut()?, residue(repeat));
    run(py, None, 4 * record.values().len(), |cancel| {
        damage::segment_damage(record, &models, residue, boundaries, damages, cancel)
    })?;
    Ok(table)
}

#[pyfunction]
fn segment_statistics<'py>(
    py: Python<'py>,
    record: Record,
    boundaries: Indices,
) -> PyResult<Output<'py>> {
    let (record, boundaries) = (matrix(&record)?, values(&boundaries)?);
    let segments = run(py, None, record.values().len(), |cancel| {
        statistics::segment_statistics(record, boundaries, cancel)
    })?;
    let fields = segments.into_iter().flat_map(|of| {
        let values = [of.minimum, of.maximum, of.mean, of.variance, of.kurtosis];
        let changes = [of.rms_step, of.rms_bend, of.largest_step, of.largest_bend];
        values.into_iter().chain(changes)
    });
    Ok(PyArray1::from_iter(py, fields))
}

#[pyfunction]
fn peak_valley<'py>(
    py: Python<'py>,
    record: Record,
    n_segments: usize,
    min_length: usize,
) -> PyResult<Output<'py, usize>> {
    let record = matrix(&record)?;
    let boundaries = run(py, None, 2 * record.values().len(), |cancel| {
        segments::peak_valley(record, n_segments, min_length, cancel)
    })?;
    Ok(PyArray1::from_vec(py, boundaries))
}

#[pyfunction]
fn find_spikes<'py>(
    py: Python<'py>,
    channel: Vector,
    least_leap: f64,
) -> PyResult<Output<'py, usize>> {
    let channel = values(&channel)?;
    let samples = run(py, None, channel.len(), |cancel| {
        spikes::spikes(channel, least_leap, cancel)
    })?;
    Ok(PyArray1::from_vec(py, samples))
}

#[pyfunction]
fn select<'py>(
    py: Python<'py>,
    damages: Record,
    prices: Vector,
    join_cost: f64,
) -> PyResult<(Output<'py, bool>, Output<'py>)> {
    let (damages, prices) = (matrix(&damages)?, values(&prices)?);
    let mut keep = vec![false; damages.n_columns()];
    let steps = damages.values().len() + 4 * keep.len();
    let kept = run(py, None, steps, |cancel| {
        selection::select(damages, prices, join_cost, &mut keep, cancel)
    })?;
    Ok((PyArray1::from_vec(py, keep), PyArray1::from_vec(py, kept)))
}

#[pyfunction]
fn join<'py>(
    py: Python<'py>,
    record: Record,
    pieces: PyReadonlyArray2<usize>,
    least: Indices,
    roughness: Vec<[joins::Roughness; 2]>,
    motions: Vec<Option<(Vector, f64, [f64; 2])>>,
) -> PyResult<(Table<'py, f64>, Output<'py, usize>)> {
    let (record, least) = (matrix(&record)?, values(&least)?);
    let pieces = values(&pieces)?.as_chunks().0;
    let mut channels = Vec::new();
    for ((samples, roughness), given) in record.rows().zip(roughness).zip(&motions) {
        let motion = match *given {
            Some((ref moved, largest_push, range)) => Some(joins::Motion {
                displacement: values(moved)?,
                largest_push,
                range,
            }),
            None => None,
        };
        channels.push(joins::Channel {
            samples,
            roughness,
            motion,
        });
    }
    let lengths = run(py, None, 4 * record.values().len(), |cancel| {
        ensure!(
            channels.len() == record.n_rows(),
            "give limits for each channel"
        );
        joins::join_lengths(&channels, pieces, least, cancel)
    })?;
    let kept: usize = pieces.iter().map(|[start, stop]| stop - start).sum();
    let shape = [record.n_rows(), kept + lengths.iter().sum::<usize>()];
    let table = PyArray2::zeros(py, shape, false);
    let mut guard = table.readwrite();
    let joined = guard.as_slice_mut()?;
    run(py, None, joined.len(), |cancel| {
        joins::join(&channels, pieces, &lengths, joined, cancel)
    })?;
    Ok((table, PyArray1::from_vec(py, lengths)))
}

/// The damage of one cycle of each range and mean.
#[pyfunction]
fn cycle_damage<'py>(
    py: Python<'py>,
    model: PyRef<Model>,
    ranges: Vector,
    means: Vector,
) -> PyResult<Output<'py, f64>> {
    let (model, cycles) = (model.0, values(&ranges)?.iter().zip(values(&means)?));
    let damages = run(py, None, 10 * cycles.len(), |_| {
        let has_memory =
            matches!(model.curve, Curve::Strain(curve) if curve.correction != Correction::None);
        ensure!(
            !has_memory,
            "a strain-life correction needs the order of the cycles: give the signal"
        );
        Ok(
            crate::with_simd!(_ => model.damage(cycles.clone().map(|(&range, &mean)| [range, mean]), &[])),
        )
    })?;
    Ok(PyArray1::from_vec(py, damages))
}

#[pyfunction]
fn displacement<'py>(
    py: Python<'py>,
    channel: Vector,
    mean: f64,
    cutoff: f64,
) -> PyResult<Output<'py, f64>> {
    let channel = values(&channel)?;
    let output = PyArray1::zeros(py, channel.len(), false);
    let mut guard = output.readwrite();
    let moved = guard.as_slice_mut()?;
    py.detach(|| motion::displacement(channel, mean, cutoff, moved));
    Ok(output)
}

#[pyfunction]
fn response<'py>(
    py: Python<'py>,
    channel: Vector,
    mean: f64,
    oscillator: (f64, f64),
) -> PyResult<Output<'py, f64>> {
    let channel = values(&channel)?;
    let output = PyArray1::zeros(py, channel.len(), false);
    let mut guard = output.readwrite();
    let positions = guard.as_slice_mut()?;
    py.detach(|| motion::response(channel, mean, oscillator, positions));
    Ok(output)
}

#[pyfunction]
fn exposures<'py>(
    py: Python<'py>,
    playing: (Vector, Vector),
    level: [f64; 2],
    frequencies: Vector,
    damping: f64,
    power: i32,
    boundaries: Indices,
) -> PyResult<Output<'py, f64>> {
    let (playing, bank, boundaries) = (
        [values(&playing.0)?, values(&playing.1)?],
        (values(&frequencies)?, damping),
        values(&boundaries)?,
    );
    let sums = run(py, None, playing[1].len() * bank.0.len(), |cancel| {
        motion::exposures(playing, level, bank, power, boundaries, cancel)
    })?;
    Ok(PyArray1::from_vec(py, sums))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Model>()?;
    module.add_function(wrap_pyfunction!(stress_life, module)?)?;
    module.add_function(wrap_pyfunction!(strain_life, module)?)?;
    module.add_function(wrap_pyfunction!(rainflow, module)?)?;
    module.add_function(wrap_pyfunction!(segment_damage, module)?)?;
    module.add_function(wrap_pyfunction!(segment_statistics, module)?)?;
    module.add_function(wrap_pyfunction!(peak_valley, module)?)?;
    module.add_function(wrap_pyfunction!(find_spikes, module)?)?;
    module.add_function(wrap_pyfunction!(select, module)?)?;
    module.add_function(wrap_pyfunction!(cycle_damage, module)?)?;
    module.add_function(wrap_pyfunction!(displacement, module)?)?;
    module.add_function(wrap_pyfunction!(response, module)?)?;
    module.add_function(wrap_pyfunction!(exposures, module)?)?;
    module.add_function(wrap_pyfunction!(join, module)?)
}

//! `speciate._core.fatigue`. A record has shape (n_channels, n_samples).
//!
//! Large results are written into arrays that NumPy allocates, because NumPy requests huge pages.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Output, Vector, matrix, values};
use super::run::run;
use crate::fatigue::curves::{self, Correction, Curve, StrainLife, StressLife};
use crate::fatigue::rainflow::{Cycles, Residue};
use crate::fatigue::{damage, joins, motion, segments, selection, spikes, statistics};
use crate::{ensure, parallel};

type RecordArray<'py> = PyReadonlyArray2<'py, f64>;
type Indices<'py> = PyReadonlyArray1<'py, usize>;
type Table<'py, T> = Bound<'py, PyArray2<T>>;

/// A stress-life or strain-life curve. Python has already validated its constants.
#[pyclass(frozen, module = "speciate._core.fatigue")]
struct DamageModel(curves::DamageModel);

#[pyfunction]
fn stress_life(
    knee: [f64; 2],
    slopes: [f64; 2],
    cutoff_range: f64,
    ultimate_strength: f64,
    zero: f64,
    gate: f64,
) -> DamageModel {
    let ([knee_range, knee_damage], [slope, lower_slope]) = (knee, slopes);
    let curve = Curve::Stress(StressLife {
        knee_range,
        knee_damage,
        slope,
        lower_slope,
        cutoff_range,
        ultimate_strength,
        zero,
    });
    DamageModel(curves::DamageModel { curve, gate })
}

/// `constants` are E, sf', b, ef', c, K' and n'.
#[pyfunction]
fn strain_life(
    constants: [f64; 7],
    correction: Option<&str>,
    strain_per_unit: f64,
    zero: f64,
    gate: f64,
) -> DamageModel {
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
        strain_per_unit,
        zero,
    });
    DamageModel(curves::DamageModel { curve, gate })
}

fn residue(repeat: bool) -> Residue {
    if repeat {
        Residue::Repeat
    } else {
        Residue::Half
    }
}

/// A channel's cycles, with five words per cycle, and its minimum and maximum for validation.
type ChannelCycles<'py> = (Output<'py, u64>, (f64, f64));

#[pyfunction]
fn rainflow<'py>(
    py: Python<'py>,
    record: RecordArray,
    repeat: bool,
) -> PyResult<Vec<ChannelCycles<'py>>> {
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
    record: RecordArray,
    models: Vec<PyRef<DamageModel>>,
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

/// Nine statistics per channel and segment, in the order of `_STATISTICS` in fatigue/record.py.
#[pyfunction]
fn segment_statistics<'py>(
    py: Python<'py>,
    record: RecordArray,
    boundaries: Indices,
) -> PyResult<Output<'py>> {
    let (record, boundaries) = (matrix(&record)?, values(&boundaries)?);
    let segments = run(py, None, record.values().len(), |cancel| {
        statistics::segment_statistics(record, boundaries, cancel)
    })?;
    let fields = segments.into_iter().flat_map(|s| {
        let values = [s.minimum, s.maximum, s.mean, s.variance, s.kurtosis];
        let roughness = [s.rms_step, s.rms_curvature, s.max_step, s.max_curvature];
        values.into_iter().chain(roughness)
    });
    Ok(PyArray1::from_iter(py, fields))
}

#[pyfunction]
fn peak_valley<'py>(
    py: Python<'py>,
    record: RecordArray,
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
    threshold: f64,
) -> PyResult<Output<'py, usize>> {
    let channel = values(&channel)?;
    let samples = run(py, None, channel.len(), |cancel| {
        spikes::find_spikes(channel, threshold, cancel)
    })?;
    Ok(PyArray1::from_vec(py, samples))
}

/// Returns a mask of the windows to keep, and the damage that they hold on each channel.
#[pyfunction]
fn select<'py>(
    py: Python<'py>,
    damages: RecordArray,
    multipliers: Vector,
    join_cost: f64,
) -> PyResult<(Output<'py, bool>, Output<'py>)> {
    let (damages, multipliers) = (matrix(&damages)?, values(&multipliers)?);
    let mut keep = vec![false; damages.n_columns()];
    let steps = damages.values().len() + 4 * keep.len();
    let kept = run(py, None, steps, |cancel| {
        selection::select(damages, multipliers, join_cost, &mut keep, cancel)
    })?;
    Ok((PyArray1::from_vec(py, keep), PyArray1::from_vec(py, kept)))
}

/// Returns the joined record, and the length of the join after each piece. A channel's
/// `roughness_limits` are its RMS step, RMS curvature, maximum step and maximum curvature.
#[pyfunction]
fn join<'py>(
    py: Python<'py>,
    record: RecordArray,
    pieces: PyReadonlyArray2<usize>,
    min_lengths: Indices,
    roughness_limits: Vec<[f64; 4]>,
    displacement_blends: Vec<Option<(Vector, f64, [f64; 2])>>,
) -> PyResult<(Table<'py, f64>, Output<'py, usize>)> {
    let (record, min_lengths) = (matrix(&record)?, values(&min_lengths)?);
    let pieces = values(&pieces)?.as_chunks().0;
    let mut channels = Vec::new();
    let roughness = |step, curvature| joins::Roughness { step, curvature };
    for ((samples, limits), blend) in record
        .rows()
        .zip(roughness_limits)
        .zip(&displacement_blends)
    {
        let [rms_step, rms_curvature, max_step, max_curvature] = limits;
        let displacement_blend = match *blend {
            Some((ref displacement, max_correction, extremes)) => Some(joins::DisplacementBlend {
                displacement: values(displacement)?,
                max_correction,
                extremes,
            }),
            None => None,
        };
        channels.push(joins::Channel {
            samples,
            typical_roughness: roughness(rms_step, rms_curvature),
            max_roughness: roughness(max_step, max_curvature),
            displacement_blend,
        });
    }
    let lengths = run(py, None, 4 * record.values().len(), |cancel| {
        ensure!(
            channels.len() == record.n_rows(),
            "Expected limits for every channel."
        );
        joins::join_lengths(&channels, pieces, min_lengths, cancel)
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
    model: PyRef<DamageModel>,
    ranges: Vector,
    means: Vector,
) -> PyResult<Output<'py, f64>> {
    let (model, cycles) = (model.0, values(&ranges)?.iter().zip(values(&means)?));
    let damages = run(py, None, 10 * cycles.len(), |_| {
        let needs_history =
            matches!(model.curve, Curve::Strain(curve) if curve.correction != Correction::None);
        ensure!(
            !needs_history,
            "A strain-life mean-stress correction needs the order of the cycles, which a table of \
             cycles does not have. Use the load record, or a model without the correction."
        );
        let cycles = cycles.map(|(&range, &mean)| [range, mean]);
        Ok(crate::with_simd!(_ => model.damage(cycles.clone(), &[])))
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
    let samples = guard.as_slice_mut()?;
    py.detach(|| motion::displacement(channel, mean, cutoff, samples));
    Ok(output)
}

#[pyfunction]
fn sdof_response<'py>(
    py: Python<'py>,
    channel: Vector,
    mean: f64,
    frequency: f64,
    damping: f64,
) -> PyResult<Output<'py, f64>> {
    let channel = values(&channel)?;
    let output = PyArray1::zeros(py, channel.len(), false);
    let mut guard = output.readwrite();
    let positions = guard.as_slice_mut()?;
    py.detach(|| motion::sdof_response(channel, mean, frequency, damping, positions));
    Ok(output)
}

/// `excitation` is (lead-in, samples), and `normalisation` is (mean, scale).
#[pyfunction]
fn response_moments<'py>(
    py: Python<'py>,
    excitation: (Vector, Vector),
    normalisation: [f64; 2],
    frequencies: Vector,
    damping: f64,
    order: i32,
    boundaries: Indices,
) -> PyResult<Output<'py, f64>> {
    let (lead_in, samples) = (values(&excitation.0)?, values(&excitation.1)?);
    let (frequencies, boundaries) = (values(&frequencies)?, values(&boundaries)?);
    let sums = run(py, None, samples.len() * frequencies.len(), |cancel| {
        let (input, bank) = ([lead_in, samples], (frequencies, damping));
        motion::response_moments(input, normalisation, bank, order, boundaries, cancel)
    })?;
    Ok(PyArray1::from_vec(py, sums))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<DamageModel>()?;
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
    module.add_function(wrap_pyfunction!(sdof_response, module)?)?;
    module.add_function(wrap_pyfunction!(response_moments, module)?)?;
    module.add_function(wrap_pyfunction!(join, module)?)
}

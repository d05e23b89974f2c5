//! `speciate._core.fatigue`. A record has shape (n_channels, n_samples), and its segment i is the
//! samples `boundaries[i]..boundaries[i + 1]`.

use numpy::ndarray::IntoDimension;
use numpy::{
    Element, PyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
};
use pyo3::prelude::*;

use super::arrays::{Output, Vector, matrix, values};
use super::run::{ALL_CORES, run};
use crate::fatigue::curves::{self, Correction, Curve, StrainLife, StressLife};
use crate::fatigue::rainflow::{Cycles, Residue};
use crate::fatigue::{damage, joins, motion, segments, selection, spikes, statistics};
use crate::{ensure, parallel};

type RecordArray<'py> = PyReadonlyArray2<'py, f64>;
type Indices<'py> = PyReadonlyArray1<'py, usize>;
type Table<'py, T> = Bound<'py, PyArray2<T>>;

/// Returns a new array whose values `fill` has written in C order. NumPy allocates it, because
/// NumPy requests huge memory pages, which are faster for large results.
fn filled_array<T: Element, Shape: IntoDimension>(
    py: Python<'_>,
    shape: Shape,
    fill: impl FnOnce(&mut [T]) -> PyResult<()>,
) -> PyResult<Bound<'_, PyArray<T, Shape::Dim>>> {
    let is_fortran = false;
    let array = PyArray::zeros(py, shape, is_fortran);
    fill(array.readwrite().as_slice_mut()?)?;
    Ok(array)
}

/// A stress-life or strain-life curve. Python has already validated its constants.
#[pyclass(frozen, module = "speciate._core.fatigue")]
struct DamageModel(curves::DamageModel);

/// Creates an S-N model. `knee` is [range, damage per cycle], and `slopes` is [above, below] it.
/// `zero` is the reading at no load. Ranges below `gate`, or `cutoff_range` after Goodman's
/// correction, do no damage.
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

/// Creates a strain-life model from the Coffin-Manson and Ramberg-Osgood constants. The strain is
/// `(reading - zero) * strain_per_unit`. Ranges below `gate` do no damage.
#[pyfunction]
fn strain_life(
    constants: [f64; 7], // [E, sf', b, ef', c, K', n']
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

/// How to count the reversals that close no cycle: as in a repeated record, or as half cycles.
fn residue(repeat: bool) -> Residue {
    if repeat {
        Residue::Repeat
    } else {
        Residue::Half
    }
}

/// A channel's flattened table of cycles, and its (minimum, maximum).
type ChannelCycles<'py> = (Output<'py, u64>, (f64, f64));

/// Counts the rainflow cycles of each channel. A cycle takes five 64-bit words: its range, mean and
/// count as the bits of floats, and then the sample indices of its two reversals.
#[pyfunction]
fn rainflow(record: RecordArray<'_>, repeat: bool) -> PyResult<Vec<ChannelCycles<'_>>> {
    let py = record.py();
    let record = matrix(&record)?;
    let cost = 4 * record.values().len(); // About 4 operations per sample.
    let counts = run(py, ALL_CORES, cost, |cancel| {
        let count = |channel| Cycles::count(channel, residue(repeat), cancel);
        parallel::try_map(record.rows(), cancel, count)
    })?;
    let table = |cycles: Cycles| {
        let table = filled_array(py, 5 * cycles.n_cycles(), |words| {
            let (rows, _) = words.as_chunks_mut::<5>();
            let cost = 16 * rows.len(); // About 16 operations per cycle.
            run(py, ALL_CORES, cost, |cancel| cycles.write(rows, cancel))
        })?;
        Ok((table, cycles.extremes().into())) // The extremes are the channel's (min, max).
    };
    counts.into_iter().map(table).collect()
}

/// Returns the Miner damage of each segment, with shape (n_channels, n_segments). Each channel is
/// counted as a whole, and half of a cycle's damage goes to the segment of each of its reversals.
#[pyfunction]
fn segment_damage<'py>(
    py: Python<'py>,
    record: RecordArray,
    models: Vec<PyRef<DamageModel>>,
    repeat: bool, // Close the residue as if the record repeated, or else count half cycles.
    boundaries: Indices,
) -> PyResult<Table<'py, f64>> {
    let (record, boundaries) = (matrix(&record)?, values(&boundaries)?);
    let models: Vec<_> = models.iter().map(|model| model.0).collect();
    let (n_channels, n_segments) = (record.n_rows(), boundaries.len().saturating_sub(1));
    let cost = 4 * record.values().len(); // About 4 operations per sample.
    filled_array(py, [n_channels, n_segments], |output| {
        run(py, ALL_CORES, cost, |cancel| {
            damage::segment_damage(record, &models, residue(repeat), boundaries, output, cancel)
        })
    })
}

/// Returns the statistics of each segment, flattened from shape (n_channels, n_segments, 9). Their
/// order must match `_STATISTICS` in fatigue/record.py.
#[pyfunction]
fn segment_statistics<'py>(record: RecordArray<'py>, boundaries: Indices) -> PyResult<Output<'py>> {
    let py = record.py();
    let (record, boundaries) = (matrix(&record)?, values(&boundaries)?);
    let segments = run(py, ALL_CORES, record.values().len(), |cancel| {
        statistics::segment_statistics(record, boundaries, cancel)
    })?;
    let fields = segments.into_iter().flat_map(|s| {
        let values = [s.minimum, s.maximum, s.mean, s.variance, s.kurtosis];
        let roughness = [s.rms_step, s.rms_curvature, s.max_step, s.max_curvature];
        values.into_iter().chain(roughness)
    });
    Ok(PyArray1::from_iter(py, fields))
}

/// Returns the boundaries of at most `n_segments` nearly linear segments, cut at peaks and valleys.
#[pyfunction]
fn peak_valley(
    record: RecordArray<'_>,
    n_segments: usize,
    min_length: usize,
) -> PyResult<Output<'_, usize>> {
    let py = record.py();
    let record = matrix(&record)?;
    let cost = 2 * record.values().len(); // About 2 operations per sample.
    let boundaries = run(py, ALL_CORES, cost, |cancel| {
        segments::peak_valley(record, n_segments, min_length, cancel)
    })?;
    Ok(PyArray1::from_vec(py, boundaries))
}

/// Returns the indices of the samples that jump away by more than `threshold` and straight back.
#[pyfunction]
fn find_spikes(channel: Vector<'_>, threshold: f64) -> PyResult<Output<'_, usize>> {
    let py = channel.py();
    let channel = values(&channel)?;
    let samples = run(py, ALL_CORES, channel.len(), |cancel| {
        spikes::find_spikes(channel, threshold, cancel)
    })?;
    Ok(PyArray1::from_vec(py, samples))
}

/// Chooses the time windows that maximise Σ (multiplier * damage - 1), less `join_cost` per cut.
/// `damages` has shape (n_channels, n_windows). Returns the mask, and each channel's kept damage.
#[pyfunction]
fn select<'py>(
    py: Python<'py>,
    damages: RecordArray,
    multipliers: Vector,
    join_cost: f64,
) -> PyResult<(Output<'py, bool>, Output<'py>)> {
    let (damages, multipliers) = (matrix(&damages)?, values(&multipliers)?);
    let n_windows = damages.n_columns();
    let mut keep = vec![false; n_windows];
    let cost = damages.values().len() + 4 * n_windows; // Deciding on a window costs about 4.
    let kept = run(py, ALL_CORES, cost, |cancel| {
        selection::select(damages, multipliers, join_cost, &mut keep, cancel)
    })?;
    Ok((PyArray1::from_vec(py, keep), PyArray1::from_vec(py, kept)))
}

/// Concatenates the `pieces` ([start, stop] sample ranges) of a record, with a smooth cross-fade
/// between neighbours. Returns the new record, and the length of the cross-fade after each piece.
/// Per channel, `roughness_limits` bounds a fade's first (step) and second (curvature) differences,
/// and `displacement_blends` has the data to fade an acceleration without drift, or else `None`.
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
    let settings = roughness_limits.into_iter().zip(&displacement_blends);
    for (samples, (limits, blend)) in record.rows().zip(settings) {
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
    let n_channels = record.n_rows();
    ensure!(
        channels.len() == n_channels,
        "roughness_limits and displacement_blends each need {n_channels} entries, one per channel."
    );
    let cost = 4 * record.values().len(); // About 4 operations per sample.
    let lengths = run(py, ALL_CORES, cost, |cancel| {
        joins::join_lengths(&channels, pieces, min_lengths, cancel)
    })?;
    let kept: usize = pieces.iter().map(|[start, stop]| stop - start).sum();
    let n_samples = kept + lengths.iter().sum::<usize>();
    let table = filled_array(py, [n_channels, n_samples], |joined| {
        run(py, ALL_CORES, joined.len(), |cancel| {
            joins::join(&channels, pieces, &lengths, joined, cancel)
        })
    })?;
    Ok((table, PyArray1::from_vec(py, lengths)))
}

/// Returns the damage, 1 / life, of one full cycle for each pair of range and mean.
#[pyfunction]
fn cycle_damage<'py>(
    py: Python<'py>,
    model: PyRef<DamageModel>,
    ranges: Vector,
    means: Vector,
) -> PyResult<Output<'py, f64>> {
    let (model, cycles) = (model.0, values(&ranges)?.iter().zip(values(&means)?));
    let cost = 10 * cycles.len(); // About 10 operations per cycle.
    let damages = run(py, ALL_CORES, cost, |_| {
        let needs_history =
            matches!(model.curve, Curve::Strain(curve) if curve.correction != Correction::None);
        ensure!(
            !needs_history,
            "A strain-life mean-stress correction needs the order of the cycles, which a table of \
             cycles does not have. Use the load record, or a model without the correction."
        );
        let cycles = cycles.map(|(&range, &mean)| [range, mean]);
        let stresses = &[]; // Only that correction needs them.
        Ok(crate::with_simd!(_ => model.damage(cycles.clone(), stresses)))
    })?;
    Ok(PyArray1::from_vec(py, damages))
}

/// Returns the acceleration `channel - mean`, high-pass filtered and integrated twice. `cutoff` is
/// in radians per sample.
#[pyfunction]
fn displacement(channel: Vector<'_>, mean: f64, cutoff: f64) -> PyResult<Output<'_, f64>> {
    let py = channel.py();
    let channel = values(&channel)?;
    filled_array(py, channel.len(), |output| {
        py.detach(|| motion::displacement(channel, mean, cutoff, output));
        Ok(())
    })
}

/// Returns the unscaled displacement of an SDOF oscillator that is excited by `channel - mean`.
/// `frequency` is in radians per sample, and `damping` is the damping ratio.
#[pyfunction]
fn sdof_response(
    channel: Vector<'_>,
    mean: f64,
    frequency: f64,
    damping: f64,
) -> PyResult<Output<'_, f64>> {
    let py = channel.py();
    let channel = values(&channel)?;
    filled_array(py, channel.len(), |output| {
        py.detach(|| motion::sdof_response(channel, mean, frequency, damping, output));
        Ok(())
    })
}

/// Returns Σ |displacement|^order and Σ |velocity|^order (∝ damage at S-N slope `order`) of SDOF
/// oscillators, flattened from shape (n_frequencies, 2, n_segments).
#[pyfunction]
fn response_moments<'py>(
    py: Python<'py>,
    excitation: (Vector, Vector), // (warm-up samples that are not summed, samples)
    normalisation: [f64; 2],      // [mean, scale]: the input is (sample - mean) / scale
    frequencies: Vector,
    damping: f64,
    order: i32,
    boundaries: Indices,
) -> PyResult<Output<'py, f64>> {
    let (lead_in, samples) = (values(&excitation.0)?, values(&excitation.1)?);
    let (frequencies, boundaries) = (values(&frequencies)?, values(&boundaries)?);
    let cost = samples.len() * frequencies.len();
    let sums = run(py, ALL_CORES, cost, |cancel| {
        let (input, bank) = ([lead_in, samples], (frequencies, damping));
        motion::response_moments(input, normalisation, bank, order, boundaries, cancel)
    })?;
    Ok(PyArray1::from_vec(py, sums))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<DamageModel>()?;
    add_functions!(module: stress_life, strain_life, rainflow, segment_damage, segment_statistics,
        peak_valley, find_spikes, select, cycle_damage, displacement, sdof_response,
        response_moments, join)
}

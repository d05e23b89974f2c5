mod support;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use rand::RngExt;
use speciate::fatigue::curves::{Correction, Curve, DamageModel, StrainLife, StressLife};
use speciate::fatigue::rainflow::{Cycles, Residue};
use speciate::fatigue::{damage, joins, motion, segments, selection, spikes, statistics};
use speciate::matrix::Matrix;
use speciate::parallel::{Cancel, pool};
use speciate::random::stream;

const N: usize = 1_000_000;
const WINDOW: usize = 20;

/// A resonance driven by noise: a few hundred microstrain, about 20 samples per cycle.
fn channel() -> Vec<f64> {
    let (mut rng, mut last) = (stream(0, &[]), [0.0, 0.0]);
    let next = |_| {
        let value = 1.8 * last[0] - 0.9 * last[1] + rng.random_range(-100.0..100.0);
        last = [value, last[0]];
        value
    };
    (0..N).map(next).collect()
}

fn models() -> [(&'static str, DamageModel); 5] {
    let stress = |slope| DamageModel {
        curve: Curve::Stress(StressLife {
            knee_range: 1.0,
            knee_damage: 1.0,
            slope,
            lower_slope: slope,
            cutoff_range: 0.0,
            ultimate_strength: f64::INFINITY,
            zero: 0.0,
        }),
        gate: 0.0,
    };
    let strain = |correction| DamageModel {
        curve: Curve::Strain(StrainLife {
            modulus: 206e3,
            strength: 948.0,
            strength_exponent: -0.092,
            ductility: 0.26,
            ductility_exponent: -0.445,
            cyclic_strength: 1258.0,
            hardening_exponent: 0.208,
            correction,
            strain_per_unit: 1e-6,
            zero: 0.0,
        }),
        gate: 0.0,
    };
    [
        ("slope 5", stress(5.0)),
        ("slope 4.5", stress(4.5)),
        ("Coffin-Manson", strain(Correction::None)),
        ("Morrow", strain(Correction::Morrow)),
        ("Smith-Watson-Topper", strain(Correction::SmithWatsonTopper)),
    ]
}

fn fatigue(criterion: &mut Criterion) {
    let (pool, cancel, channel) = (pool(None).unwrap(), &Cancel::default(), channel());
    let record = Matrix::new(&channel, N).unwrap();
    let mut group = criterion.benchmark_group("fatigue");
    group.throughput(Throughput::Elements(N as u64));
    let mut bench = |name: &str, job: &mut (dyn FnMut() + Send)| {
        group.bench_function(name, |bencher| bencher.iter(|| pool.install(&mut *job)));
    };

    let mut rows = vec![[0; 5]; N];
    bench("rainflow", &mut || {
        let cycles = Cycles::count(&channel, Residue::Half, cancel).unwrap();
        cycles.write(&mut rows, cancel).unwrap();
    });
    let windows: Vec<usize> = (0..=N).step_by(WINDOW).collect();
    let mut damages = vec![0.0; N / WINDOW];
    for (name, model) in models() {
        bench(name, &mut || {
            damage::segment_damage(
                record,
                &[model],
                Residue::Half,
                &windows,
                &mut damages,
                cancel,
            )
            .unwrap();
        });
    }
    bench("statistics", &mut || {
        statistics::segment_statistics(record, &[0, N], cancel).unwrap();
    });
    bench("peak-valley", &mut || {
        segments::peak_valley(record, 1000, 8, cancel).unwrap();
    });
    bench("spikes", &mut || {
        spikes::find_spikes(&channel, 600.0, cancel).unwrap();
    });
    let (mut keep, damages) = (vec![false; N], Matrix::new(&channel, N).unwrap());
    bench("selection", &mut || {
        selection::select(damages, &[0.01], 4.0, &mut keep, cancel).unwrap();
    });
    let pieces: Vec<_> = (0..N)
        .step_by(400)
        .map(|start| [start, start + 200])
        .collect();
    let mut joined = vec![0.0; N];
    let mut displacement = vec![0.0; N];
    bench("displacement", &mut || {
        motion::displacement(&channel, 0.0, 0.02, &mut displacement)
    });
    bench("oscillators", &mut || {
        motion::response_moments(
            [&[], &channel],
            [0.0, 1.0],
            (&[0.1; 64], 0.03),
            5,
            &[0, N],
            cancel,
        )
        .unwrap();
    });
    let roughness = |step, curvature| joins::Roughness { step, curvature };
    let channels = [joins::Channel {
        samples: &channel,
        typical_roughness: roughness(150.0, 80.0),
        max_roughness: roughness(700.0, 400.0),
        displacement_blend: None,
    }];
    bench("joins", &mut || {
        let lengths =
            joins::join_lengths(&channels, &pieces, &vec![0; pieces.len()], cancel).unwrap();
        joins::join(&channels, &pieces, &lengths, &mut joined, cancel).unwrap();
    });
}

criterion_group! {
    name = benches;
    config = support::quick();
    targets = fatigue
}
criterion_main!(benches);

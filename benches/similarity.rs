mod support;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use speciate::matrix::Matrix;
use speciate::parallel::{Cancel, pool};
use speciate::similarity::{
    DropLimit, Geometry, Keep, PairMeasure, PopulationMoments, Rule, drop_out, n_pairs,
};

fn similarity(criterion: &mut Criterion) {
    let (pool, cancel) = (pool(None).unwrap(), Cancel::default());
    for (count, dimension) in [(200, 2), (2_000, 10)] {
        let values = support::uniform(count * dimension);
        let population = Matrix::new(&values, dimension).unwrap();
        let reference = vec![0.5; dimension];
        let geometry = Geometry::new(population, &reference, Rule::AsPrinted).unwrap();
        let mut out = vec![0.0; n_pairs(count).unwrap()];
        let mut group = criterion.benchmark_group(format!("similarity/{count}x{dimension}"));
        for measure in [
            PairMeasure::Distance,
            PairMeasure::Angle,
            PairMeasure::SubObjective,
        ] {
            group.bench_function(format!("{measure:?}"), |bencher| {
                bencher.iter(|| pool.install(|| geometry.pairwise(measure, &mut out, &cancel)))
            });
        }
        group.bench_function("PopulationMoments", |bencher| {
            bencher.iter(|| pool.install(|| PopulationMoments::new(black_box(&geometry), &cancel)))
        });
        for rule in [Rule::Corrected, Rule::AsPrinted] {
            let job = || {
                drop_out(
                    population,
                    &reference,
                    rule,
                    Keep::Farther,
                    DropLimit::Z(1.96),
                    &cancel,
                )
            };
            group.bench_function(format!("drop_out/{rule:?}"), |bencher| {
                bencher.iter(|| pool.install(job))
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = support::quick();
    targets = similarity
}
criterion_main!(benches);

//! Benchmarks of the distance kernels and the k-means searches.

mod support;

use criterion::{Criterion, criterion_group, criterion_main};
use speciate::clustering::sampling::{self, Importance, SampleSettings};
use speciate::clustering::search::{SearchSettings, StopConditions};
use speciate::clustering::silhouette::{Partitions, SilhouetteRows};
use speciate::clustering::{memetic, sized, wide};
use speciate::error::Result;
use speciate::kernels::{
    self, ColumnScaling, DenseDistances, DistanceSource, Float, MeanUpdate, SparseDistances,
    SparseRows, convert,
};
use speciate::matrix::Matrix;
use speciate::parallel::{Cancel, pool};
use support::uniform;

const N: usize = 20_000; // The number of rows.
const K: usize = 50; // The number of clusters.
const UNWEIGHTED: kernels::Weights = None;

fn no_deadline(cancel: &Cancel) -> StopConditions<'_> {
    let deadline = None;
    StopConditions { cancel, deadline }
}

/// Times `job` on the default thread pool.
fn bench<R: Send>(
    criterion: &mut Criterion,
    name: String,
    mut job: impl FnMut(&Cancel) -> Result<R> + Send,
) {
    let (pool, cancel) = (pool(None).unwrap(), Cancel::default());
    criterion.bench_function(&name, |bencher| {
        bencher.iter(|| pool.install(|| job(&cancel).unwrap()))
    });
}

/// Times each pass over all rows of `source`.
fn passes(criterion: &mut Criterion, shape: &str, source: &dyn DistanceSource) {
    let (labels, distances) = (&mut vec![0; N], &mut vec![0.0f32; N * K]);
    bench(criterion, format!("label/{shape}"), |cancel| {
        kernels::label(source, labels, &mut [], cancel)
    });
    bench(criterion, format!("assign/{shape}"), |cancel| {
        kernels::assign(source, UNWEIGHTED, labels, MeanUpdate::CompleteRows, cancel)
    });
    bench(criterion, format!("transform/{shape}"), |cancel| {
        kernels::transform(source, 1.0, distances, cancel)
    });
    let importance = Importance {
        source,
        base: &[1.0; K],
        distance_factor: 1.0,
    };
    let settings = SampleSettings {
        seed: 0,
        first_row: 0,
        threshold: 100.0,
    };
    bench(criterion, format!("sample/{shape}"), |cancel| {
        sampling::priority_sample(N, UNWEIGHTED, Some(&importance), &settings, cancel)
    });
}

/// Times the kernels for dense rows, with 2, 16 and 128 columns.
fn dense<T: Float>(criterion: &mut Criterion) {
    for d in [2, 16, 128] {
        let shape = format!("{}/{d}", std::any::type_name::<T>());
        let values: Vec<T> = uniform(N * d).into_iter().map(T::from_f64).collect();
        let (rows, centres) = (Matrix::new(&values, d).unwrap(), uniform(K * d));
        let (origin, factor) = (&vec![0.0; d], &vec![1.0; d]);
        let scaling = ColumnScaling { origin, factor };
        let source = DenseDistances::new(rows, Matrix::new(&centres, d).unwrap(), scaling).unwrap();
        passes(criterion, &shape, &source);
        let population = Matrix::new(&values[..62 * 3 * d], 3 * d).unwrap();
        bench(criterion, format!("inertia/{shape}"), |cancel| {
            kernels::population_inertia(rows, UNWEIGHTED, population, cancel)
        });
        bench(criterion, format!("statistics/{shape}"), |cancel| {
            kernels::column_statistics(rows, UNWEIGHTED, cancel)
        });
    }
}

/// Times the passes over a CSR matrix in which 1% of the values are stored.
fn sparse(criterion: &mut Criterion) {
    let (d, per_row) = (5_000, 50);
    let (values, centres) = (uniform(N * per_row), uniform(K * d));
    let (origin, factor) = (&vec![0.0; d], &vec![1.0; d]);
    let columns: Vec<i32> = (0..)
        .zip(&values)
        .map(|(index, value)| index % 50 * 100 + (value * 100.0) as i32)
        .collect();
    let starts: Vec<i64> = (0..=N).map(|row| (row * per_row) as i64).collect();
    let rows = SparseRows::new(&values, &columns, &starts, d).unwrap();
    let scaling = ColumnScaling { origin, factor };
    let source = SparseDistances::new(rows, Matrix::new(&centres, d).unwrap(), scaling).unwrap();
    passes(criterion, "sparse", &source);
}

/// Times the steps of the memetic search.
fn memetic_search(criterion: &mut Criterion) {
    for d in [2, 16] {
        let values = uniform(5_000 * d);
        let rows = Matrix::new(&values, d).unwrap();
        let settings = SearchSettings {
            factor: &vec![1.0; d],
            k: K,
            population_size: 2,
            seed: 0,
            init: None,
        };
        let start =
            |cancel: &Cancel| memetic::start(rows, UNWEIGHTED, &settings, no_deadline(cancel));
        bench(criterion, format!("search/start/{d}"), start);
        let mut search = start(&Cancel::default()).unwrap();
        bench(criterion, format!("search/breed/{d}"), |cancel| {
            search.breed(10_000_000, no_deadline(cancel))
        });
        bench(criterion, format!("search/polish/{d}"), |cancel| {
            search.polish(no_deadline(cancel))
        });
    }
}

/// Times screening, conversion and the wide search on rows with many columns.
fn embeddings(criterion: &mut Criterion) {
    let (d, k) = (384, 256);
    let values: Vec<f32> = uniform(N * d).into_iter().map(f32::from_f64).collect();
    let rows = Matrix::new(&values, d).unwrap();
    let (origin, factor) = (&vec![0.5; d], &vec![1.0; d]);
    let (centres, labels) = (uniform(k * d), &mut vec![0; N]);
    let scaling = ColumnScaling { origin, factor };
    let source = DenseDistances::new(rows, Matrix::new(&centres, d).unwrap(), scaling).unwrap();
    bench(criterion, "label/screened".into(), |cancel| {
        kernels::label(&source, labels, &mut [], cancel)
    });
    let (float16_bits, output) = (vec![0x3555; N * d], &mut vec![0.0; N * d]);
    bench(criterion, "convert/float16".into(), |cancel| {
        convert::convert_to_f32(&float16_bits, convert::f16_to_f32, output, cancel)
    });
    bench(criterion, "convert/lengths".into(), |cancel| {
        convert::row_norms(rows, cancel)
    });
    let settings = SearchSettings {
        factor,
        k,
        population_size: 1,
        seed: 0,
        init: None,
    };
    let start = |cancel: &Cancel| {
        let mut space = wide::DenseSpace::new(origin, factor);
        space.extend(rows, cancel)?;
        let criterion = wide::Criterion::Euclidean;
        wide::start(space, criterion, UNWEIGHTED, &settings, no_deadline(cancel))
    };
    bench(criterion, "wide/start".into(), start);
    let mut search = start(&Cancel::default()).unwrap();
    bench(criterion, "wide/breed".into(), |cancel| {
        search.breed(0, no_deadline(cancel))
    });
}

/// Times five iterations of k-means with equal cluster sizes.
fn size_limits(criterion: &mut Criterion) {
    let (values, limits) = (uniform(N * 8), [(N / K) as f64; 2 * K]);
    let rows = Matrix::new(&values, 8).unwrap();
    let limits = Matrix::new(&limits, 2).unwrap();
    let (factor, is_spherical) = (&[1.0; 8], false);
    let problem = sized::SizedProblem::new(rows, UNWEIGHTED, factor, limits, is_spherical).unwrap();
    let convergence = (0.0, 5); // (tolerance, maximum iterations)
    let centres = rows.slice(0..K);
    bench(criterion, "sized/five rounds".into(), |cancel| {
        sized::finish_fit(&problem, centres, convergence, no_deadline(cancel))
    });
}

/// Times the silhouette coefficients of 1,000 of the rows.
fn silhouettes(criterion: &mut Criterion) {
    let values = uniform(N * 8);
    let labels: Vec<u32> = (0..N).map(|row| (row % K) as u32).collect();
    let partitions = Partitions {
        rows: SilhouetteRows::Dense(Matrix::new(&values, 8).unwrap()),
        weights: &vec![1.0; N],
        labels: Matrix::new(&labels, N).unwrap(),
    };
    let scored: Vec<usize> = (0..1_000).collect();
    bench(criterion, "silhouettes".into(), |cancel| {
        partitions.silhouettes(&scored, cancel)
    });
}

criterion_group! {
    name = benches;
    config = support::quick();
    targets = dense::<f32>, dense::<f64>, sparse, memetic_search, embeddings, size_limits, silhouettes
}
criterion_main!(benches);

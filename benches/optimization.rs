use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use faer::Mat;
use rand::RngExt;
use speciate::optimization::algebra::{Cholesky, Eigen};
use speciate::optimization::archive::Archive;
use speciate::optimization::basis::Basis;
use speciate::optimization::evaluation::Evaluation;
use speciate::optimization::gp::fit::{Fitter, Purpose};
use speciate::optimization::grid::Grid;
use speciate::optimization::trust_region::TrustRegion;
use speciate::random::stream;

fn optimization(criterion: &mut Criterion) {
    for dimension in [2, 10, 20] {
        let mut rng = stream(0, &[]);
        let mut archive = Archive::new(Grid::unit(&vec![0; dimension]), false);
        let size = archive.model_size(false);
        for _ in 0..size {
            let x: Vec<f64> = (0..dimension).map(|_| rng.random()).collect();
            let value = x
                .iter()
                .map(|x| (x - 0.4).powi(2) + 0.1 * (9.0 * x).sin())
                .sum();
            archive
                .add(Evaluation {
                    x,
                    value,
                    ..Default::default()
                })
                .unwrap();
        }
        let basis = Basis::axis_aligned(vec![0.5; dimension], &vec![0.5; dimension]);
        let mut fitter = Fitter::new(Purpose::Steps, (0..size).collect());
        let model = fitter.fit(&archive, &basis, &[]).unwrap();
        let curvature = model.curvature();
        let eigen = Eigen::new(&curvature);
        let covariances = Mat::from_fn(size, size, |i, j| 0.9f64.powi(i.abs_diff(j) as i32));
        let z = vec![0.1; dimension];

        let mut group = criterion.benchmark_group(format!("optimization/{dimension}"));
        group.warm_up_time(Duration::from_millis(100));
        group
            .measurement_time(Duration::from_millis(300))
            .sample_size(10);
        group.bench_function("cholesky", |b| {
            b.iter(|| Cholesky::new(covariances.clone()))
        });
        group.bench_function("eigen", |b| b.iter(|| Eigen::new(black_box(&curvature))));
        group.bench_function("fit", |b| b.iter(|| fitter.fit(&archive, &basis, &[])));
        group.bench_function("interval", |b| b.iter(|| model.predict(black_box(&z))));
        group.bench_function("curvature", |b| b.iter(|| model.curvature()));
        group.bench_function("descend", |b| {
            b.iter(|| {
                TrustRegion::new(&basis, &archive.grid).descend(&model, &eigen, 3.0, z.clone())
            })
        });
    }
}

criterion_group!(benches, optimization);
criterion_main!(benches);

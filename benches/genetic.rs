mod support;

use criterion::{Criterion, criterion_group, criterion_main};
use speciate::clustering::classic;
use speciate::error::Result;
use speciate::genetic::{GeneBounds, crossover, mutation, selection};
use speciate::matrix::Matrix;
use speciate::parallel::{Cancel, pool};
use support::uniform;

fn operators(criterion: &mut Criterion) {
    let cancel = &Cancel::default();
    for (size, n_genes, n_threads) in [(62, 6, Some(1)), (20_000, 32, None)] {
        let pool = pool(n_threads).unwrap();
        let mut bench = |name: &str, job: &mut (dyn FnMut() -> Result<()> + Send)| {
            criterion.bench_function(&format!("genetic/{name}/{size}x{n_genes}"), |bencher| {
                // Entering the pool takes longer than a small job, so it stays outside the timing.
                bencher.iter_custom(|count| {
                    pool.install(|| {
                        let start = std::time::Instant::now();
                        (0..count).for_each(|_| job().unwrap());
                        start.elapsed()
                    })
                })
            });
        };
        let (fitness, genes) = (uniform(size), uniform(size * n_genes));
        let parents = Matrix::new(&genes, n_genes).unwrap();
        let (low, high) = (vec![0.0; n_genes], vec![1.0; n_genes]);
        let bounds = GeneBounds::new(&low, &high).unwrap();
        let (chosen, out) = (&mut vec![0; size], &mut genes.clone());

        bench("modified_roulette", &mut || {
            selection::modified_roulette(&fitness, 0).map(|kept| drop(std::hint::black_box(kept)))
        });
        bench("tournament", &mut || {
            selection::tournament(&fitness, 2, chosen, 0, cancel)
        });
        bench("rank", &mut || selection::rank(&fitness, chosen, 0, cancel));
        bench("simulated_binary", &mut || {
            out.copy_from_slice(&genes);
            crossover::simulated_binary(out, bounds, 0.9, 15.0, 0, cancel)
        });
        bench("polynomial", &mut || {
            out.copy_from_slice(&genes);
            mutation::polynomial(out, bounds, 1.0 / n_genes as f64, 20.0, 0, cancel)
        });
        bench("two_point", &mut || {
            crossover::two_point(parents, out, 0, cancel)
        });
        bench("proportional", &mut || {
            mutation::proportional(parents, out, 0, cancel)
        });
        bench("classic_survive", &mut || {
            classic::survive(parents, &fitness, size / 2, 0).map(drop)
        });
        bench("classic_breed", &mut || {
            classic::breed(parents.slice(0..size / 2), size / 4, out, 0, cancel)
        });
    }
}

criterion_group! {
    name = benches;
    config = support::quick();
    targets = operators
}
criterion_main!(benches);

use proptest::prelude::*;

use super::*;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

const REFERENCE: [f64; 3] = [0.1, -0.2, 0.3];

fn populations() -> impl Strategy<Value = Vec<f64>> {
    (1..70usize).prop_flat_map(|count| prop::collection::vec(-1.0..1.0, 3 * count))
}

proptest! {
    #![proptest_config(crate::testing::seeded(64))]

    #[test]
    fn angles_match_the_arccosine(values in populations()) {
        let population = Matrix::new(&values, 3)?;
        let lengths = radii(population, &REFERENCE)?;
        let mut angles = vec![0.0; n_pairs(lengths.len())?];
        let geometry = Geometry::new(population, &REFERENCE, Rule::AsPrinted)?;
        geometry.pairwise(PairMeasure::Angle, &mut angles, &Cancel::default())?;
        let pairs = (0..lengths.len()).flat_map(|a| (a + 1..lengths.len()).map(move |b| (a, b)));
        for ((a, b), angle) in pairs.zip(angles) {
            let offset = |row: usize, axis: usize| population.row(row)[axis] - REFERENCE[axis];
            let dot: f64 = (0..3).map(|axis| offset(a, axis) * offset(b, axis)).sum();
            prop_assert!((angle - (dot / lengths[a] / lengths[b]).acos()).abs() < 1e-11);
        }
    }

    #[test]
    fn a_farther_survivor_represents_each_candidate(
        values in populations(),
        z in 0.0..50.0,
        rule in prop::sample::select(vec![Rule::AsPrinted, Rule::Corrected]),
    ) {
        let population = Matrix::new(&values, 3)?;
        let lengths = radii(population, &REFERENCE)?;
        let cancel = Cancel::default();
        let groups = drop_out(population, &REFERENCE, rule, Keep::Farther, DropLimit::Z(z), &cancel)?;
        for (candidate, &survivor) in groups.representatives.iter().enumerate() {
            prop_assert_eq!(groups.representatives[survivor], survivor);
            prop_assert!(lengths[survivor] >= lengths[candidate]);
        }
    }
}

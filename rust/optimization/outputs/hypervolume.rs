//! The volume that points dominate, up to a reference point. Lower is better in every objective.

/// Whether `a` is nowhere worse than `b`.
pub fn covers(a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(a, b)| a <= b)
}

/// The volume that `point` dominates and none of `others` does (While, Bradstreet and Barone, 2012).
pub fn gain<'a>(
    point: &[f64],
    others: impl Iterator<Item = &'a Vec<f64>>,
    reference: &[f64],
) -> f64 {
    if !covers(point, reference) {
        return 0.0;
    }
    // The parts of the others' boxes that lie in the point's own.
    let (mut shared, mut corner): (Vec<Vec<f64>>, _) = (Vec::new(), point.to_vec());
    for other in others {
        corner
            .iter_mut()
            .zip(point.iter().zip(other))
            .for_each(|(to, (a, b))| *to = a.max(*b));
        if corner == point {
            return 0.0;
        }
        if !shared.iter().any(|kept| covers(kept, &corner)) {
            shared.retain(|kept| !covers(&corner, kept));
            shared.push(corner.clone());
        }
    }
    // In this order, the later ones lose a dimension inside each box.
    shared.sort_by(|a, b| b[0].total_cmp(&a[0]));
    let taken: f64 = (0..shared.len())
        .map(|at| gain(&shared[at], shared[at + 1..].iter(), reference))
        .sum();
    point
        .iter()
        .zip(reference)
        .map(|(value, end)| end - value)
        .product::<f64>()
        - taken
}

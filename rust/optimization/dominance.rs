//! Dominance, and the volume that points dominate. Lower is better in every objective.

/// Whether `a` is nowhere worse than `b`.
pub fn covers(a: &[f64], b: &[f64]) -> bool {
    a.iter().zip(b).all(|(a, b)| a <= b)
}

/// Weak dominance between two (violation, objectives). A smaller violation always wins.
pub fn dominates(a: (f64, &[f64]), b: (f64, &[f64])) -> bool {
    a.0 < b.0 || a.0 == b.0 && covers(a.1, b.1)
}

/// The volume up to `reference` that `point` dominates and none of `others` does (the WFG
/// algorithm: While, Bradstreet and Barone, 2012).
pub fn improvement(point: &[f64], others: &[Vec<f64>], reference: &[f64]) -> f64 {
    if !covers(point, reference) {
        return 0.0;
    }
    // The corners of the intersections of the point's box with the others' boxes.
    let mut corners: Vec<Vec<f64>> = Vec::new();
    let mut corner = point.to_vec();
    for other in others {
        for (coordinate, (a, b)) in corner.iter_mut().zip(point.iter().zip(other)) {
            *coordinate = a.max(*b);
        }
        if corner == point {
            return 0.0;
        }
        if !corners.iter().any(|kept| covers(kept, &corner)) {
            corners.retain(|kept| !covers(&corner, kept));
            corners.push(corner.clone());
        }
    }
    // In this order, the later corners lose a dimension inside each box.
    corners.sort_by(|a, b| b[0].total_cmp(&a[0]));
    let covered: f64 = (0..corners.len())
        .map(|i| improvement(&corners[i], &corners[i + 1..], reference))
        .sum();
    let volume: f64 = point
        .iter()
        .zip(reference)
        .map(|(value, end)| end - value)
        .product();
    volume - covered
}

//! A global search along one line, after Brent-STEP (Baudiš and Pošík, 2015).
//!
//! It steps to the bottom of a parabola through three points where that promises a gain, and
//! otherwise halves the interval in which the least curvature would hide one.

use crate::optimization::constants::TUNED;

#[derive(Clone, Copy)]
struct Point {
    /// From 0 to 1.
    place: f64,
    /// The value less the lowest.
    rise: f64,
}

pub struct Line {
    /// In order.
    points: Vec<Point>,
    /// The tries since a better valley was found.
    misses: usize,
}

impl Line {
    pub fn through(place: f64) -> Self {
        Self {
            points: vec![Point { place, rise: 0.0 }],
            misses: 0,
        }
    }

    /// Takes a point whose value is `rise` above the lowest so far.
    pub fn add(&mut self, place: f64, rise: f64) {
        let at = self.points.partition_point(|point| point.place < place);
        let beside = &self.points[at.saturating_sub(1)..self.points.len().min(at + 1)];
        let is_new_valley = rise < 0.0 && beside.iter().all(|point| point.rise > 0.0);
        self.misses = if is_new_valley { 0 } else { self.misses + 1 };
        if beside.iter().all(|point| point.place != place) {
            self.points.insert(at, Point { place, rise });
            self.points
                .iter_mut()
                .for_each(|point| point.rise -= rise.min(0.0));
        }
    }

    /// The next place and its difficulty, unless the line is worth no more tries. It keeps
    /// `spacing` from the points, and out of the intervals that have one `taken`.
    pub fn next(&self, spacing: f64, taken: &[f64]) -> Option<(f64, f64)> {
        let valleys = self
            .points
            .windows(3)
            .filter(|p| is_valley(p))
            .count()
            .max(1);
        let patience = TUNED.first_line_tries + TUNED.line_patience * valleys as f64;
        let misses = self.misses as f64;
        if misses >= patience.min(TUNED.line_tries) {
            return None;
        }
        let is_free = |low: f64, high: f64| !taken.iter().any(|t| (low..=high).contains(t));
        let (first, last) = (
            self.points[0].place,
            self.points[self.points.len() - 1].place,
        );
        let margin = TUNED.line_margin.max(0.5 * spacing);
        if first > 2.0 * margin && is_free(0.0, first) {
            return Some((margin, 0.0));
        } else if last < 1.0 - 2.0 * margin && is_free(last, 1.0) {
            return Some((1.0 - margin, 0.0));
        }

        let mut rises: Vec<f64> = self.points.iter().map(|point| point.rise).collect();
        rises.retain(|rise| rise.is_finite());
        rises.sort_by(f64::total_cmp);
        let (median, highest) = (rises[rises.len() / 2], rises[rises.len() - 1]);
        // Only a valley that has held its lead for a while is worth every digit.
        let share = if misses < TUNED.line_polish_after {
            TUNED.parabola_gain
        } else {
            1e-12
        };
        let triples = self.points.windows(3);
        let bottoms = triples
            .filter(|p| is_free(p[0].place, p[2].place))
            .filter_map(|p| bottom(p, spacing));
        let lowest = bottoms.min_by(|a, b| a.rise.total_cmp(&b.rise));
        if let Some(lowest) = lowest.filter(|lowest| lowest.rise < -share * median) {
            return Some((lowest.place, 0.0));
        }

        let best = self.points.iter().find(|point| point.rise == 0.0)?.place;
        let halve = |p: &[Point]| {
            let (middle, width) = (0.5 * (p[0].place + p[1].place), p[1].place - p[0].place);
            let root = |end: Point| {
                (end.rise.min(2.0 * highest) + TUNED.line_gain * median + 1e-300).sqrt()
            };
            // Good valleys tend to lie together.
            let remoteness =
                ((middle - best).abs() + TUNED.line_neighbourhood).powf(TUNED.line_remoteness);
            let difficulty = (root(p[0]) + root(p[1])) / width * remoteness;
            (width >= 2.0 * spacing && is_free(p[0].place, p[1].place))
                .then_some((middle, difficulty))
        };
        self.points
            .windows(2)
            .filter_map(halve)
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }
}

fn is_valley(three: &[Point]) -> bool {
    three[1].rise < three[0].rise.min(three[2].rise)
}

/// Where to try next in a valley of three points, and the value that their parabola promises.
fn bottom(three: &[Point], spacing: f64) -> Option<Point> {
    let (left, right) = (
        three[1].place - three[0].place,
        three[2].place - three[1].place,
    );
    let down = (three[1].rise - three[0].rise) / left;
    let bend = ((three[2].rise - three[1].rise) / right - down) / (left + right);
    let mut step = -0.5 * (down + bend * left) / bend;
    let rise = three[1].rise - bend * step * step;
    // A far end would stay for ever and spoil every parabola, so the next point replaces it.
    if left.max(right) > TUNED.lopsided * left.min(right) {
        let least = 2.0 * left.min(right);
        step = if right > left {
            step.max(least)
        } else {
            step.min(-least)
        };
    }
    (is_valley(three) && rise.is_finite() && step.abs() >= spacing).then_some(Point {
        place: three[1].place + step,
        rise,
    })
}

//! The user's cheap constraints.

/// How far a point of the box is inside each constraint. One that is only true or false gives
/// 1 or -1.
pub type Margins<'a> = &'a dyn Fn(&[f64]) -> Vec<f64>;

#[derive(Clone, Copy)]
pub struct Constraints<'a>(pub Option<Margins<'a>>);

impl Constraints<'_> {
    pub fn margins(&self, x: &[f64]) -> Vec<f64> {
        let undefined_is_outside = |margin: f64| if margin.is_nan() { -1.0 } else { margin };
        let margins = self.0.map_or_else(Vec::new, |margins| margins(x));
        margins.into_iter().map(undefined_is_outside).collect()
    }

    /// 0 where `x` is allowed, and otherwise the sum of its distances past the limits.
    pub fn violation(&self, x: &[f64]) -> f64 {
        self.margins(x)
            .iter()
            .map(|margin| (-margin).max(0.0))
            .sum()
    }

    pub fn is_feasible(&self, x: &[f64]) -> bool {
        self.violation(x) == 0.0
    }
}

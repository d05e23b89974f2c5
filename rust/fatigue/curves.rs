//! The damage that one cycle does, `1 / N`, by a stress-life or a strain-life curve.

use super::powers::{exp, ln, solve};

#[derive(Debug, Clone, Copy)]
pub struct Model {
    pub curve: Curve,
    /// Smaller ranges are noise, and are not counted.
    pub gate: f64,
}

#[derive(Debug, Clone, Copy)]
pub enum Curve {
    Stress(StressLife),
    Strain(StrainLife),
}

impl Model {
    /// The damage of cycles with these ranges and means. See [`StrainLife::damage`] for `stresses`.
    #[inline(always)]
    pub fn damage(
        &self,
        cycles: impl Iterator<Item = [f64; 2]> + Clone,
        stresses: &[[f64; 2]],
    ) -> Vec<f64> {
        let mut damages: Vec<f64> = cycles.clone().map(|[range, _]| range).collect();
        match self.curve {
            Curve::Stress(curve) => {
                curve.damage(&mut damages, cycles.clone().map(|[_, mean]| mean))
            }
            Curve::Strain(curve) => curve.damage(&mut damages, stresses),
        }
        if self.gate > 0.0 {
            for (damage, [range, _]) in damages.iter_mut().zip(cycles) {
                *damage = if range < self.gate { 0.0 } else { *damage };
            }
        }
        damages
    }
}

/// Basquin's line through a knee: a range of `knee_range` does `knee_damage`.
#[derive(Debug, Clone, Copy)]
pub struct StressLife {
    pub knee_range: f64,
    pub knee_damage: f64,
    pub slope: f64,
    /// The slope below the knee. Infinite for an endurance limit.
    pub lower_slope: f64,
    /// Smaller ranges do no damage, once they are corrected for their means.
    pub cutoff_range: f64,
    /// Goodman's ultimate strength. Infinite for no mean-stress correction.
    pub ultimate: f64,
    /// The reading at no load.
    pub zero: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Correction {
    None,
    Morrow,
    SmithWatsonTopper,
}

#[derive(Debug, Clone, Copy)]
pub struct StrainLife {
    pub modulus: f64,
    pub strength: f64,
    pub strength_exponent: f64,
    pub ductility: f64,
    pub ductility_exponent: f64,
    pub cyclic_strength: f64,
    pub hardening_exponent: f64,
    pub correction: Correction,
    /// The strain that a reading of one stands for.
    pub unit: f64,
    /// The reading at no load.
    pub zero: f64,
}

impl StressLife {
    /// Turns each range into its damage. NaN marks a mean at or above the ultimate strength.
    #[inline(always)]
    fn damage(&self, ranges: &mut [f64], means: impl Iterator<Item = f64>) {
        if self.ultimate.is_finite() {
            for (range, mean) in ranges.iter_mut().zip(means) {
                // A compressive mean earns no credit.
                let reserve = 1.0 - (mean - self.zero).max(0.0) / self.ultimate;
                *range /= if reserve > 0.0 { reserve } else { f64::NAN };
            }
        }
        if self.cutoff_range > 0.0 {
            ranges
                .iter_mut()
                .for_each(|range| *range *= f64::from(*range >= self.cutoff_range));
        }
        let per_knee = 1.0 / self.knee_range;
        let whole = self.slope as u32;
        if self.slope == self.lower_slope && self.slope == f64::from(whole) && whole < 16 {
            // The usual slopes need four squarings at most, and whole numbers stay exact.
            for range in ranges {
                let (mut square, mut damage) = (*range * per_knee, self.knee_damage);
                for bit in 0..4 {
                    damage *= if whole >> bit & 1 == 1 { square } else { 1.0 };
                    square *= square;
                }
                *range = damage;
            }
        } else {
            for range in ranges {
                let below = *range < self.knee_range;
                let slope = if below { self.lower_slope } else { self.slope };
                let damage = self.knee_damage * exp(slope * ln(*range / self.knee_range));
                *range = if range.is_nan() { f64::NAN } else { damage };
            }
        }
    }
}

impl StrainLife {
    /// Turns each range into its damage. `stresses` holds the stress at both reversals of each
    /// cycle, if there is a correction. NaN marks a mean at or above the fatigue strength.
    #[inline(always)]
    fn damage(&self, ranges: &mut [f64], stresses: &[[f64; 2]]) {
        let (b, c) = (self.strength_exponent, self.ductility_exponent);
        let (elastic, plastic) = (ln(self.strength / self.modulus), ln(self.ductility));
        let amplitudes = ranges.iter().map(|range| 0.5 * self.unit * range);
        let mut lives = vec![0.0; ranges.len()];
        match self.correction {
            Correction::None => {
                let terms = amplitudes.map(|strain| [elastic - ln(strain), plastic - ln(strain)]);
                solve(terms, [b, c], &mut lives);
            }
            Correction::Morrow => {
                let terms = amplitudes.zip(stresses).map(|(strain, [from, to])| {
                    let reserve = 1.0 - 0.5 * (from + to) / self.strength;
                    let lowered = if reserve > 0.0 { ln(reserve) } else { f64::NAN };
                    [
                        elastic + lowered - ln(strain),
                        plastic - ln(strain) + 0.0 * lowered,
                    ]
                });
                solve(terms, [b, c], &mut lives);
            }
            Correction::SmithWatsonTopper => {
                // A cycle wholly in compression gets a load of zero, and so an endless life.
                let terms = amplitudes.zip(stresses).map(|(strain, [from, to])| {
                    let load = ln((from.max(*to) * strain / self.strength).max(0.0));
                    [elastic - load, plastic - load]
                });
                solve(terms, [2.0 * b, b + c], &mut lives);
            }
        }
        // The curves count reversals, two to a cycle.
        for (range, life) in ranges.iter_mut().zip(lives) {
            *range = 2.0 * exp(-life);
        }
    }

    /// Turns each strain into its stress on the cyclic curve `e = s/E + (s/K')^(1/n')`.
    #[inline(always)]
    pub(super) fn cyclic_stress(&self, strains: &mut [f64]) {
        let elastic = ln(self.cyclic_strength / self.modulus);
        let sizes = strains.iter().map(|strain| ln(strain.abs()));
        let mut roots = vec![0.0; strains.len()];
        let terms = sizes.map(|size| [elastic - size, -size]);
        solve(terms, [1.0, 1.0 / self.hardening_exponent], &mut roots);
        for (strain, root) in strains.iter_mut().zip(roots) {
            *strain = (self.cyclic_strength * exp(root)).copysign(*strain);
        }
    }
}

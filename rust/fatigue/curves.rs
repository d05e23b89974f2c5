//! The damage of one cycle, `1 / N`, where the life `N` is from a stress-life or strain-life curve.

use super::powers::{exp, ln, solve_power_sum};

#[derive(Debug, Clone, Copy)]
pub struct DamageModel {
    pub curve: Curve,
    pub gate: f64, // Ranges below this are treated as noise, and do no damage.
}

#[derive(Debug, Clone, Copy)]
pub enum Curve {
    Stress(StressLife),
    Strain(StrainLife),
}

impl DamageModel {
    /// The damage of each cycle, given as `[range, mean]`. A strain-life curve with a mean-stress
    /// correction also needs `stresses`: the stress at both reversals of each cycle.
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

/// An S-N curve with a knee: damage = knee_damage * (range / knee_range)^slope.
#[derive(Debug, Clone, Copy)]
pub struct StressLife {
    pub knee_range: f64,
    pub knee_damage: f64,
    pub slope: f64,
    /// The slope below the knee. Infinite for an endurance limit.
    pub lower_slope: f64,
    /// Ranges below this, after the mean-stress correction, do no damage.
    pub cutoff_range: f64,
    /// Used by Goodman's mean-stress correction. Infinite for no correction.
    pub ultimate_strength: f64,
    /// The reading at no load.
    pub zero: f64,
}

/// The mean-stress correction of a strain-life curve.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Correction {
    None,
    Morrow,
    SmithWatsonTopper,
}

/// A Coffin-Manson strain-life curve, with a Ramberg-Osgood cyclic stress-strain curve.
#[derive(Debug, Clone, Copy)]
pub struct StrainLife {
    pub modulus: f64,            // E
    pub strength: f64,           // sf'
    pub strength_exponent: f64,  // b
    pub ductility: f64,          // ef'
    pub ductility_exponent: f64, // c
    pub cyclic_strength: f64,    // K'
    pub hardening_exponent: f64, // n'
    pub correction: Correction,
    pub strain_per_unit: f64, // The size of the signal's unit in m/m, such as 1e-6 for microstrain.
    pub zero: f64,            // The reading at no load.
}

impl StressLife {
    /// Replaces each range with its S-N damage, or NaN if the mean reaches the ultimate strength.
    #[inline(always)]
    fn damage(&self, ranges: &mut [f64], means: impl Iterator<Item = f64>) {
        if self.ultimate_strength.is_finite() {
            for (range, mean) in ranges.iter_mut().zip(means) {
                // Goodman: range / (1 - mean / ultimate strength). A compressive mean counts as 0.
                let factor = 1.0 - (mean - self.zero).max(0.0) / self.ultimate_strength;
                *range /= if factor > 0.0 { factor } else { f64::NAN };
            }
        }
        if self.cutoff_range > 0.0 {
            for range in ranges.iter_mut() {
                // Multiplying by 0 keeps a NaN from the correction, which assigning 0 would not.
                let is_counted = *range >= self.cutoff_range;
                *range *= if is_counted { 1.0 } else { 0.0 };
            }
        }
        let inverse_knee = 1.0 / self.knee_range;
        let exponent = self.slope as u32;
        if self.slope == self.lower_slope && self.slope == f64::from(exponent) && exponent < 16 {
            // Exponentiation by squaring is faster than exp and ln. The exponent has 4 bits.
            for range in ranges {
                let (mut square, mut damage) = (*range * inverse_knee, self.knee_damage);
                for bit in 0..4 {
                    let is_set = exponent >> bit & 1 == 1;
                    damage *= if is_set { square } else { 1.0 };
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
    /// Replaces each range with its damage. With a correction, `stresses` holds the stress at both
    /// reversals of each cycle. Morrow's gives NaN if the mean stress reaches the strength sf'.
    #[inline(always)]
    fn damage(&self, ranges: &mut [f64], stresses: &[[f64; 2]]) {
        let (b, c) = (self.strength_exponent, self.ductility_exponent);
        let (elastic, plastic) = (ln(self.strength / self.modulus), ln(self.ductility));
        let amplitudes = ranges
            .iter()
            .map(|range| 0.5 * self.strain_per_unit * range);
        let mut log_reversals = vec![0.0; ranges.len()];
        match self.correction {
            Correction::None => {
                // amplitude = sf'/E (2N)^b + ef' (2N)^c
                let terms = amplitudes.map(|strain| [elastic - ln(strain), plastic - ln(strain)]);
                solve_power_sum(terms, [b, c], &mut log_reversals);
            }
            Correction::Morrow => {
                // amplitude = (sf' - mean stress)/E (2N)^b + ef' (2N)^c
                let terms = amplitudes.zip(stresses).map(|(strain, [from, to])| {
                    let factor = 1.0 - 0.5 * (from + to) / self.strength;
                    let log_factor = if factor > 0.0 { ln(factor) } else { f64::NAN };
                    [
                        elastic + log_factor - ln(strain),
                        plastic - ln(strain) + 0.0 * log_factor, // The last term passes on a NaN.
                    ]
                });
                solve_power_sum(terms, [b, c], &mut log_reversals);
            }
            Correction::SmithWatsonTopper => {
                // max stress * amplitude = sf'^2/E (2N)^2b + sf' ef' (2N)^(b+c)
                // For a cycle wholly in compression, the left side is 0 and the life is infinite.
                let terms = amplitudes.zip(stresses).map(|(strain, [from, to])| {
                    let log_swt = ln((from.max(*to) * strain / self.strength).max(0.0));
                    [elastic - log_swt, plastic - log_swt]
                });
                solve_power_sum(terms, [2.0 * b, b + c], &mut log_reversals);
            }
        }
        // The solutions are ln(2N), so the damage is 1/N = 2 exp(-ln(2N)).
        for (range, log_2n) in ranges.iter_mut().zip(log_reversals) {
            *range = 2.0 * exp(-log_2n);
        }
    }

    /// Replaces each strain e with its stress s on the cyclic curve `e = s/E + (s/K')^(1/n')`.
    #[inline(always)]
    pub(super) fn cyclic_stress(&self, strains: &mut [f64]) {
        let elastic = ln(self.cyclic_strength / self.modulus);
        let log_strains = strains.iter().map(|strain| ln(strain.abs()));
        let mut roots = vec![0.0; strains.len()]; // Each is ln(|s| / K').
        let terms = log_strains.map(|log_strain| [elastic - log_strain, -log_strain]);
        solve_power_sum(terms, [1.0, 1.0 / self.hardening_exponent], &mut roots);
        for (strain, root) in strains.iter_mut().zip(roots) {
            *strain = (self.cyclic_strength * exp(root)).copysign(*strain);
        }
    }
}

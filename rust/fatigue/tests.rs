//! Compares the optimised kernels with simple versions. Python's tests compare with other packages.

use proptest::prelude::*;

use super::bit_set::BitSet;
use super::blocks::BLOCK;
use super::motion::{mean_power_of_sine, response_moments};
use super::powers::{exp, ln, solve_power_sum};
use super::rainflow::{Cycles, Residue};
use super::reversals::find_reversals;
use super::selection::select;
use super::statistics::segment_statistics;
use crate::matrix::Matrix;
use crate::parallel::Cancel;

/// Channels with few levels and long plateaus, so that ties cross the words of a bit set.
fn channels() -> impl Strategy<Value = Vec<f64>> {
    let length = prop_oneof![8 => 1..3usize, 1 => 60..140usize];
    prop::collection::vec((-4..5, length), 1..120).prop_map(|runs| {
        let run = |(level, length)| std::iter::repeat_n(f64::from(level), length);
        runs.into_iter().flat_map(run).collect()
    })
}

fn plain_reversals(channel: &[f64]) -> Vec<u32> {
    let moves = (0..channel.len() - 1).filter(|&i| channel[i + 1] != channel[i]);
    let moves: Vec<_> = moves.map(|i| (i, channel[i + 1] > channel[i])).collect();
    if moves.is_empty() {
        return Vec::new();
    }
    let turns = moves.windows(2).filter(|pair| pair[0].1 != pair[1].1);
    let all = [0].into_iter().chain(turns.map(|pair| pair[1].0));
    all.chain([channel.len() - 1]).map(|i| i as u32).collect()
}

/// The steps of ASTM E1049 section 5.4.4.1, as (start, end, half cycles).
fn plain_count(channel: &[f64]) -> Vec<(u64, u64, u8)> {
    let range = |a: u64, b: u64| (channel[a as usize] - channel[b as usize]).abs();
    let (mut stack, mut cycles) = (Vec::new(), Vec::new());
    for reversal in plain_reversals(channel) {
        stack.push(u64::from(reversal));
        while let [.., a, b, c] = stack[..]
            && range(b, c) >= range(a, b)
        {
            let halves = if stack.len() == 3 { 1 } else { 2 };
            cycles.push((a, b, halves as u8));
            stack.drain(stack.len() - 3..stack.len() - 3 + halves);
        }
    }
    cycles.extend(stack.windows(2).map(|pair| (pair[0], pair[1], 1)));
    cycles.sort_unstable();
    cycles
}

proptest! {
    #![proptest_config(crate::testing::seeded(256))]

    #[test]
    fn a_bit_set_lists_and_ranks_its_members(
        flags: Vec<bool>, from in 0..100usize, to in 0..100usize,
    ) {
        let members = || (0..flags.len()).filter(|&i| flags[i]);
        let set = BitSet::new(flags.len(), members());
        let (from, to) = (from.min(to).min(flags.len()), to.min(flags.len()));
        let within = members().filter(|i| (from..to).contains(i)).map(|i| i as u32);
        prop_assert_eq!(set.list(from..to), within.collect::<Vec<_>>());
        prop_assert_eq!(set.rank(to), members().filter(|&i| i < to).count());
    }

    #[test]
    fn reversals_equal_a_plain_scan(channel in channels()) {
        let actual = find_reversals(&channel, &Cancel::default())?.list(0..channel.len());
        prop_assert_eq!(actual, plain_reversals(&channel));
    }

    #[test]
    fn counting_equals_the_standards_steps(channel in channels(), repeats in 1..30usize) {
        let (channel, cancel) = (channel.repeat(repeats), Cancel::default());
        let cycles = Cycles::count(&channel, Residue::Half, &cancel)?;
        let mut rows = vec![[0; 5]; cycles.n_cycles()];
        cycles.write(&mut rows, &cancel)?;
        let actual = rows.iter().map(|row| (row[3], row[4], (2.0 * f64::from_bits(row[2])) as u8));
        prop_assert_eq!(actual.collect::<Vec<_>>(), plain_count(&channel));
    }

    #[test]
    fn reversals_are_found_after_plateaus_of_whole_blocks(
        runs in prop::collection::vec((-2..3, prop_oneof![1..3usize, BLOCK - 2..BLOCK + 2]), 1..8),
    ) {
        let run = |(level, length)| std::iter::repeat_n(f64::from(level), length);
        let channel: Vec<_> = runs.into_iter().flat_map(run).collect();
        let actual = find_reversals(&channel, &Cancel::default())?.list(0..channel.len());
        prop_assert_eq!(actual, plain_reversals(&channel));
    }

    #[test]
    fn counting_finds_extremes_or_nan(mut channel in channels(), nan_index: prop::sample::Index) {
        let extremes = |channel: &[f64]| {
            Cycles::count(channel, Residue::Repeat, &Cancel::default()).map(|all| all.extremes())
        };
        let plain = [f64::min, f64::max].map(|f| channel.iter().copied().fold(channel[0], f));
        prop_assert_eq!(extremes(&channel)?, plain);
        *nan_index.get_mut(&mut channel) = f64::NAN;
        prop_assert!(extremes(&channel)?.iter().all(|value| value.is_nan()));
    }

    #[test]
    fn exp_and_ln_equal_the_standard_ones(x in -700.0..700.0f64) {
        prop_assert!((exp(x) / x.exp() - 1.0).abs() < 2e-13);
        prop_assert!((ln(x.exp()) - x).abs() < 1e-15 * (1.0 + x.abs()));
    }

    #[test]
    fn roots_solve_their_equation(
        a in -30.0..30.0, b in -30.0..30.0, p in 0.01..2.0, q in 0.01..50.0, falling: bool,
    ) {
        let (sign, mut root) = (if falling { -1.0 } else { 1.0 }, [0.0]);
        solve_power_sum([[a, b]].into_iter(), [sign * p, sign * q], &mut root);
        let sum = f64::exp(a + sign * p * root[0]) + f64::exp(b + sign * q * root[0]);
        prop_assert!((sum - 1.0).abs() < 1e-9);
    }

    #[test]
    fn statistics_equal_plain_sums(channel in channels()) {
        let (n, record) = (channel.len(), Matrix::new(&channel, channel.len())?);
        let actual = segment_statistics(record, &[0, n], &Cancel::default())?[0];
        let trend = (0..n).map(|i| (i as f64 - (n - 1) as f64 / 2.0) * channel[i]).sum::<f64>();
        let curvatures = channel.windows(3).map(|x| (x[0] - 2.0 * x[1] + x[2]).powi(2));
        let steps = channel.windows(2).map(|x| (x[1] - x[0]).abs());
        prop_assert!((actual.trend - trend).abs() < 1e-6);
        let rms_curvature = (curvatures.sum::<f64>() / n as f64).sqrt();
        prop_assert!((actual.rms_curvature - rms_curvature).abs() < 1e-12);
        prop_assert_eq!(actual.max_step, steps.fold(0.0, f64::max));
    }

    #[test]
    fn the_gain_at_resonance_is_the_quality_factor(log_frequency in -5.0..-2.0f64, power in 1..13) {
        let frequency = log_frequency.exp();
        let (settled, n) = ((200.0 / frequency) as usize, (800.0 / frequency) as usize);
        let wave: Vec<_> = (0..n).map(|i| (frequency * i as f64).sin()).collect();
        let (excitation, bank) = (wave.split_at(settled).into(), (&[frequency][..], 0.05));
        let (boundaries, cancel) = ([0, n - settled], Cancel::default());
        let sums = response_moments(excitation, [0.0, 1.0], bank, power, &boundaries, &cancel)?;
        for sum in sums {
            let mean = sum / (n - settled) as f64;
            let amplitude = (mean / mean_power_of_sine(power)).powf(f64::from(power).recip());
            prop_assert!((amplitude - 10.0).abs() < 0.2, "{}", amplitude);
        }
    }

    #[test]
    fn selection_equals_an_exhaustive_search(
        damages in prop::collection::vec(0.0..2.0f64, 1..9), join_cost in 0.0..2.0,
    ) {
        let n = damages.len();
        let score = |keep: &[bool]| {
            let switches = keep.windows(2).filter(|pair| pair[0] != pair[1]).count();
            let gains = (0..n).filter(|&i| keep[i]).map(|i| damages[i] - 1.0);
            gains.sum::<f64>() - switches as f64 * join_cost / 2.0
        };
        let choice = |bits: u32| (0..n).map(|i| bits >> i & 1 == 1).collect::<Vec<_>>();
        let best = (0..1 << n).map(|bits| score(&choice(bits))).fold(0.0, f64::max);
        let mut keep = vec![false; n];
        select(Matrix::new(&damages, n)?, &[1.0], join_cost, &mut keep, &Cancel::default())?;
        prop_assert!((score(&keep) - best).abs() < 1e-12);
    }
}

//! Random number streams that are the same on every platform and for any number of threads.

use rand::SeedableRng;

pub type Rng = rand_xoshiro::Xoshiro256PlusPlus;

/// Returns a generator derived from `seed` and `keys`, such as `[generation, individual]`.
/// Different keys give independent streams.
pub fn stream(seed: u64, keys: &[u64]) -> Rng {
    Rng::seed_from_u64(keys.iter().fold(mix(seed), |state, &key| mix(state ^ key)))
}

/// Hashes `value` with one step of SplitMix64, so that similar inputs give unrelated outputs.
#[inline(always)]
pub fn mix(value: u64) -> u64 {
    let mut bits = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

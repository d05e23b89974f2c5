//! A set of sample indices, stored as one bit per sample, with constant-time rank queries.

use std::ops::Range;

pub struct BitSet {
    words: Vec<u64>,
    counts_before: Vec<u32>, // For each word, the number of members in all earlier words.
}

impl BitSet {
    /// Creates a set of sample indices: `i` is in it if bit `i % 64` of word `i / 64` is set.
    pub fn from_words(mut words: Vec<u64>) -> Self {
        // The extra word lets `rank` accept the index one past the last sample.
        words.push(0);
        let mut total = 0;
        let count = |word: &u64| {
            total += word.count_ones();
            total - word.count_ones()
        };
        let counts_before = words.iter().map(count).collect();
        Self {
            words,
            counts_before,
        }
    }

    pub fn new(n_samples: usize, members: impl Iterator<Item = usize>) -> Self {
        let mut words = vec![0; n_samples.div_ceil(64)];
        members.for_each(|sample| words[sample / 64] |= 1 << (sample % 64));
        Self::from_words(words)
    }

    /// The number of set bits before the index `sample`.
    #[inline(always)]
    pub fn rank(&self, sample: usize) -> usize {
        let earlier = self.words[sample / 64] & ((1 << (sample % 64)) - 1);
        (self.counts_before[sample / 64] + earlier.count_ones()) as usize
    }

    /// The indices of the set bits within `samples`, in increasing order.
    #[inline(always)]
    pub fn list(&self, samples: Range<usize>) -> Vec<u32> {
        let count = self.rank(samples.end) - self.rank(samples.start);
        let mut members = Vec::with_capacity(count);
        let mut mask = u64::MAX << (samples.start % 64);
        for index in samples.start / 64..samples.end.div_ceil(64) {
            let mut word = self.words[index] & std::mem::replace(&mut mask, u64::MAX);
            let n_in_word = (word.count_ones() as usize).min(count - members.len());
            members.extend((0..n_in_word).map(|_| {
                let bit = word.trailing_zeros();
                word &= word - 1; // Clear the lowest set bit.
                index as u32 * 64 + bit
            }));
        }
        members
    }
}

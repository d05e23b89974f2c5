//! The [`Float`] trait, which makes the kernels generic over `f32` and `f64`, and aligned storage.

use std::convert::identity;
use std::ops::{Deref, DerefMut};

use fearless_simd::{SimdFloatElement, f32x8, f32x16, f64x8, prelude::*};

pub trait Float: SimdFloatElement + Send + Sync + 'static {
    /// The number of values in a vector: 16 for `f32` and 8 for `f64`. A vector has 64 bytes on
    /// every CPU, so the order of additions does not depend on the CPU.
    const LANES: usize;
    const ZERO: Self;
    const INFINITY: Self;
    /// A plain array of [`Self::LANES`] values.
    type Array: Copy + Default + AsRef<[Self]> + AsMut<[Self]> + Send + Sync;
    /// A SIMD vector of [`Self::LANES`] values.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// A SIMD vector of eight values, for loops over the columns of a single row.
    type Vector8<S: Simd>: SimdFloat<S, Element = Self>;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    /// Loads eight values and converts them to `f64`.
    fn load_as_f64x8<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S>;
    fn from_f64x8<S: Simd>(values: f64x8<S>) -> Self::Vector8<S>;
    /// Stores an index as the bit pattern of a float, so that one SIMD mask can select both a
    /// distance and its index. The result may be copied, but must not be used in arithmetic.
    fn from_index(index: u32) -> Self;
    /// Reads an index that [`Self::from_index`] stored.
    fn to_index(self) -> u32;
}

macro_rules! implement_float {
    ($float:ty, $lanes:literal, $vector:ident, $vector8:ident, $to_f64:expr, $from_f64:expr) => {
        impl Float for $float {
            const LANES: usize = $lanes;
            const ZERO: Self = 0.0;
            const INFINITY: Self = <$float>::INFINITY;
            type Array = [Self; $lanes];
            type Vector<S: Simd> = $vector<S>;
            type Vector8<S: Simd> = $vector8<S>;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn load_as_f64x8<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S> {
                $to_f64($vector8::from_slice(simd, values))
            }

            #[inline(always)]
            fn from_f64x8<S: Simd>(values: f64x8<S>) -> $vector8<S> {
                $from_f64(values)
            }

            #[inline(always)]
            fn from_index(index: u32) -> Self {
                Self::from_bits(index as _)
            }

            #[inline(always)]
            fn to_index(self) -> u32 {
                self.to_bits() as _
            }
        }
    };
}

implement_float!(f32, 16, f32x16, f32x8, f32x8_to_f64x8, f64x8_to_f32x8);
implement_float!(f64, 8, f64x8, f64x8, identity, identity);

#[inline(always)]
fn f32x8_to_f64x8<S: Simd>(values: f32x8<S>) -> f64x8<S> {
    let (low, high) = values.widen();
    low.combine(high)
}

#[inline(always)]
fn f64x8_to_f32x8<S: Simd>(values: f64x8<S>) -> f32x8<S> {
    let (low, high) = values.split();
    low.narrow(high)
}

/// Memory for one SIMD vector: [`Float::LANES`] values, aligned to a 64-byte cache line.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Lanes<T: Float>(T::Array);

impl<T: Float> Lanes<T> {
    #[inline(always)]
    pub fn filled(value: T) -> Self {
        let mut lanes = Self(Default::default());
        lanes.fill(value);
        lanes
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> T::Vector<S> {
        SimdBase::from_slice(simd, self)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, vector: T::Vector<S>) {
        vector.store_slice(self);
    }
}

impl<T: Float> Deref for Lanes<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        self.0.as_ref()
    }
}

impl<T: Float> DerefMut for Lanes<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.as_mut()
    }
}

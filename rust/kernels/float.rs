//! What the kernels need of `f32` and `f64`.

use std::convert::identity;
use std::ops::{Deref, DerefMut};

use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, f32x8, f32x16, f64x8};

pub trait Float: SimdFloatElement + Send + Sync + 'static {
    /// Values in a [`Lanes`]: 64 bytes on every CPU, so that sums keep their order.
    const LANES: usize;
    const ZERO: Self;
    const INFINITY: Self;
    type Array: Copy + Default + AsRef<[Self]> + AsMut<[Self]> + Send + Sync;
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// Eight values, for work along one row.
    type Octet<S: Simd>: SimdFloat<S, Element = Self>;

    fn from_f64(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn widen<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S>;
    fn narrow<S: Simd>(values: f64x8<S>) -> Self::Octet<S>;
    /// Indices ride in float lanes, so that one mask selects both distance and index.
    fn from_index(index: u32) -> Self;
    fn to_index(self) -> u32;
}

macro_rules! implement_float {
    ($float:ty, $lanes:literal, $vector:ident, $octet:ident, $widen:expr, $narrow:expr) => {
        impl Float for $float {
            const LANES: usize = $lanes;
            const ZERO: Self = 0.0;
            const INFINITY: Self = <$float>::INFINITY;
            type Array = [Self; $lanes];
            type Vector<S: Simd> = $vector<S>;
            type Octet<S: Simd> = $octet<S>;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn widen<S: Simd>(simd: S, values: &[Self; 8]) -> f64x8<S> {
                $widen($octet::from_slice(simd, values))
            }

            #[inline(always)]
            fn narrow<S: Simd>(values: f64x8<S>) -> $octet<S> {
                $narrow(values)
            }

            // The index is the bit pattern: lanes that hold one are moved, never computed with.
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

implement_float!(f32, 16, f32x16, f32x8, widen_single, narrow_double);
implement_float!(f64, 8, f64x8, f64x8, identity, identity);

#[inline(always)]
fn widen_single<S: Simd>(values: f32x8<S>) -> f64x8<S> {
    let (low, high) = values.widen();
    low.combine(high)
}

#[inline(always)]
fn narrow_double<S: Simd>(values: f64x8<S>) -> f32x8<S> {
    let (low, high) = values.split();
    low.narrow(high)
}

/// One cache line of values, loaded as one vector.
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

//! Distances and nearest centres, on SIMD chosen at run time.

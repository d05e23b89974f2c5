//! Selection, crossover and mutation on real vectors.

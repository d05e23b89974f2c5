//! The surrogate models and samplers of expensive optimisation.

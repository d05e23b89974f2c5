//! The crate's error type. Invalid input must return an error and never panic, because Python
//! receives a panic as a `BaseException`, which `except Exception` does not catch.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Python raises this as a `ValueError` with the same message.
    #[error("{0}")]
    InvalidInput(String),
    #[error("The computation was interrupted.")]
    Cancelled,
    #[error("Could not start the worker threads: {0}.")]
    Threads(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::InvalidInput`] with a formatted message unless the condition is true.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            return Err($crate::error::Error::InvalidInput(format!($($message)+)).into());
        }
    };
}

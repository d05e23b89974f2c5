//! The one error type. No input may panic: a panic reaches Python as a `BaseException`.

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The message names the cause; Python raises it as a `ValueError`.
    #[error("{0}")]
    InvalidInput(String),
    #[error("the computation was interrupted")]
    Cancelled,
    #[error("could not start worker threads: {0}")]
    Threads(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::InvalidInput`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::InvalidInput(format!($($message)+)).into());
        }
    };
}

//! The PyO3 bindings, which convert arguments, results and errors, and contain no algorithms.
//! Each module in the first two groups below is a submodule of `speciate._core`.

/// Adds the listed `#[pyfunction]`s to a Python module, and evaluates to a `PyResult<()>`.
macro_rules! add_functions {
    ($module:ident: $($function:path),+) => {{
        $($module.add_function(wrap_pyfunction!($function, $module)?)?;)+
        Ok(())
    }};
}

mod posterior;

mod cells;
mod clustering;
mod fatigue;
mod genetic;
mod optimization;
mod similarity;

mod population;

mod arrays;
mod run;

use pyo3::prelude::*;

/// A function that adds its classes and functions to a submodule.
type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

// The bindings borrow NumPy's memory, and have not been audited for free-threaded Python.
#[pymodule(gil_used = true)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    let submodules: [(&str, Register); 7] = [
        ("cells", cells::register),
        ("clustering", clustering::register),
        ("fatigue", fatigue::register),
        ("genetic", genetic::register),
        ("optimization", optimization::register),
        ("posterior", posterior::register),
        ("similarity", similarity::register),
    ];
    for (name, register) in submodules {
        let full_name = format!("speciate._core.{name}");
        let submodule = PyModule::new(py, &full_name)?;
        register(&submodule)?;
        module.add(name, &submodule)?;
        py.import("sys")?
            .getattr("modules")?
            .set_item(full_name, submodule)?;
    }
    Ok(())
}

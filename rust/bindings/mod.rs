//! PyO3 only: arrays in, errors out, no logic. Each file is a submodule of `speciate._core`.

mod cells;
mod clustering;
mod fatigue;
mod genetic;
mod optimization;
mod similarity;

mod convert;
mod memetic;

mod arrays;
mod run;

use pyo3::prelude::*;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    let submodules: [(&str, Register); 6] = [
        ("cells", cells::register),
        ("clustering", clustering::register),
        ("fatigue", fatigue::register),
        ("genetic", genetic::register),
        ("optimization", optimization::register),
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

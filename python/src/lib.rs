//! `rechunk._native`: the crate's public API, for the Python package beside this crate.
//!
//! No thread of a job ever takes the GIL. A [`call::Call`] runs in the background, and the Python thread that made it
//! collects its logs, its progress and its requests to Python's stores. So signals, exceptions and the interpreter's
//! exit all happen in Python code.

mod call;
mod logs;
mod mailbox;
mod options;
mod outcome;
mod place;
mod request;
mod spec;
mod store;

use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    logs::start();
    module.add("VERSION", rechunk::VERSION)?;
    module.add("COMMIT", rechunk::COMMIT)?;
    module.add_class::<call::Call>()?;
    module.add_class::<request::Request>()?;
    module.add_function(wrap_pyfunction!(logs::set_log_level, module)?)?;
    module.add_function(wrap_pyfunction!(logs::take_logs, module)?)?;
    module.add_function(wrap_pyfunction!(options::check_options, module)?)?;
    module.add_function(wrap_pyfunction!(options::parse_size, module)?)?;
    module.add_function(wrap_pyfunction!(options::show_size, module)?)
}

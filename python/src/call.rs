//! One verb of one job, on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rechunk::Cancel;

use crate::mailbox::Mailbox;
use crate::outcome::Failure;
use crate::request::Request;
use crate::spec::Spec;

#[pyclass(frozen, module = "rechunk._native")]
pub struct Call {
    mailbox: Arc<Mailbox>,
    cancel: Cancel,
}

#[pymethods]
impl Call {
    /// Starts what the JSON text `spec` describes.
    #[new]
    fn new(spec: &str) -> PyResult<Self> {
        let spec: Spec = serde_json::from_str(spec).map_err(|error| PyValueError::new_err(error.to_string()))?;
        let call = Self { mailbox: Arc::default(), cancel: Cancel::new() };
        let (mailbox, cancel) = (call.mailbox.clone(), call.cancel.clone());
        let started = std::thread::Builder::new().name("rechunk-call".to_owned()).spawn(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| spec.carry_out(&mailbox, cancel)));
            let outcome = outcome.unwrap_or_else(|_| Err(Failure::failed("stopped by a bug in rechunk")));
            let outcome = outcome.map_or_else(|failure| failure.to_json(), |result| result.to_string());
            mailbox.post(|mail| mail.outcome = Some(outcome));
        });
        if let Err(error) = started {
            let failure = Failure::failed(format!("cannot start a thread: {error}; raise `ulimit -v` or `-u`"));
            call.mailbox.post(|mail| mail.outcome = Some(failure.to_json()));
        }
        Ok(call)
    }

    /// Waits up to so many `seconds`, without the GIL. Gives the new requests, the progress if it is new, and the
    /// outcome if there is one.
    fn collect(&self, py: Python<'_>, seconds: f64) -> (Vec<Request>, Option<String>, Option<String>) {
        let mail = py.detach(|| self.mailbox.collect(Duration::from_secs_f64(seconds)));
        (mail.requests, mail.progress, mail.outcome)
    }

    fn cancel(&self) {
        self.cancel.cancel();
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

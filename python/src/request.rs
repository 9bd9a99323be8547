//! One request to a store that Python holds.

use std::sync::Mutex;

use futures::channel::oneshot;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use rechunk::object_store::PutPayload;

/// The methods of `Backend` in `_stores/backend.py`, with what they take beside a key.
pub enum Method {
    /// The ends of a Python slice.
    Get(Option<i64>, Option<i64>),
    Head,
    /// What the page before gave to go on with.
    Page(Option<Py<PyAny>>),
    Children,
    Put(PutPayload),
    Delete,
}

/// A Python exception.
pub struct Raised {
    pub text: String,
    pub is_transient: bool,
}

/// Where an answer of any type goes.
trait Asker: Send {
    fn is_gone(&self) -> bool;

    fn tell(self: Box<Self>, answer: Result<&Bound<'_, PyAny>, Raised>);
}

impl<T: for<'py> FromPyObjectOwned<'py> + Send> Asker for oneshot::Sender<Result<T, Raised>> {
    fn is_gone(&self) -> bool {
        self.is_canceled()
    }

    fn tell(self: Box<Self>, answer: Result<&Bound<'_, PyAny>, Raised>) {
        let misshapen = |error: PyErr| Raised { text: error.to_string(), is_transient: false };
        self.send(answer.and_then(|value| value.extract::<T>().map_err(|error| misshapen(error.into())))).ok();
    }
}

#[pyclass(frozen, module = "rechunk._native")]
pub struct Request {
    /// The store's number among those of the call.
    #[pyo3(get)]
    store: usize,
    #[pyo3(get)]
    method: &'static str,
    key: String,
    arguments: Mutex<Option<Method>>,
    asker: Mutex<Option<Box<dyn Asker>>>,
}

impl Request {
    pub fn new<T>(store: usize, key: String, method: Method) -> (Self, oneshot::Receiver<Result<T, Raised>>)
    where
        T: for<'py> FromPyObjectOwned<'py> + Send + 'static,
    {
        let name = match method {
            Method::Get(..) => "get",
            Method::Head => "head",
            Method::Page(_) => "page",
            Method::Children => "children",
            Method::Put(_) => "put",
            Method::Delete => "delete",
        };
        let (sender, answer) = oneshot::channel();
        let asker = Mutex::new(Some(Box::new(sender) as Box<dyn Asker>));
        (Self { store, method: name, key, arguments: Mutex::new(Some(method)), asker }, answer)
    }

    fn tell(&self, answer: Result<&Bound<'_, PyAny>, Raised>) {
        if let Some(asker) = take(&self.asker) {
            asker.tell(answer);
        }
    }
}

#[pymethods]
impl Request {
    /// They are given once, so that an object is not held twice while Python stores it.
    fn take_arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        match take(&self.arguments) {
            Some(Method::Get(start, stop)) => (&self.key, start, stop).into_pyobject(py),
            Some(Method::Page(cursor)) => (&self.key, cursor).into_pyobject(py),
            Some(Method::Put(payload)) => (&self.key, PyBytes::new(py, &bytes::Bytes::from(payload))).into_pyobject(py),
            _ => (&self.key,).into_pyobject(py),
        }
    }

    /// Whether the job no longer waits for it.
    fn is_abandoned(&self) -> bool {
        self.asker.lock().map_or(true, |asker| asker.as_ref().is_none_or(|asker| asker.is_gone()))
    }

    fn reply(&self, value: &Bound<'_, PyAny>) {
        self.tell(Ok(value));
    }

    fn fail(&self, text: String, is_transient: bool) {
        self.tell(Err(Raised { text, is_transient }));
    }
}

fn take<T>(slot: &Mutex<Option<T>>) -> Option<T> {
    slot.lock().ok()?.take()
}

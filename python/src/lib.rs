//! `leasehold._native`. Every wait lets go of the interpreter lock.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// The longest that Ctrl-C goes unnoticed.
const SIGNALS_EVERY: Duration = Duration::from_millis(50);

#[pyclass(frozen)]
struct Session(leasehold_bindings::Session);

/// Replies wait here for a thread of Python's, since the runtime must never wait for the interpreter.
#[pyclass(frozen)]
struct Inbox(Mutex<Receiver<(u32, String)>>);

#[pyfunction]
fn open(py: Python<'_>, url: &str, options: &str) -> PyResult<(Session, Inbox)> {
    let (sender, inbox) = channel();
    let deliver = Box::new(move |number, reply| drop(sender.send((number, reply))));
    let session = py.detach(|| leasehold_bindings::Session::open(url, options, deliver));
    Ok((Session(session.map_err(PyValueError::new_err)?), Inbox(Mutex::new(inbox))))
}

#[pymethods]
impl Session {
    fn call(&self, py: Python<'_>, call: &str) -> PyResult<String> {
        let mut signals = Ok(());
        let reply = py.detach(|| {
            self.0.call(call, SIGNALS_EVERY, || {
                signals = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
                signals.is_ok()
            })
        });
        signals.map(|()| reply)
    }

    fn start(&self, number: u32, call: String) {
        self.0.start(number, call);
    }

    fn cancel(&self, number: u32) {
        self.0.cancel(number);
    }

    fn check(&self, hold: u64) -> String {
        self.0.check(hold)
    }
}

#[pymethods]
impl Inbox {
    fn next(&self, py: Python<'_>) -> Option<(u32, String)> {
        py.detach(|| self.0.lock().ok()?.recv().ok())
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Inbox, Session, open};
}

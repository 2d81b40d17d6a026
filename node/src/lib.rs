//! `leasehold.node`. Each method is that of [`leasehold_bindings::Session`].

#![allow(missing_docs, reason = "napi adds items without docs")]

use std::time::Duration;

use napi::bindgen_prelude::{FnArgs, Function};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;

#[napi]
#[derive(Debug)]
pub struct Session(leasehold_bindings::Session);

#[napi]
impl Session {
    #[napi(constructor)]
    pub fn new(
        url: String,
        options: String,
        deliver: Function<'_, FnArgs<(u32, String)>, ()>,
    ) -> napi::Result<Self> {
        // Weak, so that it does not keep the process alive.
        let deliver = deliver.build_threadsafe_function().weak::<true>().build()?;
        let deliver = Box::new(move |number, reply| {
            deliver.call((number, reply).into(), ThreadsafeFunctionCallMode::NonBlocking);
        });
        leasehold_bindings::Session::open(&url, &options, deliver)
            .map(Self)
            .map_err(napi::Error::from_reason)
    }

    /// It blocks, which is right only as the process exits.
    #[napi]
    pub fn call(&self, call: String) -> String {
        self.0.call(&call, Duration::from_secs(1), || true)
    }

    #[napi]
    pub fn start(&self, number: u32, call: String) {
        self.0.start(number, call);
    }

    #[napi]
    pub fn cancel(&self, number: u32) {
        self.0.cancel(number);
    }

    #[napi]
    pub fn check(&self, hold: i64) -> String {
        self.0.check(hold.cast_unsigned())
    }
}

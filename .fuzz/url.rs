//! Any text is an error or a store. Opening one of these makes no request. AWS's and Kubernetes' stores
//! are left out, since theirs reads the host's own configuration.

#![no_main]

use futures_util::FutureExt;

libfuzzer_sys::fuzz_target!(|url: &str| {
    match leasehold::stores::open(url).now_or_never().expect("opening does not wait") {
        Ok(store) => drop(format!("{store:?} {}", store.locate("key"))),
        Err(error) => drop(error.to_string()),
    }
});

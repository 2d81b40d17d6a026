//! What the Python and Node packages share: a `Locker` on a thread of its own, called in JSON.
//!
//! That thread never enters the host language, so renewals go on while the host is busy. Times are
//! seconds, and moments are seconds since 1970. A reply is `{"ok": …}` or `{"error": {"kind", "message"}}`.

mod call;
mod engine;
mod holds;
mod options;
mod reply;
mod session;

pub use session::{Deliver, Session};

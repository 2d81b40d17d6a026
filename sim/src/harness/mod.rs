//! Real processes, and the faults that can be done to them and to their connections. `torture` and `audit`
//! both run on this, and both have their histories judged by [`History::check`](crate::history::History::check).

mod process;
mod proxy;

pub(crate) use process::{Process, shell};
pub(crate) use proxy::{Proxy, Trap, resolve};

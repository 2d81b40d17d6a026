//! What `run` and its keeper tell each other, as lines of JSON over a socket pair.

use serde::{Deserialize, Serialize};

use crate::platform::{Deadline, Ending, Environment};

/// From `run` to the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    Start(Environment, Deadline),
    EndBy(Deadline),
    /// `run` received this signal.
    Pass(i32),
}

/// From the keeper to `run`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    /// The command's process sends this itself, before it becomes the command.
    Started { group: i32 },
    /// Job control stopped the command, and would have stopped `run`, or all of its group.
    Stopped { signal: i32, whole_group: bool },
    /// `interrupted` means that a Ctrl-C, which `run`'s group did not get, ended the command.
    Ended { ending: Ending, interrupted: bool },
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages are plain data");
    line.push(b'\n');
    line
}

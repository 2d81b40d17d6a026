//! What `run` and its keeper tell each other, as lines of JSON over a socket pair.

use serde::{Deserialize, Serialize};

use crate::platform::{Deadline, Ending, Environment, Force};

/// From `run` to the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    Start(Environment, Deadline),
    EndBy(Deadline),
    /// `run` received this signal.
    Pass(i32),
    /// The processes that outlived the command have had their time.
    EndLeftovers,
}

/// From the keeper to `run`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Report {
    /// The command's process sends this itself, before it becomes the command.
    Started { group: i32 },
    /// Job control stopped the command, and would have stopped `run`, or all of its group.
    Stopped { signal: i32, whole_group: bool },
    /// The command has exited with this status, as a shell would give it, and its group remains.
    Outlived { status: u8, has_terminal: bool },
    /// `interrupted` means that a Ctrl-C, which `run`'s group did not get, ended the command.
    Ended { ending: Ending, force: Option<Force>, interrupted: bool },
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages are plain data");
    line.push(b'\n');
    line
}

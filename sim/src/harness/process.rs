//! A worker process, with all that it starts. Signals go only to the group of a child that has not been
//! reaped, whose id cannot have passed to another.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

/// How long a command that restarts a server may take.
const LONGEST_COMMAND: Duration = Duration::from_secs(300);

/// A running worker. Dropping it kills it.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    input: Option<ChildStdin>,
}

impl Process {
    /// Returns it with its standard output.
    pub(crate) fn start(command: std::process::Command) -> io::Result<(Self, ChildStdout)> {
        let mut command = Command::from(command);
        // In a group of its own, a worker misses Ctrl-C, which is the parent's to handle. And if the
        // parent is killed, the kernel hangs up on a group that is orphaned while frozen.
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn()?;
        let output = child.stdout.take().expect("it is piped");
        Ok((Self { input: child.stdin.take(), child }, output))
    }

    /// Its standard error, if that was piped.
    pub(crate) fn errors(&mut self) -> Option<ChildStderr> {
        self.child.stderr.take()
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.child.id()
    }

    /// A worker that has died is noticed by the end of its output, so a failure is of no interest here.
    pub(crate) async fn tell(&mut self, line: &str) {
        if let Some(input) = &mut self.input {
            let _ = input.write_all(line.as_bytes()).await;
        }
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    pub(crate) fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub(crate) fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Returns how it ended, which is by this unless it had ended before.
    pub(crate) async fn kill(&mut self) -> io::Result<ExitStatus> {
        self.signal(Signal::KILL);
        self.child.wait().await
    }

    /// It can only fail for a group that is gone.
    fn signal(&self, signal: Signal) {
        let group = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let _ = group.map(|group| kill_process_group(group, signal));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

/// Starts a user's command against a server. What it starts in turn is meant to outlive it.
pub(crate) fn shell(text: &str) -> io::Result<impl Future<Output = io::Result<()>> + Send + use<>> {
    let mut shell = Command::new("sh");
    let mut child = shell.args(["-c", text]).stdin(Stdio::null()).stdout(Stdio::null()).spawn()?;
    Ok(async move {
        match timeout(LONGEST_COMMAND, child.wait()).await {
            Ok(Ok(status)) if !status.success() => Err(io::Error::other(status.to_string())),
            Ok(ended) => ended.map(drop),
            Err(_) => {
                child.kill().await?;
                Err(io::Error::other("it was still running after five minutes"))
            }
        }
    })
}

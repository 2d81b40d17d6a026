//! The worker processes. Signals go only to children that have not been reaped, whose ids cannot
//! have passed to another process.

use std::io;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::mpsc;

use super::wire::{Brief, Note, line};

/// A process's number and its next note; `None` after its last.
pub(super) type Notes = mpsc::UnboundedSender<(usize, Option<Note>)>;

/// A running worker. Dropping it kills it.
#[derive(Debug)]
pub(super) struct Process {
    /// Its index among the history's clients.
    pub(super) number: usize,
    child: Child,
    input: ChildStdin,
}

impl Process {
    pub(super) async fn start(
        command: std::process::Command,
        number: usize,
        brief: &Brief,
        notes: Notes,
    ) -> io::Result<Self> {
        let mut command = Command::from(command);
        // In a group of its own, a worker misses Ctrl-C, which is the parent's to handle. And if the
        // parent is killed, the kernel hangs up on a group that is orphaned while frozen.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        tokio::spawn(async move {
            let mut lines = BufReader::new(output).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                let Ok(note) = serde_json::from_str(&line) else { break };
                let _ = notes.send((number, Some(note)));
            }
            let _ = notes.send((number, None));
        });
        let mut process = Self { number, child, input };
        process.tell(brief).await;
        Ok(process)
    }

    /// A worker that has died is noticed by the end of its notes, so a failure is of no interest here.
    pub(super) async fn tell(&mut self, message: &impl Serialize) {
        let _ = self.input.write_all(line(message).as_bytes()).await;
    }

    pub(super) fn freeze(&self) -> io::Result<()> {
        self.signal(Signal::STOP)
    }

    pub(super) fn thaw(&self) -> io::Result<()> {
        self.signal(Signal::CONT)
    }

    pub(super) async fn kill(&mut self) -> io::Result<()> {
        self.child.kill().await
    }

    fn signal(&self, signal: Signal) -> io::Result<()> {
        let pid = self.child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(pid.map_or(Ok(()), |pid| kill_process(pid, signal))?)
    }
}

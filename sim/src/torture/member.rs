//! A worker, as its parent deals with it.

use std::io;
use std::net::SocketAddr;
use std::process::Command;

use serde::Serialize;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc;

use super::wire::{Brief, Note, line};
use crate::harness::{Process, Proxy};

/// A process's number and its next note; `None` after its last.
pub(super) type Notes = mpsc::UnboundedSender<(usize, Option<Note>)>;

#[derive(Debug)]
pub(super) struct Member {
    /// Its index among the history's clients.
    pub(super) number: usize,
    pub(super) process: Process,
    pub(super) proxy: Proxy,
}

impl Member {
    /// Each of `servers` is replaced in the brief's URL by the worker's own proxy.
    pub(super) async fn start(
        command: Command,
        (number, mut brief): (usize, Brief),
        servers: &[(String, SocketAddr)],
        notes: Notes,
    ) -> io::Result<Self> {
        let proxy =
            Proxy::start(&Vec::from_iter(servers.iter().map(|(_, address)| *address))).await?;
        for ((server, _), own) in servers.iter().zip(&proxy.addresses) {
            brief.store = brief.store.replace(server, &own.to_string());
        }
        let (process, output) = Process::start(command)?;
        tokio::spawn(async move {
            let mut lines = BufReader::new(output).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                let Ok(note) = serde_json::from_str(&line) else { break };
                let _ = notes.send((number, Some(note)));
            }
            let _ = notes.send((number, None));
        });
        let mut member = Self { number, process, proxy };
        member.tell(&brief).await;
        Ok(member)
    }

    pub(super) async fn tell(&mut self, message: &impl Serialize) {
        self.process.tell(&line(message)).await;
    }
}

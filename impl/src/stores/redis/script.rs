//! Runs a script by its hash, and by its text on a server that has not seen it.

use redis::{Cmd, RedisResult, Value};

use super::link::{Link, Target};
use crate::store::{StoreError, Version};
use crate::stores::content::version_of;

pub(super) struct Script {
    text: String,
    hash: Version,
}

impl Script {
    pub(super) fn new(text: &str) -> Self {
        Self { text: text.to_owned(), hash: version_of(text.as_bytes()) }
    }

    /// `arguments` adds the count of keys and all that follows it, which takes `room` for about
    /// this many arguments and bytes. The outer error means that nothing could be sent.
    pub(super) async fn run(
        &self,
        link: &Link,
        target: Target<'_>,
        room: (usize, usize),
        arguments: impl Fn(&mut Cmd),
    ) -> Result<RedisResult<Value>, StoreError> {
        let mut call = ("EVALSHA", self.hash.as_str());
        loop {
            let mut command = Cmd::with_capacity(room.0 + 2, room.1 + 64);
            arguments(command.arg(call.0).arg(call.1));
            match link.send(&command, target).await? {
                Err(error) if error.code() == Some("NOSCRIPT") && call.0 != "EVAL" => {
                    call = ("EVAL", &self.text);
                }
                reply => return Ok(reply),
            }
        }
    }
}

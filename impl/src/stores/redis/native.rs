//! Replaces a short body with `SET ... IFEQ` (Redis 8.4, Valkey 8.1), which needs no script.

use std::sync::atomic::{AtomicBool, Ordering};

use redis::{Cmd, Pipeline, Value};

use super::hints::Hint;
use super::link::{Link, Target};
use super::{Answer, SWAPPED};
use crate::store::Failure;

#[derive(Default)]
pub(super) struct Native {
    /// The server is older than the option.
    lacking: AtomicBool,
}

impl Native {
    /// The hint is published even if the write is refused, which costs a waiter one read.
    pub(super) async fn swap(
        &self,
        link: &Link,
        key: &str,
        (old, body): (&str, &[u8]),
        hint: &Hint,
    ) -> Answer {
        if self.lacking.load(Ordering::Relaxed) || link.is_cluster() {
            return Ok(None);
        }
        let mut set = Cmd::with_capacity(6, key.len() + body.len() + old.len() + 11);
        set.arg("SET").arg(key).arg(body).arg("IFEQ").arg(old).arg("GET");
        let reply = if *hint == Hint::NONE {
            link.send(&set, Target::Key(key)).await?
        } else {
            let mut both = Pipeline::with_capacity(2);
            both.add_command(set).cmd("PUBLISH").arg(key).arg(hint.as_str());
            link.send_all(&both).await?
        };
        match reply {
            Ok(Value::BulkString(held)) if held == old.as_bytes() => Ok(Some(SWAPPED)),
            Ok(held @ (Value::BulkString(_) | Value::Nil)) => Ok(Some(held)),
            Ok(_) => Err(link.error(Failure::Unknown, "the reply to SET makes no sense")),
            Err(error) if error.detail().is_some_and(|text| text.starts_with("syntax error")) => {
                self.lacking.store(true, Ordering::Relaxed);
                Ok(None)
            }
            // The script can tell what the key holds.
            Err(error) if error.code() == Some("WRONGTYPE") => Ok(None),
            Err(error) => Err(link.failed(&error)),
        }
    }
}

//! Sends the writes that are ready at one moment as one command.
//!
//! No write ever waits for another's reply. One that finds the connection busy lets the tasks that
//! are ready run first, and then sends their writes with its own.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use redis::{Cmd, Value};
use tokio::sync::oneshot;

use super::link::{Link, Target};
use super::script::Script;
use super::{Answer, Namespace, SWAPPED};
use crate::store::{Bytes, Failure, StoreError, Version, let_others_run};
use crate::stores::hint::Hint;

/// Enough to spread the cost of a command, and few enough that the client prepares one batch while
/// the server runs another.
const MOST_WRITES: usize = 16;

/// `ARGV` has the old body, the new body and the [`Hint`] of each key. Returns 1 if all were written, and otherwise, for
/// each, 1 or else what the key holds.
/// MSET is the only change and comes last, so after an error nothing has been written.
static SWAP_MANY: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "\
local replies, writes, n = redis.call('MGET', unpack(KEYS)), {}, 0
for i, key in ipairs(KEYS) do
  if replies[i] == ARGV[3 * i - 2] then
    replies[i], writes[n + 1], writes[n + 2], n = 1, key, ARGV[3 * i - 1], n + 2
    if ARGV[3 * i] ~= 'none' then redis.pcall('PUBLISH', key, ARGV[3 * i]) end
  end
end
if n > 0 then redis.call('MSET', unpack(writes)) end
return n == 2 * #KEYS and 1 or replies",
    )
});

/// A write of a short body, whose key has no prefix yet.
pub(super) struct Write {
    pub(super) key: Arc<str>,
    pub(super) expected: Version,
    pub(super) body: Bytes,
    pub(super) hint: Hint,
}

/// The writes of one command. Whoever began it sends it.
type Batch = Arc<Mutex<Option<(Vec<Write>, Vec<oneshot::Sender<Answer>>)>>>;

#[derive(Default)]
pub(super) struct Batcher {
    /// How many writes are under way, alone or not.
    writing: AtomicUsize,
    newest: Mutex<Batch>,
    /// The server, or a proxy before it, does not allow the script.
    refused: AtomicBool,
}

/// Counts a write as under way.
pub(super) struct Writing<'a> {
    batcher: &'a Batcher,
    alone: bool,
}

impl Batcher {
    pub(super) fn begin(&self) -> Writing<'_> {
        Writing { batcher: self, alone: self.writing.fetch_add(1, Ordering::Relaxed) == 0 }
    }

    pub(super) fn is_allowed(&self, link: &Link) -> bool {
        !link.is_cluster() && !self.refused.load(Ordering::Relaxed)
    }

    /// Adds `write` to the newest batch, or returns a new one for the caller to send.
    fn join(&self, write: Write, answer: oneshot::Sender<Answer>) -> Option<Sender> {
        let mut newest = lock(&self.newest);
        if let Some((writes, answers)) = &mut *lock(&newest)
            && writes.len() < MOST_WRITES
            && write.fits_with(writes)
        {
            writes.push(write);
            answers.push(answer);
            return None;
        }
        *newest = Arc::new(Mutex::new(Some((vec![write], vec![answer]))));
        Some(Sender(Arc::clone(&newest)))
    }
}

impl Write {
    /// The script reads every key before it writes any, so two writes to one would both win.
    pub(super) fn fits_with(&self, others: &[Self]) -> bool {
        others.iter().all(|other| other.key != self.key)
    }
}

impl Namespace {
    async fn send(&self, sender: Sender) {
        let_others_run().await;
        let (writes, answers) = lock(&sender.0).take().unwrap_or_default();
        let mut replies = self.swap_many(&writes).await.map(Vec::into_iter);
        for answer in answers {
            let reply = replies.as_mut().map_err(|error| error.clone());
            let _ = answer.send(reply.map(|replies| replies.next().flatten()));
        }
    }

    /// The reply to each of `writes`, as far as there are any. A write without one must go alone.
    pub(super) async fn swap_many(
        &self,
        writes: &[Write],
    ) -> Result<Vec<Option<Value>>, StoreError> {
        let ([first, _, ..], link) = (writes, &self.link) else { return Ok(Vec::new()) };
        let size = |write: &Write| {
            self.prefix.len()
                + write.key.len()
                + write.expected.as_str().len()
                + write.body.len()
                + 8
        };
        let arguments = |command: &mut Cmd| {
            let mut key = self.prefix.clone();
            command.arg(writes.len());
            for write in writes {
                key.replace_range(self.prefix.len().., &write.key);
                command.arg(&key);
            }
            for write in writes {
                command.arg(write.expected.as_str()).arg(&*write.body).arg(write.hint.as_str());
            }
        };
        let room = (1 + 4 * writes.len(), writes.iter().map(size).sum());
        match SWAP_MANY.run(link, Target::Key(&first.key), room, arguments).await? {
            Ok(Value::Int(1)) => Ok(vec![Some(SWAPPED); writes.len()]),
            // MGET takes a key of another type for an absent one, so such a write asks again alone.
            Ok(Value::Array(replies)) if replies.len() == writes.len() => {
                Ok(replies.into_iter().map(|it| Some(it).filter(|it| *it != Value::Nil)).collect())
            }
            Ok(_) => Err(link.error(Failure::Unknown, "a script's reply makes no sense")),
            Err(error) if link.forbids(&error) => {
                tracing::debug!(error = %link.failed(&error), "writes to several keys cannot share a command");
                self.batcher.refused.store(true, Ordering::Relaxed);
                Ok(Vec::new())
            }
            Err(error) => Err(link.failed(&error)),
        }
    }
}

impl Writing<'_> {
    /// Sends a write in a batch, if there is anything to gain. A create never comes here, since MGET takes
    /// a key of another type for an absent one.
    pub(super) async fn together(
        &self,
        namespace: &Namespace,
        write: impl FnOnce() -> Write,
    ) -> Answer {
        let link = &namespace.link;
        if self.alone || !self.batcher.is_allowed(link) {
            return Ok(None);
        }
        let (answer, answered) = oneshot::channel();
        let doubt = link.doubt();
        if let Some(sender) = self.batcher.join(write(), answer) {
            Box::pin(namespace.send(sender)).await;
        }
        let answer = answered.await;
        doubt.dispel();
        answer.unwrap_or_else(|_| Err(link.error(Failure::Unknown, "no answer in time")))
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.batcher.writing.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The duty to send a batch. If it is dropped first, the writes go alone.
struct Sender(Batch);

impl Drop for Sender {
    fn drop(&mut self) {
        let unsent = lock(&self.0).take();
        for answer in unsent.into_iter().flat_map(|(_, answers)| answers) {
            let _ = answer.send(Ok(None));
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

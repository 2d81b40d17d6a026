//! Sends the writes that are ready at one moment as one command.
//!
//! No write ever waits for another's reply. One that finds the connection busy lets the tasks that
//! are ready run first, and then sends their writes with its own.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use redis::{Cmd, Value};
use tokio::sync::oneshot;

use super::hints::Hint;
use super::link::{Link, Target};
use super::script::Script;
use super::{Answer, SWAPPED};
use crate::store::{Bytes, Failure, StoreError, Version};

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

struct Write {
    key: String,
    expected: Version,
    body: Bytes,
    hint: Hint,
    answer: oneshot::Sender<Answer>,
}

/// The writes of one command. Whoever began it sends it.
type Batch = Arc<Mutex<Option<Vec<Write>>>>;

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

    /// Adds `write` to the newest batch, or returns a new one for the caller to send.
    fn join(&self, write: Write) -> Option<Sender> {
        let mut newest = lock(&self.newest);
        // The script reads every key before it writes any, so two writes to one would both win.
        if let Some(writes) = &mut *lock(&newest)
            && writes.len() < MOST_WRITES
            && writes.iter().all(|other| other.key != write.key)
        {
            writes.push(write);
            return None;
        }
        let mut writes = Vec::with_capacity(MOST_WRITES);
        writes.push(write);
        *newest = Arc::new(Mutex::new(Some(writes)));
        Some(Sender(Arc::clone(&newest)))
    }

    async fn send(&self, link: &Link, sender: Sender) {
        let_others_run().await;
        let writes = lock(&sender.0).take().unwrap_or_default();
        let mut replies = match writes.len() {
            1 => Ok(Vec::new()),
            _ => self.run(link, &writes).await,
        }
        .map(Vec::into_iter);
        for write in writes {
            let answer = replies.as_mut().map(Iterator::next).map_err(|error| error.clone());
            // MGET takes a key of another type for an absent one, so such a write asks again alone.
            let answer = answer.map(|reply| reply.filter(|reply| *reply != Value::Nil));
            let _ = write.answer.send(answer);
        }
    }

    /// A reply for each of `writes`, or none at all if they must go alone.
    async fn run(&self, link: &Link, writes: &[Write]) -> Result<Vec<Value>, StoreError> {
        let size =
            |write: &Write| write.key.len() + write.expected.as_str().len() + write.body.len() + 24;
        let arguments = |command: &mut Cmd| {
            command.arg(writes.len());
            for write in writes {
                command.arg(&write.key);
            }
            for write in writes {
                command.arg(write.expected.as_str()).arg(&*write.body).arg(write.hint.as_str());
            }
        };
        let room = (1 + 4 * writes.len(), writes.iter().map(size).sum());
        match SWAP_MANY.run(link, Target::Key(&writes[0].key), room, arguments).await? {
            Ok(Value::Int(1)) => Ok(vec![SWAPPED; writes.len()]),
            Ok(Value::Array(replies)) if replies.len() == writes.len() => Ok(replies),
            Ok(_) => Err(link.error(Failure::Unknown, "a script's reply makes no sense")),
            Err(error) => {
                let failed = link.failed(&error);
                if !link.forbids(&error) {
                    return Err(failed);
                }
                tracing::debug!(%failed, "writes to several keys cannot share a command");
                self.refused.store(true, Ordering::Relaxed);
                Ok(Vec::new())
            }
        }
    }
}

impl Writing<'_> {
    /// Replaces a short body in a batch, if there is anything to gain. A create never comes here,
    /// since MGET takes a key of another type for an absent one.
    pub(super) async fn together(
        &self,
        link: &Link,
        key: &str,
        (expected, body): (&Version, &Bytes),
        hint: &Hint,
    ) -> Answer {
        let allowed = !link.is_cluster() && !self.batcher.refused.load(Ordering::Relaxed);
        if self.alone || !allowed {
            return Ok(None);
        }
        let (answer, answered) = oneshot::channel();
        let (key, expected) = (key.to_owned(), expected.clone());
        let write = Write { key, expected, body: body.clone(), hint: hint.clone(), answer };
        let doubt = link.doubt();
        if let Some(sender) = self.batcher.join(write) {
            Box::pin(self.batcher.send(link, sender)).await;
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
        for write in unsent.into_iter().flatten() {
            let _ = write.answer.send(Ok(None));
        }
    }
}

/// Unlike tokio's `yield_now`, this does not also wait for a poll of the sockets. It yields twice, since
/// a task that another task wakes runs next, and a caller may be standing in for this one.
async fn let_others_run() {
    let mut yields = 0..2;
    std::future::poll_fn(|context| {
        if yields.next().is_none() {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Futures or streams of one task, each polled only when it has been woken.
//!
//! `FuturesUnordered` wakes its own task whenever it has polled them all. On tokio's default runtime that
//! rouses a second thread for each request, which costs as much as a round trip to Redis.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Wake, Waker};

pub(super) struct Pending<T> {
    slots: Vec<(Option<T>, Waker)>,
    free: Vec<usize>,
    /// The slots to poll next, apart from those in `woken`.
    due: Vec<usize>,
    woken: Arc<Woken>,
}

/// What polling an entry has shown.
pub(super) enum Progress {
    Waiting,
    /// It has yielded something, and may have more.
    Yielded,
    Ended,
}

/// The slots that have been woken, and the task to wake for them.
#[derive(Default)]
struct Woken(Mutex<(Vec<usize>, Option<Waker>)>);

struct SlotWaker(usize, Arc<Woken>);

impl<T> Pending<T> {
    pub(super) fn is_empty(&self) -> bool {
        self.free.len() == self.slots.len()
    }

    /// Returns its slot. It is first polled by the next [`poll`](Self::poll).
    pub(super) fn insert(&mut self, entry: T) -> usize {
        let slot = self.free.pop().unwrap_or_else(|| {
            let waker = SlotWaker(self.slots.len(), Arc::clone(&self.woken));
            self.slots.push((None, Arc::new(waker).into()));
            self.slots.len() - 1
        });
        self.slots[slot].0 = Some(entry);
        self.due.push(slot);
        slot
    }

    pub(super) fn remove(&mut self, slot: usize) -> Option<T> {
        let entry = self.slots[slot].0.take()?;
        self.free.push(slot);
        Some(entry)
    }

    /// The caller must poll again, without waiting to be woken, if any entry has yielded.
    pub(super) fn poll(
        &mut self,
        task: &Waker,
        mut poll: impl FnMut(&mut T, &mut Context<'_>) -> Progress,
    ) {
        if self.is_empty() {
            return;
        }
        let mut woken = self.woken.lock();
        self.due.append(&mut woken.0);
        woken.1.get_or_insert_with(|| task.clone()).clone_from(task);
        drop(woken);
        self.due.retain(|slot| {
            let (Some(entry), waker) = &mut self.slots[*slot] else { return false };
            let progress = poll(entry, &mut Context::from_waker(waker));
            if matches!(progress, Progress::Ended) {
                self.slots[*slot].0 = None;
                self.free.push(*slot);
            }
            matches!(progress, Progress::Yielded)
        });
        self.due.sort_unstable();
        self.due.dedup();
    }
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        let (slots, free, due, woken) = Default::default();
        Self { slots, free, due, woken }
    }
}

impl Woken {
    fn lock(&self) -> MutexGuard<'_, (Vec<usize>, Option<Waker>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut woken = self.1.lock();
        woken.0.push(self.0);
        let task = woken.1.take();
        drop(woken);
        task.into_iter().for_each(Waker::wake);
    }
}

//! The names of spans, events and metrics are as much a promise as the API.

use std::cell::RefCell;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use leasehold::stores::MemoryStore;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, SharedString, Unit};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};

use crate::support::*;

/// Takes a lock, has it revoked and releases it, and takes it again and has it broken.
async fn eventful_life() {
    let locks = locker(&MemoryStore::new());
    let guard = locks.lock(NAME).password("open sesame").acquire().await.unwrap();
    locks.force_release(NAME, None).await.unwrap();
    guard.renew().await.unwrap_err();
    guard.release().await.unwrap();
    let guard = locks.lock(NAME).acquire().await.unwrap();
    locks.break_lock(NAME, None).await.unwrap();
    guard.renew().await.unwrap_err();
}

thread_local! {
    static TRACE: RefCell<String> = RefCell::default();
}

/// Writes to the trace of the thread that it is called on, so other tests do not show in it.
struct Tracer;

fn trace(field: &Field, value: &dyn Debug) {
    TRACE.with_borrow_mut(|trace| *trace += &format!(" {field}={value:?}"));
}

impl tracing::Subscriber for Tracer {
    fn enabled(&self, _: &tracing::Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        TRACE.with_borrow_mut(|trace| *trace += &format!("\n{}", span.metadata().name()));
        span.record(&mut trace);
        Id::from_u64(1)
    }

    fn event(&self, event: &tracing::Event<'_>) {
        TRACE.with_borrow_mut(|trace| *trace += &format!("\n{}", event.metadata().level()));
        event.record(&mut trace);
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn spans_and_events_name_the_lock_and_no_secret() {
    // tracing caches, for all threads, that nobody listens; so a subscriber for one would miss events.
    tracing::subscriber::set_global_default(Tracer).unwrap();
    tracing::callsite::rebuild_interest_cache();
    eventful_life().await;
    let trace = TRACE.take();
    let beginnings = [
        "leasehold.acquire",
        "leasehold.driver",
        "DEBUG message=granted",
        "INFO message=revoked",
        "DEBUG message=released",
        "WARN message=lost",
    ];
    for beginning in beginnings {
        assert!(trace.contains(&format!("\n{beginning} lock=\"job\"")), "{beginning}:{trace}");
    }
    assert!(!trace.contains("sesame"));
}

/// Notes a metric's name and labels each time that it is given a value.
#[derive(Clone, Default)]
struct Meter(Arc<Mutex<Vec<String>>>, String);

impl Meter {
    fn of(&self, key: &Key) -> Arc<Self> {
        let labels: String =
            key.labels().map(|it| format!(" {}={}", it.key(), it.value())).collect();
        Arc::new(Self(Arc::clone(&self.0), format!("{}{labels}", key.name())))
    }

    fn note(&self) {
        self.0.lock().unwrap().push(self.1.clone());
    }
}

impl metrics::CounterFn for Meter {
    fn increment(&self, by: u64) {
        (0..by).for_each(|_| self.note());
    }

    fn absolute(&self, _: u64) {}
}

impl metrics::HistogramFn for Meter {
    fn record(&self, _: f64) {
        self.note();
    }
}

impl metrics::Recorder for Meter {
    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.of(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        Histogram::from_arc(self.of(key))
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}

#[tokio::test]
async fn metrics_count_events_requests_waits_and_holds() {
    let meter = Meter::default();
    let _recording = metrics::set_default_local_recorder(&meter);
    eventful_life().await;
    let noted = meter.0.lock().unwrap();
    let count = |metric: &str| noted.iter().filter(|it| *it == metric).count();
    let events = ["granted", "revoked", "released", "lost"];
    assert_eq!(
        events.map(|kind| count(&format!("leasehold_events_total kind={kind}"))),
        [2, 1, 1, 1]
    );
    assert_eq!(["leasehold_wait_seconds", "leasehold_hold_seconds"].map(count), [2, 2]);
    for outcome in ["read", "applied", "refused"] {
        assert!(count(&format!("leasehold_requests_total outcome={outcome}")) > 0, "{outcome}");
    }
}

use std::time::Duration;

/// How the simulated store behaves when nothing is wrong. Start from a constant, and change fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Character {
    /// It tells waiters that a record has changed.
    pub hints: bool,
    /// A hint wakes only the clients that its write concerns.
    pub addressed_hints: bool,
    /// A create can be conditional on the version of a second key.
    pub guarded_creates: bool,
    /// A refused write comes back with what the key holds.
    pub refuses_with_record: bool,
    /// It refuses a stale delete, and a versioned write to a missing key.
    pub safe_deletes: bool,
    /// It sustains one write to a key in this time, and throttles the rest; zero for no limit.
    pub write_interval: Duration,
    /// How often a waiter reads unless told otherwise.
    pub poll: Duration,
    /// The longest round trip. Each takes from half of this to all of it. A client can have
    /// [its own](crate::Client::set_latency).
    pub latency: Duration,
    /// How many keys a page of a listing has.
    pub page_size: usize,
    /// The most bytes that a key holds. It rejects a longer body.
    pub max_body: usize,
    /// It reports its epochs, as Redis does with this option in its URL, so that locks outlast a
    /// [`Fault::Rollback`](crate::Fault::Rollback). That implies guarded creates.
    pub max_lease: Option<Duration>,
    /// With `max_lease`: if above zero, an old primary applies writes but never acknowledges them.
    pub min_replicas: u16,
}

impl Character {
    /// Like Redis: quick, with hints, and a refusal brings the record. The default.
    pub const REDIS: Self = Self {
        hints: true,
        addressed_hints: true,
        guarded_creates: true,
        refuses_with_record: true,
        latency: Duration::from_millis(1),
        ..Self::S3
    };

    /// Like S3: no hints, and a refusal needs another read.
    pub const S3: Self = Self {
        hints: false,
        addressed_hints: false,
        guarded_creates: false,
        refuses_with_record: false,
        safe_deletes: true,
        write_interval: Duration::ZERO,
        poll: Duration::from_secs(1),
        latency: Duration::from_millis(30),
        page_size: 1000,
        max_body: 4 << 20,
        max_lease: None,
        min_replicas: 0,
    };

    /// Like MinIO: as S3, but deletes ignore their condition.
    pub const MINIO: Self = Self { safe_deletes: false, ..Self::S3 };

    /// Like Google Cloud Storage: as S3, with one write a second to a key.
    pub const GCS: Self = Self { write_interval: Duration::from_secs(1), ..Self::S3 };
}

impl Default for Character {
    fn default() -> Self {
        Self::REDIS
    }
}

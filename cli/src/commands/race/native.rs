//! A recipe's operations as Redis's own commands. A value serves as its own version.

use leasehold_model::races::{Change, ChangeKind, OnlyIf};
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, RedisResult, Value, cmd};

use crate::exit::{Failure, Outcome};

/// Runs the command that follows the first argument, if the key holds that argument.
const IF_EQUAL: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then \
    return redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3)) end";

pub(super) struct Native {
    connection: MultiplexedConnection,
    namespace: String,
}

impl Native {
    pub(super) const METHOD: &str = "Requests were Redis's own GET, SET, DEL and PEXPIRE, in a \
        script where a value is compared, and Redis expired the keys.";

    /// Connects if `url`, which the store has accepted, names one server without TLS.
    pub(super) async fn connect(url: &str) -> Outcome<Option<Self>> {
        let Some(mut url) = redis::parse_redis_url(url.trim()).filter(|it| it.scheme() == "redis")
        else {
            return Ok(None);
        };
        let prefix = url.query_pairs().find(|(name, _)| name.eq_ignore_ascii_case("prefix"));
        let namespace = prefix.map_or("leasehold".into(), |(_, prefix)| prefix.into_owned());
        url.set_query(None);
        // In a store URL, a single word before the `@` is the password.
        if url.password().is_none() && !url.username().is_empty() {
            let password = url.username().to_owned();
            let _ = (url.set_username(""), url.set_password(Some(&password)));
        }
        let failed = |error| Failure::system(format!("cannot connect to Redis: {error}"));
        // The play has timeouts of its own.
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let client = Client::open(url).map_err(failed)?;
        let connection = client.get_multiplexed_async_connection_with_config(&config).await;
        Ok(Some(Self { connection: connection.map_err(failed)?, namespace }))
    }

    pub(super) async fn get(&mut self, key: &str) -> RedisResult<Option<(String, String)>> {
        let key = format!("{}:{key}", self.namespace);
        let body: Option<String> = cmd("GET").arg(key).query_async(&mut self.connection).await?;
        Ok(body.map(|body| (body.clone(), body)))
    }

    pub(super) async fn change(&mut self, change: &Change) -> RedisResult<Option<String>> {
        let key = format!("{}:{}", self.namespace, change.key);
        let ttl = change.ttl.map(|ttl| ttl.as_millis().to_string());
        let (name, body, options) = match &change.kind {
            ChangeKind::Set(body) => ("SET", Some(body), ttl.map(|ttl| vec!["PX".into(), ttl])),
            ChangeKind::Delete => ("DEL", None, None),
            ChangeKind::Expire => ("PEXPIRE", None, ttl.map(|ttl| vec![ttl])),
        };
        let mut command = redis::Cmd::new();
        match &change.only_if {
            OnlyIf::Always => command.arg((name, key, body, options)),
            OnlyIf::Absent if body.is_none() => return Ok(None),
            OnlyIf::Absent => command.arg((name, key, body, options, "NX")),
            OnlyIf::Version(meant) | OnlyIf::Body(meant) => {
                command.arg(("EVAL", IF_EQUAL, 1, key, meant, name, body, options))
            }
        };
        let reply: Value = command.query_async(&mut self.connection).await?;
        let applied = !matches!(reply.extract_error()?, Value::Nil | Value::Int(0));
        Ok(applied.then(|| body.cloned().unwrap_or_default()))
    }
}

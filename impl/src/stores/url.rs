//! The parts of a store URL, shared by every store.
//!
//! The `url` crate cannot parse these: some list several hosts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use percent_encoding::percent_decode_str;

const DAY: Duration = Duration::from_secs(86_400);

/// A store URL that cannot be opened. The message never contains a password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct OpenError(String);

impl OpenError {
    /// An error whose `message` names the cause. It is shown to users, so it must hold no secret.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// `scheme://userinfo@host/path?query`. Only the scheme is normalised; the rest is as typed.
pub(crate) struct StoreUrl<'a> {
    /// In lower case.
    pub(crate) scheme: String,
    pub(crate) userinfo: Option<&'a str>,
    /// A bucket, or a list of `host:port`.
    pub(crate) host: &'a str,
    /// With its slashes, and still percent-encoded.
    pub(crate) raw_path: &'a str,
    pub(crate) query: &'a str,
}

impl<'a> StoreUrl<'a> {
    pub(crate) fn parse(url: &'a str) -> Result<Self, OpenError> {
        let Some((scheme, rest)) = url.trim().split_once("://").filter(|(s, _)| is_scheme(s))
        else {
            return Err(OpenError::new(
                "a store is a URL such as redis://host or s3://bucket/prefix; \
                 for a directory, write file:///path/to/directory",
            ));
        };
        let scheme = scheme.to_ascii_lowercase();
        let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (raw_path, query) = tail.split_once('?').unwrap_or((tail, ""));
        // A password with a bare `/` or `?` spills into the parts that messages quote.
        if authority.contains(':') && tail.contains('@') {
            return Err(OpenError::new(
                "the store URL is ambiguous: in a password write `/` as %2F and `?` as %3F, \
                 and after the host write `@` as %40",
            ));
        }
        let (userinfo, host) = match authority.rsplit_once('@') {
            Some((userinfo, host)) => (Some(userinfo), host),
            None => (None, authority),
        };
        Ok(Self { scheme, userinfo, host, raw_path, query })
    }

    /// The decoded user and password. Either may be empty.
    pub(crate) fn login(&self) -> Result<Option<(String, String)>, OpenError> {
        let parts = self.userinfo.map(|text| text.split_once(':').unwrap_or((text, "")));
        parts.map(|(user, password)| Ok((decode(user)?, decode(password)?))).transpose()
    }

    /// The decoded path, without leading or trailing slashes.
    pub(crate) fn path(&self) -> Result<String, OpenError> {
        decode(self.raw_path.trim_matches('/'))
    }

    /// The options, all of which must be among the `known` ones, which are in lower case.
    pub(crate) fn options(&self, known: &[&'static str]) -> Result<Options, OpenError> {
        let mut options = BTreeMap::new();
        for pair in self.query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let Some(&name) = known.iter().find(|known| known.eq_ignore_ascii_case(name)) else {
                let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
                return Err(OpenError::new(format!(
                    "unknown option {name:?} in the store URL; the options of {}:// are: {known}",
                    self.scheme
                )));
            };
            if value.is_empty() {
                return Err(OpenError::new(format!("the option `{name}` needs a value")));
            }
            if options.insert(name, decode(value)?).is_some() {
                return Err(OpenError::new(format!("the option `{name}` is given twice")));
            }
        }
        Ok(Options(options))
    }
}

/// Leaves out the credentials and the options, either of which may be secret.
impl fmt::Debug for StoreUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.host, self.raw_path)
    }
}

/// The decoded options of a URL.
pub(crate) struct Options(BTreeMap<&'static str, String>);

impl Options {
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// An option that is `true` or `false`, if it is given.
    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>, OpenError> {
        let flag = self.get(name).map(|value| value.to_ascii_lowercase().parse()).transpose();
        flag.map_err(|_| OpenError::new(format!("the option `{name}` must be true or false")))
    }

    /// An option such as `1s` or `250ms`, of at most a day, if it is given.
    pub(crate) fn duration(&self, name: &str) -> Result<Option<Duration>, OpenError> {
        let parse = |text| humantime::parse_duration(text).ok().filter(|time| *time <= DAY);
        let invalid = || {
            OpenError::new(format!("the option `{name}` must be a time such as 1s, up to a day"))
        };
        self.get(name).map(|text| parse(text).ok_or_else(invalid)).transpose()
    }
}

pub(crate) fn is_scheme(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-'))
}

/// Splits `HOST`, `HOST:PORT` or `[IPV6]:PORT`. An error must not quote `server`, since in
/// `scheme://user:password` the port is a secret.
pub(crate) fn host_and_port(server: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (server, None),
    };
    let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_name = !host.contains(|c: char| c.is_whitespace() || ":[]#".contains(c));
    Some((ipv6.or(is_name.then_some(host))?, port))
}

/// Undoes percent-encoding.
pub(crate) fn decode(text: &str) -> Result<String, OpenError> {
    let decoded = percent_decode_str(text).decode_utf8().map(Cow::into_owned);
    decoded.map_err(|_| OpenError::new("the store URL has a %-escape that is not UTF-8"))
}

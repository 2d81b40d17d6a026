//! From a URL in libpq's form, the `PG*` variables and the password file, to the servers to try.
//!
//! `tokio-postgres` parses the options that it knows, but reads no variable or file and lacks the stricter
//! kinds of `sslmode`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use postgres_secrets::PgPass;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::stores::errors::explain;
use crate::stores::tls::{Certificates, Proof};
use crate::stores::url::{OpenError, StoreUrl, decode, host_and_port};

const DEFAULT_PORT: u16 = 5432;
const SOCKETS: &str = "/var/run/postgresql";

/// Each option with the variable that stands in for it, if there is one.
const OPTIONS: [(&str, &str); 23] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("pgbouncer", ""),
    ("pool_size", ""),
    ("port", "PGPORT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("table", ""),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

pub(super) struct Settings {
    /// One for each host, in order. It is never empty.
    pub(super) servers: Vec<Config>,
    pub(super) tls: MakeRustlsConnect,
    /// The password file, which is read for each login so that it can be rotated.
    passfile: Option<PathBuf>,
    /// `hosts/database`, for people.
    pub(super) place: String,
    /// `name` or `schema.name`, of lower-case letters, digits and `_`.
    pub(super) table: String,
    pub(super) pool_size: usize,
    pub(super) listens: bool,
}

/// The options that are set, by the URL or else by a variable.
struct Values(BTreeMap<&'static str, String>);

impl Settings {
    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let options = url.options(&OPTIONS.map(|(name, _)| name))?;
        let (user, password) = url.login()?.unwrap_or_default();
        let parts = [("user", user), ("password", password), ("dbname", url.path()?)];
        let value = |(name, variable): (&'static str, &str)| {
            let part = parts.iter().find(|part| part.0 == name).map(|part| part.1.clone());
            let sources = [options.get(name).map(str::to_owned), part, env::var(variable).ok()];
            Some((name, sources.into_iter().flatten().find(|text| !text.is_empty())?))
        };
        let values = Values(OPTIONS.into_iter().filter_map(value).collect());
        let hosts = values.hosts(if options.get("host").is_some() { "" } else { url.host })?;
        let (mode, tls) = values.tls()?;
        let mut common = values.config()?;
        common.ssl_mode(mode);

        let names = hosts.iter().map(|(host, port)| format!("{host}:{port}"));
        let database = common.get_dbname().or(common.get_user()).unwrap_or_default();
        let pool_size = values.get("pool_size").map_or(Ok(10), str::parse).ok();
        Ok(Self {
            place: format!("{}/{database}", names.collect::<Vec<_>>().join(",")),
            servers: hosts.iter().map(|it| common.clone().host(&it.0).port(it.1).clone()).collect(),
            tls,
            passfile: values.get("passfile").map(PathBuf::from).or_else(PgPass::locate),
            table: table_name(values.get("table").unwrap_or("leasehold"))?,
            pool_size: pool_size
                .filter(|size| (1..=1000).contains(size))
                .ok_or_else(|| OpenError::new("the option `pool_size` must be from 1 to 1000"))?,
            listens: options.flag("pgbouncer")? != Some(true),
        })
    }

    /// `server` with its password from the password file, unless it has one. The error says why that file
    /// was passed over.
    pub(super) fn with_password(&self, server: &Config) -> Result<Config, String> {
        let mut server = server.clone();
        if let Some(path) = self.passfile.as_ref().filter(|_| server.get_password().is_none())
            && let Some(password) = password_for(&server, path).map_err(|why| {
                format!("the password file {} was not used: {why}", path.display())
            })?
        {
            server.password(password);
        }
        Ok(server)
    }
}

impl Values {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn word(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_ascii_lowercase)
    }

    /// The hosts of the URL's `authority`, or else those of the options, each with its port.
    fn hosts(&self, authority: &str) -> Result<Vec<(String, u16)>, OpenError> {
        let invalid =
            || OpenError::new("a PostgreSQL server is HOST or HOST:PORT, with a port up to 65535");
        let named = |server| {
            let (host, port) = host_and_port(server).ok_or_else(invalid)?;
            Ok((decode(host)?, port))
        };
        let hosts: Vec<(String, Option<u16>)> = match self.get("host") {
            Some(hosts) if authority.is_empty() => {
                hosts.split(',').map(|host| (host.trim().to_owned(), None)).collect()
            }
            _ => authority.split(',').map(named).collect::<Result<_, OpenError>>()?,
        };
        let ports = self.get("port").into_iter().flat_map(|ports| ports.split(','));
        let ports: Vec<u16> = ports
            .map(|port| port.trim().parse().map_err(|_| invalid()))
            .collect::<Result<_, _>>()?;
        let complete = |(place, (host, port)): (usize, (String, Option<u16>))| {
            let port = port.or(ports.get(place).or(ports.first()).copied()).unwrap_or(DEFAULT_PORT);
            (if host.is_empty() { local_host(port).to_owned() } else { host }, port)
        };
        Ok(hosts.into_iter().enumerate().map(complete).collect())
    }

    /// What is the same for every host, but for TLS.
    fn config(&self) -> Result<Config, OpenError> {
        if !matches!(
            self.word("target_session_attrs").as_deref(),
            None | Some("any" | "primary" | "read-write")
        ) {
            return Err(OpenError::new("locks need the primary; leave out `target_session_attrs`"));
        }
        let parsed_by_client = self.0.iter().filter_map(|(name, value)| match *name {
            "keepalives_count" => Some(format!("keepalives_retries={value}")),
            "channel_binding"
            | "connect_timeout"
            | "keepalives"
            | "keepalives_idle"
            | "keepalives_interval"
            | "sslnegotiation" => Some(format!("{name}={value}")),
            _ => None,
        });
        let words = parsed_by_client.map(|pair| pair.to_ascii_lowercase().replace(' ', "\\ "));
        let mut config: Config = words.collect::<Vec<_>>().join(" ").parse().map_err(|error| {
            OpenError::new(format!("the PostgreSQL URL cannot be used: {}", explain(&error)))
        })?;
        // A standby would answer reads with old records.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.application_name(self.get("application_name").unwrap_or("leasehold"));
        let account = || env::var("USER").or_else(|_| env::var("USERNAME")).ok();
        self.get("user").map(str::to_owned).or_else(account).map(|user| config.user(user));
        self.get("password").map(|password| config.password(password));
        self.get("dbname").map(|name| config.dbname(name));
        self.get("options").map(|options| config.options(options));
        Ok(config)
    }

    fn tls(&self) -> Result<(SslMode, MakeRustlsConnect), OpenError> {
        let trusts_system = self.word("sslrootcert").as_deref() == Some("system");
        let usual = env::home_dir().map(|home| home.join(".postgresql/root.crt"));
        let usual = usual.as_deref().filter(|path| path.exists()).and_then(Path::to_str);
        let files = Certificates::read(["sslrootcert", "sslcert", "sslkey"], |name| match name {
            "sslrootcert" => self.get(name).or(usual).filter(|_| !trusts_system),
            _ => self.get(name),
        })?;
        // As with libpq, an authority that is given is always used.
        let least = if files.authority.is_some() { Proof::Authority } else { Proof::Nothing };
        let (mode, proof) = match self.word("sslmode").as_deref() {
            Some("verify-full") => (SslMode::Require, Proof::Name),
            None if trusts_system => (SslMode::Require, Proof::Name),
            _ if trusts_system => {
                return Err(OpenError::new("sslrootcert=system needs sslmode=verify-full"));
            }
            Some("verify-ca") if least == Proof::Nothing => {
                return Err(OpenError::new("sslmode=verify-ca needs a file in `sslrootcert`"));
            }
            Some("verify-ca" | "require") => (SslMode::Require, least),
            None | Some("allow" | "prefer") => (SslMode::Prefer, Proof::Nothing),
            Some("disable") => (SslMode::Disable, Proof::Nothing),
            Some(_) => {
                return Err(OpenError::new(
                    "`sslmode` is one of disable, allow, prefer, require, verify-ca and verify-full",
                ));
            }
        };
        let mut config = files.config(proof)?;
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok((mode, MakeRustlsConnect::new(config)))
    }
}

/// Where a URL with no host leads: the usual socket if there is one.
fn local_host(port: u16) -> &'static str {
    if Path::new(&format!("{SOCKETS}/.s.PGSQL.{port}")).exists() { SOCKETS } else { "localhost" }
}

/// Folds case as SQL does, so that two spellings never name two tables.
fn table_name(text: &str) -> Result<String, OpenError> {
    let is_name = |name: &str| {
        (1..=63).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if text.splitn(2, '.').all(is_name) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(OpenError::new("`table` is NAME or SCHEMA.NAME, each of up to 63 letters, digits and `_`"))
}

fn password_for(server: &Config, path: &Path) -> Result<Option<String>, String> {
    let file = fs::File::open(path).map_err(|error| error.to_string())?;
    #[cfg(unix)]
    if file.metadata().is_ok_and(|it| std::os::unix::fs::MetadataExt::mode(&it) & 0o077 != 0) {
        return Err("others can read it; run chmod 600 on it".to_owned());
    }
    // The parser's own words can quote a character of a password.
    let passwords =
        PgPass::read(file).map_err(|_| "a line is not host:port:database:user:password")?;
    let host = match server.get_hosts() {
        [Host::Tcp(host)] => host,
        _ => "localhost",
    };
    let user = server.get_user().unwrap_or_default();
    let found = || {
        let query =
            passwords.query().hostname(host).ok()?.port(*server.get_ports().first()?).ok()?;
        let query = query.database(server.get_dbname().unwrap_or(user)).ok()?;
        query.username(user).ok()?.find().ok()?
    };
    Ok(found().map(|entry| entry.password))
}

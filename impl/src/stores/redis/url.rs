//! Opens a Redis store from its URL.

use redis::cluster::ClusterClientBuilder;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use redis::{
    Client, ClientTlsConfig, ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo, RedisResult,
    TlsCertificates, TlsMode,
};

use super::RedisStore;
use super::errors::unusable;
use super::link::{NODE_DEADLINE, Topology};
use crate::stores::tls::{self, Certificates};
use crate::stores::url::{OpenError, Options, StoreUrl, decode, host_and_port};

impl RedisStore {
    pub(in crate::stores) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let settings = Settings::parse(url)?;
        if settings.tls.is_some() {
            tls::install_provider();
        }
        let topology = match settings.kind {
            Kind::Single => settings.clients().map(|mut nodes| Topology::Single(nodes.remove(0))),
            Kind::Sentinel => settings.sentinel(),
            Kind::Cluster => Ok(settings.cluster()?),
        };
        let topology = topology.map_err(|error| unusable(&error))?;
        let prefix = settings.options.get("prefix").unwrap_or("leasehold");
        let store = Self::on(topology, url.host.to_owned(), prefix);
        let min_replicas = settings.options.get("min_replicas").map(str::parse).transpose();
        let min_replicas = min_replicas.map_err(|_| {
            OpenError::new("the option `min_replicas` must be a whole number, such as 1")
        })?;
        match (settings.options.duration("max_lease")?, min_replicas) {
            (Some(max_lease), _) => store.with_max_lease(max_lease, min_replicas.unwrap_or(0)),
            (None, Some(_)) => {
                Err(OpenError::new("`min_replicas` needs `max_lease`, such as max_lease=30s"))
            }
            (None, None) => Ok(store),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Single,
    Sentinel,
    Cluster,
}

struct Settings {
    kind: Kind,
    /// Never empty.
    nodes: Vec<ConnectionAddr>,
    /// The sentinels' name for the primary.
    service: String,
    login: RedisConnectionInfo,
    tls: Option<TlsCertificates>,
    options: Options,
}

impl Settings {
    fn parse(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let (kind, default_port) = match url.scheme.split_once('+') {
            Some((_, "sentinel")) => (Kind::Sentinel, 26379),
            Some(_) => (Kind::Cluster, 6379),
            None => (Kind::Single, 6379),
        };
        let is_tls = url.scheme.starts_with("rediss");
        let mut known = vec!["prefix", "max_lease", "min_replicas"];
        if is_tls {
            known.extend(tls::OPTIONS);
        }
        if kind == Kind::Sentinel {
            known.extend(["sentinel_username", "sentinel_password"]);
        }
        let options = url.options(&known)?;

        let nodes = url.host.split(',').map(|node| address(node, default_port, is_tls));
        let nodes = nodes.collect::<Result<Vec<_>, _>>()?;
        if kind == Kind::Single && nodes.len() > 1 {
            return Err(OpenError::new("several hosts need redis+cluster:// or redis+sentinel://"));
        }
        let path = url.path()?;
        let (service, database) = match kind {
            Kind::Sentinel if path.is_empty() => {
                return Err(OpenError::new("name the primary: redis+sentinel://host:26379/name"));
            }
            Kind::Sentinel => path.split_once('/').unwrap_or((&path, "")),
            _ => ("", path.as_str()),
        };
        let login = login(url.userinfo, database)?;
        let tls = is_tls.then(|| certificates(&options)).transpose()?;
        Ok(Self { kind, nodes, service: service.to_owned(), login, tls, options })
    }

    fn clients(&self) -> RedisResult<Vec<Client>> {
        let client = |node: &ConnectionAddr| {
            let info = node.clone().into_connection_info()?.set_redis_settings(self.login.clone());
            match &self.tls {
                Some(certificates) => Client::build_with_tls(info, certificates.clone()),
                None => Client::open(info),
            }
        };
        self.nodes.iter().map(client).collect()
    }

    fn cluster(&self) -> Result<Topology, OpenError> {
        let seeds = self.clients().map_err(|error| unusable(&error))?;
        let nodes = seeds.iter().map(|seed| seed.get_connection_info().clone());
        let mut builder = ClusterClientBuilder::new(nodes)
            .connection_timeout(NODE_DEADLINE)
            .tcp_settings(TcpSettings::default().set_nodelay(true));
        if let Some(certificates) = &self.tls {
            builder = builder.certs(certificates.clone());
        }
        Topology::cluster(builder, seeds)
    }

    fn sentinel(&self) -> RedisResult<Topology> {
        let nodes = self.nodes.clone();
        let mut builder =
            SentinelClientBuilder::new(nodes, &self.service, SentinelServerType::Master)?
                .set_client_to_redis_db(self.login.db());
        if let Some(username) = self.login.username() {
            builder = builder.set_client_to_redis_username(username);
        }
        if let Some(password) = self.login.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(username) = self.options.get("sentinel_username") {
            builder = builder.set_client_to_sentinel_username(username);
        }
        if let Some(password) = self.options.get("sentinel_password") {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if let Some(certificates) = &self.tls {
            builder = builder
                .set_client_to_redis_tls_mode(TlsMode::Secure)
                .set_client_to_redis_certificates(certificates.clone())
                .set_client_to_sentinel_certificates(certificates.clone());
        }
        Ok(Topology::Sentinel(Box::new(builder.build()?.into())))
    }
}

fn address(node: &str, default_port: u16, is_tls: bool) -> Result<ConnectionAddr, OpenError> {
    let invalid = || OpenError::new("a Redis server is HOST or HOST:PORT, with a port up to 65535");
    let (host, port) = host_and_port(node).filter(|it| !it.0.is_empty()).ok_or_else(invalid)?;
    let (host, port) = (host.to_owned(), port.unwrap_or(default_port));
    Ok(if is_tls {
        ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
    } else {
        ConnectionAddr::Tcp(host, port)
    })
}

fn login(userinfo: Option<&str>, database: &str) -> Result<RedisConnectionInfo, OpenError> {
    let database = if database.is_empty() { Ok(0) } else { database.parse::<u32>() };
    let database = database.map_err(|_| {
        OpenError::new("a Redis URL ends with a database number; for a key prefix, add ?prefix=")
    })?;
    let mut login = RedisConnectionInfo::default().set_db(database.into()).set_skip_set_lib_name();
    if let Some(userinfo) = userinfo {
        // As with redis-cli, a single word is the password.
        let (username, password) = userinfo.split_once(':').unwrap_or(("", userinfo));
        if !username.is_empty() {
            login = login.set_username(decode(username)?);
        }
        if !username.is_empty() || !password.is_empty() {
            login = login.set_password(decode(password)?);
        }
    }
    Ok(login)
}

fn certificates(options: &Options) -> Result<TlsCertificates, OpenError> {
    let files = Certificates::read(tls::OPTIONS, |name| options.get(name))?;
    let client_tls =
        files.identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    Ok(TlsCertificates { client_tls, root_cert: files.authority })
}

//! Runs a real server on loopback for the length of a test.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, fmt, process, thread};

use tempfile::TempDir;

/// How long a test waits for a condition. It is generous, since test machines are often loaded.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The path of an installed program, such as `main/bin/minio`.
///
/// # Panics
///
/// If it is not under `$LEASEHOLD_SERVERS`, or else the workspace's `.servers`.
pub fn program(path: &str) -> PathBuf {
    let workspace = || Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(".servers");
    let program = env::var_os("LEASEHOLD_SERVERS").map_or_else(workspace, PathBuf::from).join(path);
    assert!(
        program.exists(),
        "{} is missing: run the tests with scripts/test, which installs the servers",
        program.display()
    );
    program
}

/// Blocks until `condition` holds, and panics after [`PATIENCE`].
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// A server process with its own directory and ports. It ends when dropped or when the test does.
pub struct Server {
    process: Option<Process>,
    command: Command,
    ready: Box<dyn Fn(&Server) -> bool + Send + Sync>,
    ports: Vec<Port>,
    dir: TempDir,
}

impl Server {
    /// Runs the `command` made for a new directory and `ports` free ports, until it is `ready`.
    ///
    /// Each port plus 10,000 is free too, as SeaweedFS and Redis Cluster need.
    pub fn start(
        ports: usize,
        command: impl Fn(&Path, &[u16]) -> Command,
        ready: impl Fn(&Server) -> bool + Clone + Send + Sync + 'static,
    ) -> Self {
        let mut log = String::new();
        // Another program can take a port before the server binds it.
        for _ in 0..3 {
            let dir = TempDir::with_prefix("leasehold-").expect("a temporary directory");
            let ports: Vec<_> = (0..ports).map(|_| Port::reserve()).collect();
            let numbers: Vec<_> = ports.iter().map(|port| port.number).collect();
            let command = command(dir.path(), &numbers);
            let ready = Box::new(ready.clone());
            let mut server = Self { process: None, command, ready, ports, dir };
            if server.launch() {
                return server;
            }
            log = server.log();
        }
        panic!("the server did not start:\n{log}");
    }

    /// The first port.
    pub fn port(&self) -> u16 {
        self.ports[0].number
    }

    /// Every port, in the order that the command was given them.
    pub fn ports(&self) -> Vec<u16> {
        self.ports.iter().map(|port| port.number).collect()
    }

    /// The server's directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Whether the first port takes connections, which for many servers means ready.
    pub fn listens(&self) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port())).is_ok()
    }

    /// The last lines that the server printed.
    pub fn log(&self) -> String {
        let log = fs::read(self.log_path()).unwrap_or_default();
        String::from_utf8_lossy(&log[log.len().saturating_sub(4000)..]).into_owned()
    }

    /// Ends the process as `kill -9` does. Its directory and ports are kept.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Stops the process as `kill -STOP` does. It still takes connections, and answers none.
    pub fn freeze(&self) {
        let id = self.process.as_ref().expect("a running server").server.id().to_string();
        let stopped = Command::new("sh").args(["-c", r#"kill -STOP "$0""#, &id]).status();
        assert!(stopped.expect("sh runs").success());
    }

    /// Kills the process if it runs, and starts it again on the same directory and ports.
    pub fn restart(&mut self) {
        self.kill();
        assert!(self.launch(), "the server did not restart:\n{}", self.log());
    }

    fn log_path(&self) -> PathBuf {
        self.dir().join("server.log")
    }

    /// Returns false if the process exits before it is ready.
    fn launch(&mut self) -> bool {
        let log = File::options().create(true).append(true).open(self.log_path()).expect("a log");
        self.command.stdin(Stdio::null()).stdout(log.try_clone().expect("a log")).stderr(log);
        let mut process = Process::spawn(&mut self.command, self.dir.path());
        let start = Instant::now();
        while process.server.try_wait().expect("the server's status").is_none() {
            if (self.ready)(self) {
                self.process = Some(process);
                return true;
            }
            assert!(start.elapsed() < PATIENCE, "the server never became ready:\n{}", self.log());
            thread::sleep(Duration::from_millis(20));
        }
        false
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- end of the log of {self:?} ---\n{}", self.log());
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {:?}", self.command.get_program().display(), self.ports())
    }
}

/// A server, and a watchdog that cleans up after a test process that dies without unwinding.
struct Process {
    server: Child,
    watchdog: Child,
}

impl Process {
    fn spawn(command: &mut Command, dir: &Path) -> Self {
        // Both have their own process group, so that Ctrl-C leaves the cleaning to the watchdog.
        let server = command.current_dir(dir).process_group(0).spawn().expect("the server runs");
        // The read ends when the only writer of the pipe, this process, is gone.
        let watchdog = Command::new("sh")
            .args(["-c", r#"read -r _; kill -9 "$0"; sleep 1; rm -rf "$1""#])
            .arg(server.id().to_string())
            .arg(dir)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .expect("sh runs");
        Self { server, watchdog }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for child in [&mut self.watchdog, &mut self.server] {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// A TCP port below the ephemeral range, reserved against other tests even while its server is down.
struct Port {
    number: u16,
    /// Test processes agree that whoever has the UDP port owns the TCP port of that number.
    _reservation: UdpSocket,
}

impl Port {
    fn reserve() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        let attempt = |_| {
            let offset = process::id() % 100 * 100 + NEXT.fetch_add(1, Ordering::Relaxed);
            let number = 11_000 + (offset % 10_000) as u16;
            let _reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            (is_free(number) && is_free(number + 10_000)).then_some(Self { number, _reservation })
        };
        (0..10_000).find_map(attempt).expect("a free port")
    }
}

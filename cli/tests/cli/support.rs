//! A scratch directory with a store in it, and shell commands that run there.

use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, thread};

use leasehold_testkit::wait_until;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) struct Sandbox {
    dir: Arc<TempDir>,
    pub(crate) store: String,
    store_dir: TempDir,
    started: AtomicU32,
}

impl Sandbox {
    /// With a file store of its own.
    pub(crate) fn new() -> Self {
        let dir = Arc::new(TempDir::with_prefix("leasehold-cli-").unwrap());
        // A process that is stopped midway through a write blocks the store, so writes must be brief.
        let store_dir = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let store = format!("file://{}", store_dir.path().display());
        Self { dir, store, store_dir, started: AtomicU32::new(0) }
    }

    /// The directory of the file store.
    pub(crate) fn store_dir(&self) -> &Path {
        self.store_dir.path()
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    /// The file's text, or none if it is missing.
    pub(crate) fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(file)).unwrap_or_default()).into_owned()
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::write(self.path(file), text).unwrap();
    }

    /// A program that runs in the sandbox, sees only its store, and has `leasehold` on its path.
    #[allow(unsafe_code)]
    pub(crate) fn command(&self, program: &str) -> Command {
        let ours = Path::new(env!("CARGO_BIN_EXE_leasehold")).parent().unwrap().display();
        let path = format!("{}:{ours}:{}", self.path("bin").display(), env::var("PATH").unwrap());
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env_clear().env("PATH", path);
        command.env("HOME", self.dir.path()).env("LEASEHOLD_STORE", &self.store);
        // Tests that were started in the background inherit ignored signals, which a user's shell does not.
        let heed_signals = || {
            for signal in [
                libc::SIGHUP,
                libc::SIGINT,
                libc::SIGQUIT,
                libc::SIGTSTP,
                libc::SIGTTIN,
                libc::SIGTTOU,
            ] {
                // SAFETY: restoring the default installs no handler.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(heed_signals) };
        command
    }

    /// Starts a shell script in a process group of its own.
    pub(crate) fn start_script(&self, script: &str) -> Process {
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|kind| self.path(&format!("{number}.{kind}")));
        let mut shell = self.command("sh");
        shell.args(["-c", script]).process_group(0).stdin(Stdio::null());
        shell.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Process {
            child: shell.spawn().unwrap(),
            script: script.into(),
            stdout,
            stderr,
            _dir: self.dir.clone(),
        }
    }

    /// Starts `leasehold` with arguments in the shell's syntax.
    pub(crate) fn start(&self, arguments: &str) -> Process {
        self.start_script(&format!("exec leasehold {arguments}"))
    }

    pub(crate) fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }

    /// The lock's status, as JSON.
    pub(crate) fn status(&self, name: &str) -> Value {
        self.run(&format!("status {name} --json")).json()
    }

    /// How many `holders` or `waiters` the lock has.
    pub(crate) fn count(&self, name: &str, role: &str) -> usize {
        self.status(name)[role].as_array().unwrap().len()
    }

    pub(crate) fn await_waiters(&self, name: &str, count: usize) {
        wait_until(&format!("{count} wait for {name}"), || self.count(name, "waiters") == count);
    }

    /// Waits until the file has a whole line.
    pub(crate) fn await_file(&self, file: &str) {
        wait_until(&format!("{file} is written"), || self.read(file).contains('\n'));
    }

    /// Starts a `run` that holds until the file `NAME.done` exists, and waits for its grant.
    pub(crate) fn hold(&self, name: &str, options: &str) -> Process {
        let _ = fs::remove_file(self.path("up"));
        let script = format!("echo > up; until [ -e {name}.done ]; do sleep 0.05; done");
        let run = self.start(&format!("run {name} {options} -- sh -c '{script}'"));
        self.await_file("up");
        run
    }

    pub(crate) fn script(&self, script: &str) -> Finished {
        self.start_script(script).finish()
    }
}

/// A running process. Dropping it kills its group.
pub(crate) struct Process {
    child: Child,
    script: String,
    stdout: PathBuf,
    stderr: PathBuf,
    _dir: Arc<TempDir>,
}

impl Process {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn await_complaint(&self, text: &str) {
        let said = || fs::read_to_string(&self.stderr).unwrap().contains(text);
        wait_until(&format!("`{}` says {text:?}", self.script), said);
    }

    pub(crate) fn finish(mut self) -> Finished {
        wait_until(&format!("`{}` ends", self.script), || !self.is_running());
        let status = self.child.wait().unwrap();
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|f| fs::read_to_string(f).unwrap());
        let code = status.code().or(status.signal().map(|signal| -signal)).unwrap();
        Finished { script: self.script.clone(), code, stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = kill_process_group(self.pid(), Signal::KILL);
            let _ = self.child.wait();
        }
        if thread::panicking() {
            let stderr = fs::read_to_string(&self.stderr).unwrap_or_default();
            eprintln!("stderr of `{}`: {stderr}", self.script);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    script: String,
    /// The exit code, or minus the signal.
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        let parsed = serde_json::from_str(&self.stdout);
        parsed
            .unwrap_or_else(|error| panic!("`{}` printed no JSON: {error}: {self:#?}", self.script))
    }
}

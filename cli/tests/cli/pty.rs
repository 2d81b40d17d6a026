//! An interactive shell in a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::thread;

use leasehold_testkit::wait_until;
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::support::Sandbox;

pub(crate) struct Shell {
    bash: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
}

impl Shell {
    pub(crate) fn start(sandbox: &Sandbox) -> Self {
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let size = Winsize { ws_row: 24, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let tty = rustix::fs::open(ptsname(&master, []).unwrap(), flags, Mode::empty()).unwrap();
        tcsetwinsize(&tty, size).unwrap();

        let mut bash = sandbox.command("bash");
        bash.args(["--norc", "--noediting", "-i"]).env("PS1", "ready> ").env("TERM", "xterm");
        let controlling = tty.try_clone().unwrap();
        bash.stdin(tty.try_clone().unwrap()).stdout(tty.try_clone().unwrap()).stderr(tty);
        // SAFETY: two bare system calls.
        #[allow(unsafe_code)]
        unsafe {
            bash.pre_exec(move || Ok(setsid().and_then(|_| ioctl_tiocsctty(&controlling))?))
        };

        let (keyboard, screen) = (File::from(master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut output, shared) = (keyboard.try_clone().unwrap(), screen.clone());
        thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                shared.lock().unwrap().extend(&chunk[..length]);
            }
        });
        let mut shell = Self { bash: bash.spawn().unwrap(), keyboard, screen, seen: 0 };
        shell.expect("ready> ");
        shell
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a line, and skips its echo.
    pub(crate) fn enter(&mut self, line: &str) -> &mut Self {
        self.press(line).press("\n").expect(line)
    }

    pub(crate) fn expect(&mut self, text: &str) -> &mut Self {
        wait_until(&format!("the terminal shows {text:?}"), || {
            let screen = self.screen.lock().unwrap();
            let found = screen[self.seen..].windows(text.len()).position(|w| w == text.as_bytes());
            found.inspect(|at| self.seen += at + text.len()).is_some()
        });
        self
    }

    /// Waits for the prompt, and checks the last command's status.
    pub(crate) fn expect_status(&mut self, status: i32) -> &mut Self {
        self.expect("ready> ").enter("echo status=$?.").expect(&format!("status={status}."));
        self.expect("ready> ")
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.bash), Signal::HUP);
        let _ = self.bash.wait();
        if thread::panicking() {
            let screen = self.screen.lock().unwrap();
            eprintln!("the terminal showed:\n{}", String::from_utf8_lossy(&screen));
        }
    }
}

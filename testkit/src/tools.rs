//! Steps that the set-up of several servers has in common.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::program;

/// What `command` prints, trimmed. The error is what it complains of.
pub(crate) fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().expect("the program runs");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

/// Whether a GET of `path` succeeds.
pub(crate) fn answers(port: u16, path: &str) -> bool {
    let mut status = [0; 12];
    let asked = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).and_then(|mut stream| {
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        write!(stream, "GET {path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n\r\n")?;
        stream.read_exact(&mut status)
    });
    asked.is_ok() && status.ends_with(b"200")
}

/// Writes `ca.pem`, and a `cert.pem` and `key.pem` for 127.0.0.1 that it has signed.
pub(crate) fn issue_certificate(dir: &Path) {
    let request = "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
    for subject in [
        "-subj /CN=ca -keyout ca.key -out ca.pem -addext basicConstraints=critical,CA:TRUE",
        "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1",
    ] {
        openssl(dir, &format!("{request} {subject}"));
    }
}

pub(crate) fn openssl(dir: &Path, words: &str) {
    let mut openssl = Command::new(program("main/bin/openssl"));
    output(openssl.current_dir(dir).args(words.split_whitespace())).expect("openssl succeeds");
}

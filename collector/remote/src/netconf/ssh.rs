//! The `netconf` subsystem of a switch, through OpenSSH's `ssh`.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream as BlockingStream},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, BufReader},
    net::UnixStream,
    time::timeout,
};

/// An unknown or changed host key ends the connection, and nothing is ever asked at a terminal.
const OPTIONS: [&str; 8] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "UpdateHostKeys=no",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "ConnectTimeout=10",
    "ServerAliveInterval=15",
    "LogLevel=ERROR",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshLogin {
    pub username: String,
    /// A private key with no passphrase.
    pub key: PathBuf,
}

/// `ssh` is killed when this is dropped.
pub(super) struct Ssh {
    process: Child,
    pub(super) stream: BufReader<UnixStream>,
    errors: UnixStream,
}

impl Ssh {
    /// Starts `ssh`. With no `known_hosts`, ssh's own files are used.
    pub(super) fn start(
        host: &str,
        port: u16,
        login: &SshLogin,
        known_hosts: Option<&Path>,
    ) -> io::Result<Self> {
        let ((stream, their_stream), (errors, their_errors)) = (pair()?, pair()?);
        let files = [("IdentityFile", Some(&*login.key)), ("UserKnownHostsFile", known_hosts)];
        let files = files.into_iter().filter_map(|(name, file)| Some(file_option(name, file?)));
        let options = OPTIONS.map(str::to_owned).into_iter().chain(files);
        let process = Command::new("ssh")
            .args(["-F", "none", "-l", &login.username, "-p", &port.to_string()])
            .args(options.flat_map(|option| ["-o".to_owned(), option]))
            .args(["-s", "--", host, "netconf"])
            .stdin(their_stream.try_clone()?)
            .stdout(their_stream)
            .stderr(their_errors)
            .spawn()?;
        Ok(Self { process, stream: BufReader::new(stream), errors })
    }

    /// What `ssh` said as it ended.
    pub(super) async fn complaint(&mut self) -> String {
        let (mut bytes, mut errors) = (Vec::new(), (&mut self.errors).take(8192));
        let _ = timeout(Duration::from_secs(1), errors.read_to_end(&mut bytes)).await;
        // A changed host key comes with a page of advice, whose last lines say what happened.
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(2)..].join(" ")
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

fn pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = BlockingStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs.into()))
}

/// ssh splits a value at spaces, and expands `%`.
fn file_option(name: &str, file: &Path) -> String {
    let path = file.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%");
    format!("{name}=\"{path}\"")
}

//! Running a vendor's tool.

use std::{
    io,
    path::Path,
    process::{Command, Stdio},
};

/// Gives what it printed. It is never killed, since it may hold a lock in the card's firmware.
pub(super) fn run<'a>(
    program: &Path,
    arguments: impl IntoIterator<Item = &'a str>,
) -> io::Result<String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output
        .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", program.display())))?;
    let [out, err] =
        [output.stdout, output.stderr].map(|all| String::from_utf8_lossy(&all).into_owned());
    if output.status.success() {
        return Ok(out);
    }
    let last = out.lines().chain(err.lines()).map(str::trim).rfind(|line| !line.is_empty());
    let why = last.map_or_else(|| output.status.to_string(), str::to_owned);
    Err(io::Error::other(format!("{}: {why:.200}", program.display())))
}

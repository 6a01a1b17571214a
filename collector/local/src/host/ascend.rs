//! The RoCE port of an Ascend accelerator, which the host's kernel does not see. `hccn_tool` does.

use std::{io, path::Path, process::Command};

use weir_model::{reading::PortInfo, units::BitRate};

pub(super) fn statistics(
    tool: &Path,
    chip: u32,
    visit: &mut dyn FnMut(&[u8], u64),
) -> io::Result<()> {
    let text = ask(tool, chip, "-stat")?;
    fields(&text)
        .filter_map(|(name, value)| Some((name, value.parse().ok()?)))
        .for_each(|(name, value)| visit(name.as_bytes(), value));
    Ok(())
}

pub(super) fn describe(tool: &Path, chip: u32, port: &mut PortInfo) {
    let answer = |topic| {
        ask(tool, chip, topic).ok().and_then(|text| Some(fields(&text).next()?.1.to_owned()))
    };
    port.up = answer("-link").map(|status| status.eq_ignore_ascii_case("up"));
    port.speed = answer("-speed").and_then(|speed| speed.parse::<BitRate>().ok());
}

fn ask(tool: &Path, chip: u32, topic: &str) -> io::Result<String> {
    let failed = |why: &dyn std::fmt::Display| {
        io::Error::other(format!("{} {topic}: {why}", tool.display()))
    };
    let output = Command::new(tool)
        .args(["-i", &chip.to_string(), topic, "-g"])
        .output()
        .map_err(|error| failed(&error))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(failed(&output.status))
    }
}

fn fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.trim(), value.trim()))
}

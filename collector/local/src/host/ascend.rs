//! The RoCE port of an Ascend accelerator, which the host's kernel does not see. `hccn_tool` does.

use std::{io, path::Path, process::Command};

use weir_model::{
    reading::PortInfo,
    units::BitRate,
    vendor_knobs::{ASCEND, VendorKnob, VendorKnobs},
};

/// The algorithm whose knobs we know.
const DCQCN: [&str; 2] = ["alg_mode", "0"];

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

/// Its answer is taken as any words in which a knob's name is followed by its value.
pub(super) fn knobs(tool: &Path, chip: u32) -> io::Result<VendorKnobs> {
    let text = run(tool, chip, "-dcqcn", &[&["-g"], &DCQCN[..]].concat())?;
    let words: Vec<&str> = text
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let knob = |pair: &[&str]| {
        let knob = VendorKnob::of(ASCEND).find(|knob| knob.name() == pair[0])?;
        Some((knob, knob.value(pair[1]).ok()?))
    };
    Ok(words.windows(2).filter_map(knob).collect())
}

/// All of them are given, since we cannot be sure that those left out keep their values.
pub(super) fn set_knobs(tool: &Path, chip: u32, knobs: &VendorKnobs) -> io::Result<()> {
    let values: Vec<String> = knobs
        .iter()
        .flat_map(|(knob, value)| [knob.name().to_owned(), value.to_string()])
        .collect();
    let arguments: Vec<&str> =
        ["-s"].into_iter().chain(DCQCN).chain(values.iter().map(String::as_str)).collect();
    run(tool, chip, "-dcqcn", &arguments).map(drop)
}

fn ask(tool: &Path, chip: u32, topic: &str) -> io::Result<String> {
    run(tool, chip, topic, &["-g"])
}

fn run(tool: &Path, chip: u32, topic: &str, arguments: &[&str]) -> io::Result<String> {
    let failed = |why: &dyn std::fmt::Display| {
        io::Error::other(format!("{} {topic}: {why}", tool.display()))
    };
    let output = Command::new(tool)
        .args(["-i", &chip.to_string(), topic])
        .args(arguments)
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

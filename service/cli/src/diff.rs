//! Changes for people to read. Devices and ports that change alike are shown together.

use weir_model::{
    gather,
    hostlist::compress,
    plan::{Change, Part, Setting, show},
};

use crate::output::printable;

/// More devices than this are given as a hostlist.
const NAMED_IN_FULL: usize = 64;
const WIDTH: usize = 100;

/// Each change comes with a remark, which may be empty.
pub(crate) fn render<'a>(changes: impl Iterator<Item = (&'a Change, String)>) -> String {
    let devices = gather(changes.map(|(change, remark)| (&change.target.device, (change, remark))));
    let diffs = devices.into_iter().map(|(device, changes)| (of_device(changes), device.clone()));
    let blocks = gather(diffs).into_iter().map(|(diff, devices)| {
        let names = if devices.len() > NAMED_IN_FULL { vec![compress(&devices)] } else { devices };
        format!("{}\n{diff}", wrap("", &names))
    });
    blocks.collect::<Vec<_>>().join("\n")
}

fn of_device(changes: Vec<(&Change, String)>) -> String {
    let parts =
        gather(changes.into_iter().map(|(change, remark)| (&change.target.part, (change, remark))));
    let diffs = parts.into_iter().map(|(part, changes)| (of_part(&changes), part));
    let blocks = gather(diffs).into_iter().map(|(diff, parts)| {
        format!(
            "{}\n{diff}",
            wrap("  ", &parts.into_iter().map(Part::to_string).collect::<Vec<_>>())
        )
    });
    blocks.collect()
}

fn of_part(changes: &[(&Change, String)]) -> String {
    let width =
        changes.iter().map(|(change, _)| change.setting.to_string().len()).max().unwrap_or(0);
    let mut text = String::new();
    for (Change { setting, old, new, expires, .. }, remark) in changes {
        let until = expires.map_or(String::new(), |time| format!("until {time:.0}"));
        let unit = match setting {
            Setting::Knob(knob) if knob.spec().unit != "flag" => knob.spec().unit,
            _ => &until,
        };
        let line = format!("    {setting:width$}  {} -> {} {unit}", show(*old), show(*new));
        text += format!("{}  {}", line.trim_end(), printable(remark)).trim_end();
        text += "\n";
    }
    match changes.first().map(|(change, _)| &change.reaches) {
        Some(ports) if !ports.is_empty() => text + &wrap("    used by ", ports) + "\n",
        _ => text,
    }
}

fn wrap(lead: &str, words: &[String]) -> String {
    let (mut text, mut column) = (lead.to_owned(), lead.len());
    for (index, word) in words.iter().map(|word| printable(word)).enumerate() {
        if index > 0 && column + word.len() + 2 > WIDTH {
            text += &format!(",\n{:1$}", "", lead.len());
            column = lead.len();
        } else if index > 0 {
            text += ", ";
            column += 2;
        }
        text += &word;
        column += word.len();
    }
    text
}

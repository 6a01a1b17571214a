//! `weir completions` and `weir manual`, both made from the arguments' own descriptions.

use std::{fs, path::Path};

use clap::Command;
use clap_complete::Shell;
use weir_api::{Exit, Failure};

use crate::{
    output::{print, save},
    reference,
};

pub(crate) fn completions(shell: Shell, mut weir: Command) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut weir, "weir", &mut script);
    print(String::from_utf8_lossy(&script));
    Exit::Done
}

pub(crate) fn pages(folder: &Path, weir: Command) -> Result<Exit, Failure> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(weir, folder))
        .map_err(Failure::unwritable(folder))?;
    Ok(Exit::Done)
}

pub(crate) fn markdown(folder: &Path, weir: Command) -> Result<Exit, Failure> {
    fs::create_dir_all(folder).map_err(Failure::unwritable(folder))?;
    reference::pages(weir)?.iter().try_for_each(|(name, text)| save(&folder.join(name), text))?;
    Ok(Exit::Done)
}

//! A NIC's DCQCN knobs, wherever its driver keeps them. Neither driver checks ranges.

use std::path::{Path, PathBuf};

use weir_formats::yaml::Text;
use weir_model::{
    knobs::Knob,
    reading::Dcqcn,
    units::{BitRate, PRIORITIES},
};

use super::{discover::Nic, file};
use crate::profile::{self, KnobFiles};

pub(super) struct Layout<'a> {
    profile: &'a profile::Nic,
    /// NVIDIA's own driver has both. The kernel's has only debugfs, which needs root.
    ofed: Option<PathBuf>,
    debugfs: Option<PathBuf>,
}

impl<'a> Layout<'a> {
    /// Returns `None` for a NIC that has no such knobs.
    pub(super) fn of(
        root: &Path,
        nic: &Nic,
        profile: &'a profile::Nic,
    ) -> Result<Option<Self>, String> {
        let ofed = nic
            .interface
            .as_ref()
            .map(|interface| interface.join("ecn"))
            .filter(|folder| folder.is_dir());
        let debugfs = nic
            .pci_address
            .as_ref()
            .map(|pci| root.join("kernel/debug/mlx5").join(pci).join("cc_params"));
        let debugfs = match debugfs.map(|folder| (file::list(&folder), folder)) {
            Some((Ok(files), folder)) if !files.is_empty() => Some(folder),
            Some((Err(why), _)) if ofed.is_none() => return Err(why),
            _ => None,
        };
        Ok((ofed.is_some() || debugfs.is_some()).then_some(Self { profile, ofed, debugfs }))
    }

    pub(super) fn read(
        &self,
        line_rate: Option<BitRate>,
        problems: &mut Vec<String>,
    ) -> Option<Dcqcn> {
        let mut dcqcn = Dcqcn { priorities: self.enabled_priorities(), ..Dcqcn::default() };
        for (&Text(knob), files) in &self.profile.knobs {
            let Ok(Some(value)) = self.get(knob).map_err(|why| problems.push(why)) else {
                continue;
            };
            dcqcn.mlx5.0.insert(knob, value);
            let range =
                if self.is_locked(files) { value..=value } else { knob.range_on(line_rate) };
            if range != knob.spec().range {
                dcqcn.ranges.insert(knob, range);
            }
        }
        (!dcqcn.mlx5.0.is_empty()).then_some(dcqcn)
    }

    pub(super) fn get(&self, knob: Knob) -> Result<Option<u32>, String> {
        let found = self.paths(knob).find_map(|path| Some((file::read(&path).transpose()?, path)));
        let Some((text, path)) = found else { return Ok(None) };
        let text = text?;
        // The drivers print these unsigned fields with `%d`.
        let value = text.parse().ok().or_else(|| text.parse().ok().map(i32::cast_unsigned));
        value.map(Some).ok_or_else(|| format!("{} holds {text:.40?}", path.display()))
    }

    /// Takes any value, since an undo must restore whatever was there.
    pub(super) fn set(&self, knob: Knob, value: u32) -> Result<(), String> {
        if self.get(knob) == Ok(Some(value)) {
            return Ok(());
        }
        if self.profile.knobs.get(&Text(knob)).is_some_and(|files| self.is_locked(files)) {
            return Err(format!("writing {knob} would clear another setting of this NIC"));
        }
        let path = self.paths(knob).find(|path| path.exists());
        file::write(&path.ok_or_else(|| format!("this NIC has no {knob}"))?, value)
    }

    /// Where it may be, the better place first.
    fn paths(&self, knob: Knob) -> impl Iterator<Item = PathBuf> {
        let files = self.profile.knobs.get(&Text(knob)).into_iter();
        files
            .flat_map(|files| [(&self.ofed, &files.ofed), (&self.debugfs, &files.debugfs)])
            .filter_map(|(folder, name)| Some(folder.as_ref()?.join(name)))
    }

    fn is_locked(&self, files: &KnobFiles) -> bool {
        let lock = self.debugfs.as_ref().zip(files.locked_by.as_ref());
        lock.and_then(|(folder, name)| file::number::<u32>(&folder.join(name)))
            .is_some_and(|mode| mode != 0)
    }

    /// A failed query reads as an empty file, and then we know nothing.
    fn enabled_priorities(&self) -> Option<Vec<u8>> {
        let flags = self.ofed.as_ref()?.join("roce_rp/enable");
        let mut enabled = Vec::new();
        for priority in 0..PRIORITIES as u8 {
            if file::number::<u8>(&flags.join(priority.to_string()))? == 1 {
                enabled.push(priority);
            }
        }
        Some(enabled)
    }
}

//! Takes entries off the queue and appends them to the open spool.

use std::{
    io,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use weir_model::{history::Entry, units::Timestamp};

use crate::{Queued, Shared, lock, spool::Appender, write_version};

const SPOOL_LASTS: Duration = Duration::from_secs(300);
pub(crate) const MAX_SPOOL_BYTES: u64 = 512 << 20;
const LOOK_AT_DISK: Duration = Duration::from_secs(1);

struct Writer<'a> {
    shared: &'a Shared,
    open: Option<(Appender, Instant)>,
    /// When the disk last had room.
    had_room: Option<Instant>,
}

/// Writes queued readings to the spool until the queue is closed.
pub(crate) fn run(shared: &Shared, entries: &Receiver<Queued>) {
    let mut writer = Writer { shared, open: None, had_room: None };
    loop {
        let entry = match entries.recv_timeout(LOOK_AT_DISK) {
            Ok(entry) => Some(entry),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => return writer.seal(),
        };
        // A spool is a small part of the cap, since only whole segments can be deleted.
        let largest = MAX_SPOOL_BYTES.min(shared.retention().max_size.0 / 8);
        if writer.open.as_ref().is_some_and(|(spool, opened)| {
            opened.elapsed() >= SPOOL_LASTS || spool.length() >= largest
        }) {
            writer.seal();
        }
        let Some((entry, on_written)) = entry else { continue };
        let (time, result) = (entry.time(), writer.append(entry));
        match (&result, on_written) {
            (Ok(()), Some(on_written)) => on_written(),
            (Ok(()), None) => {}
            (Err(_), _) => writer.seal(),
        }
        let mut health = lock(&shared.health);
        health.oldest = health.oldest.into_iter().chain(result.is_ok().then_some(time)).min();
        *(if result.is_ok() { &mut health.kept } else { &mut health.dropped }) += 1;
        health.error = result.err().map(|error| format!("{}: {error}", shared.folder.display()));
    }
}

impl Writer<'_> {
    fn append(&mut self, entry: Entry) -> io::Result<()> {
        if self.had_room.is_none_or(|time| time.elapsed() >= LOOK_AT_DISK) {
            if self.shared.free_bytes()? < self.shared.retention().min_free.0 {
                return Err(io::Error::other(format!(
                    "the disk has less than {} free",
                    self.shared.retention().min_free
                )));
            }
            self.had_room = Some(Instant::now());
        }
        let (spool, _) = match &mut self.open {
            Some(open) => open,
            closed => {
                write_version(&self.shared.folder)?;
                let path = self
                    .shared
                    .folder
                    .join(format!("{:020}.spool", Timestamp::now().as_nanosecond()));
                *lock(&self.shared.open_spool) = Some(path.clone());
                closed.insert((Appender::create(&path)?, Instant::now()))
            }
        };
        spool.append(entry)
    }

    fn seal(&mut self) {
        (self.open, self.had_room) = (None, None);
        *lock(&self.shared.open_spool) = None;
    }
}

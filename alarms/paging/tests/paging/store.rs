//! The file on disk.

use rusqlite::Connection;
use tempfile::TempDir;
use weir_paging::{Credentials, Kind, Pager, Policy, Receiver, Store, StoreError};

fn folder_with(sql: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    Connection::open(folder.path().join("alarms.sqlite")).unwrap().execute_batch(sql).unwrap();
    folder
}

/// The test never yields, so its sender never runs.
fn start(folder: &TempDir) -> Result<Pager, StoreError> {
    let hook = Receiver::new("hook", Kind::Webhook, "http://127.0.0.1:1", Credentials::default());
    Pager::start(folder.path(), Policy::default(), vec![hook.unwrap()])
}

#[tokio::test]
async fn version_1_is_read() {
    let folder = folder_with(include_str!("version-1.sql"));
    let pager = start(&folder).unwrap();
    assert_eq!((pager.health().store_error, pager.health().receivers["hook"].queued), (None, 1));
    let orders =
        Store::open(folder.path()).unwrap().orders("2026-12-25T07:00:00Z".parse().unwrap());
    let orders = orders.unwrap();
    assert_eq!(orders.acknowledgement_of(&pager.alarms()[0]).unwrap().by, "ada");
    let silence = &orders.silences[0];
    assert_eq!((silence.id, &*silence.matcher.to_string()), (3, "check optics, devices a"));
}

#[tokio::test]
async fn a_newer_file_is_refused_and_a_damaged_one_is_set_aside() {
    let newer = folder_with("PRAGMA user_version = 3");
    assert!(start(&newer).err().unwrap().to_string().contains("upgrade Weir"));
    std::fs::write(newer.path().join("alarms.sqlite"), [7; 9000]).unwrap();
    assert_eq!(start(&newer).unwrap().health().store_error, None);
    let [aside] = &weir_formats::state_file::damaged_files(newer.path())[..] else { panic!() };
    assert_eq!(std::fs::read(aside).unwrap(), [7; 9000]);
}

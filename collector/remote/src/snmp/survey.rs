//! What changes seldom: the vendor, the ports, the neighbours and the optics.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use tokio::time::Instant;
use weir_model::{columns::Column, counters::Key, reading::Description};

use super::{Oid, Rows, names::Names};

pub(super) const OPER_STATUS: [u32; 10] = [1, 3, 6, 1, 2, 1, 2, 2, 1, 8];

pub(super) struct Survey {
    pub(super) made_at: Instant,
    /// It stands only for as long as these do.
    pub(super) states: Arc<Rows>,
    pub(super) vendor: String,
    pub(super) device: Arc<Description>,
    /// The port's row for each `ifIndex`, and each `entPhysicalIndex`.
    pub(super) rows: HashMap<u32, usize>,
    pub(super) entities: HashMap<u32, usize>,
    pub(super) names: Names,
    pub(super) optics: BTreeMap<Key, Column<u64>>,
    pub(super) lengths: HashMap<Oid, usize>,
    pub(super) unavailable: Vec<String>,
}

pub(super) fn under(table: &[u32], column: u32) -> Oid {
    [table, &[column]].concat()
}

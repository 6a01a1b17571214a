//! When a port's lossless priorities pause their neighbour, and how much they can take after that.

use weir_model::{reading::PortInfo, units::Bytes};

use super::{
    Fields, Table,
    qos::{Bindings, bindings, referent},
};

pub(super) struct Buffers {
    groups: Bindings,
    profiles: Table,
    pools: Table,
}

impl Buffers {
    /// Reads the buffers from `BUFFER_PG`, `BUFFER_PROFILE` and `BUFFER_POOL`.
    pub(super) fn new([groups, profiles, pools]: [Table; 3]) -> Self {
        Self { groups: bindings(&groups, "profile"), profiles, pools }
    }

    /// No queue can hold more than the largest pool. One without a size is sized by the ASIC.
    pub(super) fn largest_pool(&self) -> Option<Bytes> {
        let sizes: Option<Vec<u64>> = self.pools.values().map(|pool| size(pool, "size")).collect();
        sizes?.into_iter().max().filter(|&size| size > 0).map(Bytes)
    }

    /// A priority is taken to use the group of the same number, as SONiC's templates have it.
    pub(super) fn describe(&self, port: &mut PortInfo) {
        let profile =
            |&priority| self.profiles.get(self.groups.get(&(port.name.clone(), priority))?);
        let profiles = port.pfc_priorities.iter().flatten().filter_map(profile);
        port.headroom =
            profiles.clone().filter_map(|profile| size(profile, "xoff")).min().map(Bytes);
        let pool = |profile: &Fields| size(self.pools.get(referent(profile.get("pool")?))?, "size");
        port.buffer_pool = profiles.clone().filter_map(pool).min().map(Bytes);
        port.dynamic_threshold =
            profiles.clone().filter_map(|profile| profile.get("dynamic_th")?.parse().ok()).min();
        port.pause_depth =
            profiles.filter_map(|profile| self.pause_depth(profile)).min().map(Bytes);
    }

    /// It takes two senders to build a queue. Each may hold α times what is left of the pool.
    fn pause_depth(&self, profile: &Fields) -> Option<u64> {
        let dynamic = || {
            let alpha = 2f64.powi(profile.get("dynamic_th")?.parse::<i8>().ok()?.into());
            let pool = size(self.pools.get(referent(profile.get("pool")?))?, "size")?;
            Some((pool as f64 * 2.0 * alpha / (1.0 + 2.0 * alpha)) as u64)
        };
        dynamic().or_else(|| size(profile, "static_th")?.checked_mul(2))
    }
}

fn size(fields: &Fields, name: &str) -> Option<u64> {
    fields.get(name)?.parse().ok()
}

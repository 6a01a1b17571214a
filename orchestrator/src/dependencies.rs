//! Whether paths make a cycle of buffers that wait on each other, which PFC can turn into a deadlock.

use weir_model::topology::PortId;

use crate::{Network, Path};

/// A port of one such cycle.
pub(crate) fn cycle<'a>(
    network: &Network,
    paths: impl Iterator<Item = &'a Path>,
) -> Option<PortId> {
    let mut waits: Vec<(PortId, PortId)> = paths
        .flat_map(|path| path.windows(2))
        .filter(|pair| pair.iter().all(|&port| network.is_fabric(port)))
        .map(|pair| (pair[0], pair[1]))
        .collect();
    waits.sort_unstable();
    waits.dedup();
    let mut waiters = vec![0u32; network.topology().ports().len()];
    waits.iter().for_each(|(_, next)| waiters[next.index()] += 1);
    let mut free: Vec<PortId> =
        network.topology().ports().filter(|port| waiters[port.index()] == 0).collect();
    while let Some(port) = free.pop() {
        for (_, next) in waits[waits.partition_point(|wait| wait.0 < port)..]
            .iter()
            .take_while(|wait| wait.0 == port)
        {
            waiters[next.index()] -= 1;
            free.extend((waiters[next.index()] == 0).then_some(next));
        }
    }
    // What is left is a cycle or lies after one, so going back far enough leads into it.
    waits.retain(|(port, _)| waiters[port.index()] > 0);
    waits.sort_unstable_by_key(|&(_, next)| next);
    let before =
        |port: &PortId| waits.get(waits.partition_point(|wait| wait.1 < *port)).map(|wait| wait.0);
    std::iter::successors(waits.first().map(|wait| wait.0), before).nth(waits.len())
}

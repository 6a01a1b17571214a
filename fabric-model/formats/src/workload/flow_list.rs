//! The flow list of the HPCC simulator: a count, then one flow a line.

use weir_model::{
    input::{InputError, Invalid, Source},
    invalid,
    routes::Routes,
    topology::{PortId, PortName},
    units::{Bytes, Nanos},
    workload::Flow,
};

use crate::{
    files::column,
    workload::{MAX_CONNECTIONS, check_route, check_traffic, nics_of},
};

pub(super) fn parse(source: &Source, routes: &Routes) -> Result<Vec<Flow>, InputError> {
    let mut lines = source.content_lines();
    let (header_line, header) = lines.next().unwrap_or((1, ""));
    let in_header = |message| source.error(header_line, message);
    let count: usize =
        column(header, "the count of flows that opens a flow list").map_err(in_header)?;
    if !(1..=MAX_CONNECTIONS).contains(&count) {
        return Err(in_header(invalid!("a list holds 1 to {MAX_CONNECTIONS} flows, not {count}")));
    }
    let mut flows = Vec::new();
    for (line, text) in lines {
        if flows.len() == count {
            let message = format!("line {header_line} promises {count} flows; this is one more");
            return Err(source.error(line, message));
        }
        flows.push(parse_flow(text, routes).map_err(|why| source.error(line, why))?);
    }
    if flows.len() < count {
        return Err(in_header(invalid!("{count} flows are promised, and {} follow", flows.len())));
    }
    Ok(flows)
}

fn parse_flow(text: &str, routes: &Routes) -> Result<Flow, Invalid> {
    let [from, to, priority, port, size, start] = text.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return Err("a flow is `src dst priority dst_port bytes start_seconds`".into());
    };
    let seconds: f64 = column(start, "a start time in seconds")?;
    if seconds.is_nan() || seconds < 0.0 {
        return Err(invalid!("a flow cannot start at {start}: use 0 or later"));
    }
    let flow = Flow {
        from: nic(routes, from)?,
        to: nic(routes, to)?,
        priority: column(priority, "a priority from 0 to 7")?,
        destination_port: column(port, "a UDP port")?,
        size: Bytes(column(size, "a whole number of bytes")?),
        start: Nanos((seconds * 1e9).round() as u64),
    };
    if flow.from == flow.to {
        return Err(invalid!("this flow goes from {from} to itself"));
    }
    check_traffic(flow.size, flow.priority, flow.start)?;
    check_route(routes, flow.from, flow.to)?;
    Ok(flow)
}

/// `HOST` for its first NIC, or `HOST:PORT`.
fn nic(routes: &Routes, word: &str) -> Result<PortId, Invalid> {
    let topology = routes.topology();
    let Some(PortName { device: host, port }) =
        topology.parse_port(word).ok().filter(|_| topology.find_device(word).is_none())
    else {
        return Ok(nics_of(routes, word)?[0]);
    };
    let named = nics_of(routes, &host)?.iter().find(|&&nic| topology[nic].name == port);
    named.copied().ok_or_else(|| invalid!("host {host} has no NIC called `{port}`"))
}

//! The topology format of the HPCC simulator
//! (github.com/alibaba-edu/High-Precision-Congestion-Control).

use std::collections::HashSet;

use weir_model::{
    input::{InputError, Invalid, Source},
    invalid,
    topology::{
        Builder, Device, DeviceKind, Link, MAX_DEVICES, MAX_LINKS, PortName, Reach, Topology,
    },
    units::{Probability, UnitError},
};

use crate::files::column;

pub(super) fn parse(source: &Source) -> Result<Topology, InputError> {
    let mut lines = source.content_lines();
    let (header_line, header) = lines.next().unwrap_or((1, ""));
    let in_header = |message| source.error(header_line, message);
    let [nodes, switch_count, link_count] = counts(header).map_err(in_header)?;

    let mut switches = HashSet::new();
    if switch_count > 0 {
        let missing = || in_header("the next line must list the switches".into());
        let (line, text) = lines.next().ok_or_else(missing)?;
        switches = switch_ids(text, switch_count, nodes).map_err(|why| source.error(line, why))?;
    }

    let mut builder = Builder::default();
    for id in 0..nodes {
        let kind = if switches.contains(&id) { DeviceKind::Switch } else { DeviceKind::Host };
        builder.add_device(Device::new(id.to_string(), kind), header_line).map_err(in_header)?;
    }

    let mut ports_used = vec![0; nodes];
    let mut links_read = 0;
    for (line, text) in lines {
        let here = |message| source.error(line, message);
        if links_read == link_count {
            return Err(here(invalid!(
                "line {header_line} promises {link_count} links; this is one more"
            )));
        }
        let (ends, link) = parse_link(text, nodes).map_err(here)?;
        if let Some(host) = ends.iter().find(|&id| ports_used[*id] > 0 && !switches.contains(id)) {
            return Err(here(invalid!(
                "node {host} is a host with a second link: list it as a switch, or use Weir's YAML"
            )));
        }
        if ends[0] == ends[1] && !switches.contains(&ends[0]) {
            return Err(here(invalid!("host {} is linked to itself", ends[0])));
        }
        let ends = ends.map(|id| {
            ports_used[id] += 1;
            PortName::new(id.to_string(), ports_used[id].to_string())
        });
        builder.add_link(ends, link, line).map_err(here)?;
        links_read += 1;
    }
    if links_read < link_count {
        return Err(in_header(invalid!(
            "{link_count} links are promised, and {links_read} follow"
        )));
    }
    Ok(builder.finish())
}

fn counts(header: &str) -> Result<[usize; 3], Invalid> {
    let counts: Option<Vec<usize>> = header.split_whitespace().map(|n| n.parse().ok()).collect();
    match counts.as_deref() {
        Some(&[nodes, _, links]) if nodes > MAX_DEVICES || links > MAX_LINKS => {
            Err(invalid!("the limits are {MAX_DEVICES} nodes and {MAX_LINKS} links"))
        }
        Some(&[nodes, switches, _]) if switches > nodes => {
            Err(invalid!("{nodes} nodes cannot include {switches} switches"))
        }
        Some(&[0, _, _]) => Err("there are no nodes".into()),
        Some(&[nodes, switches, links]) => Ok([nodes, switches, links]),
        _ => Err("an HPCC topology opens with three counts: `nodes switches links`".into()),
    }
}

fn switch_ids(text: &str, count: usize, nodes: usize) -> Result<HashSet<usize>, Invalid> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let ids = words.iter().map(|word| node_id(word, nodes)).collect::<Result<HashSet<_>, _>>()?;
    if words.len() != count || ids.len() != count {
        return Err(invalid!("this line must list {count} different switches"));
    }
    Ok(ids)
}

fn parse_link(text: &str, nodes: usize) -> Result<([usize; 2], Link), Invalid> {
    let [a, b, speed, delay, loss] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err("a link is `a b rate delay loss`, such as `0 3 100Gbps 1000ns 0`".into());
    };
    let loss: f64 = column(loss, "a loss rate")?;
    if !(0.0..=1.0).contains(&loss) {
        return Err(invalid!("a loss rate of {loss} is outside 0 to 1"));
    }
    let link = Link {
        speed: Some(speed.parse().map_err(|error: UnitError| error.to_string())?),
        reach: Some(Reach::Delay(delay.parse().map_err(|error: UnitError| error.to_string())?)),
        long_haul: false,
        loss: Probability::from_fraction(loss),
    };
    Ok(([node_id(a, nodes)?, node_id(b, nodes)?], link))
}

fn node_id(word: &str, nodes: usize) -> Result<usize, Invalid> {
    let id = column(word, "a node's number")?;
    if id >= nodes {
        return Err(invalid!("there is no node {id}: they are numbered 0 to {}", nodes - 1));
    }
    Ok(id)
}

//! Which of a port's queues has which number. OpenConfig keys queues by names that the operator may
//! choose, and the digit of `AF1`, `NC1` or `BE0` is no queue's number.

use std::collections::BTreeMap;

use weir_model::units::PRIORITIES;

/// Names that state a unicast queue's number, as what comes before it. The last two are NX-OS's.
const NUMBERED: [&str; 5] = ["", "UC", "TC", "c-out-q", "c-out-8q-q"];
const NXOS_DEFAULT: [&str; 2] = ["c-out-q-default", "c-out-8q-q-default"];

/// What is known of one queue.
pub(crate) struct Queue<'a> {
    pub(crate) name: &'a str,
    /// The number that the operator has given it.
    pub(crate) declared: Option<u8>,
    /// Its `queue-id` under `/qos/queues`.
    pub(crate) id: Option<u64>,
}

/// The operator's word goes before the switch's, and that before the name. A number that two queues
/// have an equal claim to is left out.
pub(crate) fn by_number<'a>(
    port: &str,
    queues: impl IntoIterator<Item = Queue<'a>>,
) -> BTreeMap<u8, &'a str> {
    let mut claims = BTreeMap::<u8, Vec<(usize, &str)>>::new();
    for Queue { name, declared, id } in queues {
        let id = id.filter(|_| number_after("MC", name).is_none());
        let sources = [declared.map(u64::from), id, stated_by_name(port, name)];
        let best = sources.into_iter().enumerate().find_map(|(rank, number)| Some((rank, number?)));
        if let Some((rank, number)) = best.filter(|&(_, number)| number < PRIORITIES as u64) {
            claims.entry(number as u8).or_default().push((rank, name));
        }
    }
    let winner = |(number, mut claims): (u8, Vec<(usize, &'a str)>)| {
        claims.sort_unstable();
        let is_tied = claims.get(1).is_some_and(|second| second.0 == claims[0].0);
        (!is_tied).then_some((number, claims[0].1))
    };
    claims.into_iter().filter_map(winner).collect()
}

/// Such as `3`, `UC3`, or the port's own name and the number: `Ethernet0:3`.
fn stated_by_name(port: &str, name: &str) -> Option<u64> {
    let after_port = name.strip_prefix(port).and_then(|rest| rest.strip_prefix([':', '-']));
    let name = after_port.unwrap_or(name);
    let default = NXOS_DEFAULT.contains(&name).then_some(0);
    default.or_else(|| NUMBERED.iter().find_map(|prefix| number_after(prefix, name)))
}

fn number_after(prefix: &str, name: &str) -> Option<u64> {
    let (start, digits) = name.split_at_checked(prefix.len())?;
    let is_so = start.eq_ignore_ascii_case(prefix) && digits.bytes().all(|c| c.is_ascii_digit());
    digits.parse().ok().filter(|_| is_so)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers<'a>(queues: &[(&'a str, Option<u8>, Option<u64>)]) -> Vec<(u8, &'a str)> {
        let queues = queues.iter().map(|&(name, declared, id)| Queue { name, declared, id });
        by_number("Ethernet1", queues).into_iter().collect()
    }

    #[test]
    fn only_a_name_that_states_a_number_gives_one() {
        for name in ["3", "UC3", "tc3", "Ethernet1:3", "Ethernet1-3", "c-out-8q-q3"] {
            assert_eq!(numbers(&[(name, None, None)]), [(3, name)]);
        }
        for name in
            ["NC1", "AF3", "BE0", "MC3", "Ethernet1", "Ethernet12", "Ethernet2:3", "+3", "8"]
        {
            assert_eq!(numbers(&[(name, None, None)]), [], "{name}");
        }
    }

    #[test]
    fn the_operator_goes_before_the_switch_and_a_tie_is_unknown() {
        assert_eq!(numbers(&[("AF3", None, Some(5)), ("MC5", None, Some(5))]), [(5, "AF3")]);
        assert_eq!(numbers(&[("3", None, Some(11))]), []);
        assert_eq!(numbers(&[("AF1", None, Some(3)), ("AF2", None, Some(3))]), []);
        assert_eq!(numbers(&[("AF1", None, Some(3)), ("AF2", Some(3), Some(4))]), [(3, "AF2")]);
    }
}

//! Junos's drop profiles, after `junos-qfx-conf-class-of-service.yang`. Their points are whole percents
//! of the queue's buffer, whose size the operator states.

use quick_xml::escape::escape;

use super::{
    Access,
    curves::{Curves, Edit, whole_units},
};
use crate::netconf::{Element, NetconfError, Session};

pub(super) const FILTER: &str = "<configuration><class-of-service/></configuration>";

/// A port has a scheduler map, which gives the lossless class a scheduler, which names a drop profile.
pub(super) fn curves(data: &Element, access: &Access) -> Result<Curves, String> {
    let (absent, mut curves) = (Element::default(), Curves::default());
    let cos = data.first("configuration/class-of-service").unwrap_or(&absent);
    let classes = classes(cos, access.queue);
    let mut is_mapped = false;
    for port in cos.all("interfaces/interface") {
        let map = port.text_at("scheduler-map").and_then(|map| cos.entry("scheduler-maps", map));
        let Some((port, map)) = port.text_at("name").zip(map) else { continue };
        let scheduler = classes.iter().find_map(|class| {
            cos.entry("schedulers", map.entry("forwarding-class", class)?.text_at("scheduler")?)
        });
        is_mapped |= scheduler.is_some();
        let name = scheduler.and_then(drop_profile);
        curves.bind(port, name);
        let Some((scheduler, name)) = scheduler.zip(name) else { continue };
        let marking = scheduler.first("explicit-congestion-notification").is_some()
            && curves.profiles.get(name).is_none_or(|profile| profile.marking);
        match cos.entry("drop-profiles", name).and_then(ramp) {
            Some([low, high, pmax]) => {
                let [kmin, kmax] = [low, high].map(|percent| percent.checked_mul(access.step.0));
                curves.add(name, [kmin, kmax, Some(pmax)], marking);
            }
            None => {
                let why = "is not an `interpolate` of two points that begins at probability 0";
                curves.unreadable.insert(name.to_owned(), why.to_owned());
            }
        }
    }
    if !is_mapped {
        return Err(format!(
            "`class-of-service` gives no interface a scheduler for a forwarding class with \
             `queue-num {}`; what comes from `apply-groups` is not read",
            access.queue
        ));
    }
    Ok(curves)
}

/// The lists are replaced, since a merge would add to their points.
pub(super) fn edit((name, curve): Edit<'_>, access: &Access) -> Result<String, String> {
    let [low, high, pmax] = whole_units(curve, access.step)?;
    if low == high || high > 100 || pmax == 0 {
        return Err("Junos needs kmin < kmax ≤ `queue_buffer`, and pmax above 0".to_owned());
    }
    Ok(format!(
        "<configuration><class-of-service><drop-profiles><name>{}</name>\
         <interpolate nc:operation=\"replace\">\
         <fill-level>{low}</fill-level><fill-level>{high}</fill-level>\
         <drop-probability>0</drop-probability><drop-probability>{pmax}</drop-probability>\
         </interpolate></drop-profiles></class-of-service></configuration>",
        escape(name)
    ))
}

/// Whose `commit confirmed` is waiting, found as NAPALM finds it. It outlives its session, and any
/// commit would confirm it.
pub(super) async fn unconfirmed_commit(
    session: &mut Session,
) -> Result<Option<String>, NetconfError> {
    let detail =
        "<get-commit-revision-information><level>detail</level></get-commit-revision-information>";
    let reply = session.call(detail).await?;
    let field = |name| reply.descendants(name).first().copied();
    let minutes = field("comment").and_then(|comment| {
        let (_, rest) = comment.text().split_once("commit confirmed, rollback in ")?;
        rest.split_once("min")?.0.trim().parse::<u64>().ok()
    });
    let Some(minutes) = minutes else { return Ok(None) };
    // `commit check` confirms without changing the comment, so only the time shows that it is over.
    let clock = session.call("<get-system-uptime-information/>").await?;
    let now = clock.descendants("current-time").first().and_then(|now| now.first("date-time"));
    let seconds = |time: Option<&Element>| time?.attribute("seconds")?.parse::<u64>().ok();
    let age = seconds(now).zip(seconds(field("date-time"))).map(|(now, at)| now.saturating_sub(at));
    let user = field("user").map_or("somebody", Element::text);
    Ok(age.is_none_or(|age| age / 60 <= minutes).then(|| user.to_owned()))
}

/// The forwarding classes of a queue, in either of their two forms.
fn classes(cos: &Element, queue: u8) -> Vec<&str> {
    let forms = [("class", "queue-num", "name"), ("queue", "name", "class-name")];
    let mut classes = Vec::new();
    for (list, number, name) in forms {
        let entries = cos.all(&format!("forwarding-classes/{list}")).into_iter();
        let lossless = entries.filter(|entry| entry.number_at(number) == Some(queue.into()));
        classes.extend(lossless.filter_map(|entry| entry.text_at(name)));
    }
    classes
}

/// That of traffic which no policer has marked down.
fn drop_profile(scheduler: &Element) -> Option<&str> {
    let maps = scheduler.all("drop-profile-map");
    let of = |loss| {
        maps.iter().find(|map| {
            map.text_at("loss-priority") == Some(loss) && map.text_at("protocol") != Some("tcp")
        })
    };
    of("low").or_else(|| of("any"))?.text_at("drop-profile")
}

fn ramp(profile: &Element) -> Option<[u64; 3]> {
    let list = |path| -> Option<Vec<u64>> {
        profile.all(path).iter().map(|point| point.text().parse().ok()).collect()
    };
    match (&list("interpolate/fill-level")?[..], &list("interpolate/drop-probability")?[..]) {
        (&[low, high], &[0, pmax]) => Some([low, high, pmax]),
        _ => None,
    }
}

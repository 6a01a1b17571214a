//! The changes to a switch's ECN profiles, each of which any number of queues may share.

use std::collections::BTreeSet;

use weir_model::{
    ecn::PartialEcn,
    params::{EcnRule, PortClass},
    plan::{Change, Part, Setting, Value},
    reading::{Description, EcnProfile, PortInfo},
    topology::PortId,
};

use super::{Draft, PlanError, change};

/// A port whose lossless queues use a profile, and the rule that wins on it.
struct Claim<'a> {
    port: &'a str,
    long_haul: bool,
    rule: Option<(usize, &'a EcnRule)>,
}

impl<'a> Draft<'a> {
    pub(super) fn switch_changes(
        &mut self,
        switch: &Description,
    ) -> Result<Vec<Change>, PlanError> {
        if self.request.params.ecn.is_none() {
            return Ok(Vec::new());
        }
        if switch.ecn_limits.is_none() && switch.ecn_profiles.is_empty() {
            self.warn(switch, "left alone: its driver shows no ECN settings".to_owned());
            return Ok(Vec::new());
        }
        let bindings = switch.ports.iter().flat_map(PortInfo::lossless_bindings);
        let in_use: BTreeSet<&String> = bindings.map(|binding| &binding.profile).collect();
        if in_use.is_empty() {
            self.warn(
                switch,
                "left alone: ECN is not in effect, since no lossless queue has a profile"
                    .to_owned(),
            );
        }
        let mut changes = Vec::new();
        for name in in_use {
            match switch.ecn_profiles.get(name) {
                Some(profile) => changes.extend(self.profile_change(switch, name, profile)?),
                None => self.warn(
                    switch,
                    format!("profile {name} is left alone: it is missing or unreadable"),
                ),
            }
        }
        Ok(changes)
    }

    fn profile_change(
        &mut self,
        switch: &Description,
        name: &str,
        profile: &EcnProfile,
    ) -> Result<Option<Change>, PlanError> {
        let lines = self.request.lines;
        let shared = |setting, values, reason| {
            let is_bound = |port: &&PortInfo| port.ecn_bindings.iter().any(|b| b.profile == name);
            let reaches =
                switch.ports.iter().filter(is_bound).map(|port| port.name.clone()).collect();
            Change {
                reaches,
                ..change(switch, Part::Profile(name.to_owned()), setting, values, reason)
            }
        };
        let claims = self.claims(switch, name);
        if self.request.params.marks_nothing() {
            let off = shared(Setting::Marking, [true, false].map(Value::Flag), self.origin(None));
            return Ok(profile.marking.then_some(off));
        }
        self.rules_used.extend(claims.iter().filter_map(|claim| Some(claim.rule?.0)));
        let wanted = |claim: &Claim<'_>| Some(claim.rule?.1.curve.over(profile.curve));
        let differing = claims.iter().find_map(|claim| {
            Some((claim, claim.rule?.0, wanted(claim).filter(|&curve| curve != profile.curve)?))
        });
        let Some((leader, rule, curve)) = differing else { return Ok(None) };
        if !profile.marking {
            self.warn(
                switch,
                format!(
                    "profile {name} is left alone: it is not in effect, since it does not mark"
                ),
            );
            return Ok(None);
        }
        // What stays as it is need not be on a step: the switch has rounded it already.
        let moved = PartialEcn {
            kmin: curve.kmin.filter(|_| curve.kmin != profile.curve.kmin),
            kmax: curve.kmax.filter(|_| curve.kmax != profile.curve.kmax),
            pmax: curve.pmax.filter(|_| curve.pmax != profile.curve.pmax),
        };
        let held = curve
            .check()
            .and_then(|()| switch.ecn_limits.map_or(Ok(()), |limits| limits.check(&moved)));
        held.map_err(|why| {
            let place =
                format!("on {} profile {name}, which has {{{}}}", switch.name, profile.curve);
            lines.rule_error(rule, format!("{place}, {why}"))
        })?;

        let reason = self.origin(lines.rules.get(rule));
        let disagrees = |claim: &&Claim<'_>| {
            wanted(claim).map_or(claim.long_haul != leader.long_haul, |other| other != curve)
        };
        if let Some(other) = claims.iter().find(disagrees) {
            let kind = if other.long_haul { "is long-haul" } else { "is not long-haul" };
            let need = other.rule.map_or(kind.to_owned(), |(rule, _)| {
                format!("is given another curve by {}", self.origin(lines.rules.get(rule)))
            });
            return Err(PlanError::Refused(format!(
                "on {}, {reason} changes profile {name} for {}, but {} shares that profile and {need}: \
                 give the two ports separate profiles on the switch, or the same curve",
                switch.name, leader.port, other.port
            )));
        }
        let unasked = claims.iter().filter(|claim| claim.rule.is_none()).count();
        if unasked > 0 {
            self.warn(
                switch,
                format!(
                    "ECN profile {name} is also used by {unasked} ports that no ecn entry selects"
                ),
            );
        }
        let is_lossy = |port: &PortInfo| {
            let lossless = port.lossless_bindings().filter(|b| b.profile == name).count();
            port.ecn_bindings.iter().filter(|b| b.profile == name).count() > lossless
        };
        if switch.ports.iter().any(is_lossy) {
            self.warn(
                switch,
                format!("ECN profile {name} is also used by queues that are not lossless"),
            );
        }
        Ok(Some(shared(Setting::Ecn, [profile.curve, curve].map(Value::Ecn), reason)))
    }

    /// Where the topology shows which ports are cabled, the others have no say.
    fn claims<'b>(&self, switch: &'b Description, profile: &str) -> Vec<Claim<'b>>
    where
        'a: 'b,
    {
        let topology = self.request.topology;
        let cabled =
            |port: &PortInfo| -> Option<PortId> { topology?.find_port(&switch.name, &port.name) };
        let uses_it = |port: &&PortInfo| port.lossless_bindings().any(|b| b.profile == profile);
        let mut ports: Vec<&PortInfo> = switch.ports.iter().filter(uses_it).collect();
        if ports.iter().any(|port| cabled(port).is_some()) {
            ports.retain(|port| cabled(port).is_some());
        }
        let claim = |port: &'b PortInfo| {
            let link = topology.zip(cabled(port)).map(|(topology, id)| topology.link_of(id));
            let class = PortClass {
                speed: port.speed.or(link.and_then(|link| link.speed)),
                role: switch.role.as_deref(),
                long_haul: link.is_some_and(|link| link.long_haul),
            };
            Claim {
                port: &port.name,
                long_haul: class.long_haul,
                rule: self.request.params.rule_for(class),
            }
        };
        ports.into_iter().map(claim).collect()
    }
}

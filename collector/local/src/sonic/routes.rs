//! Host routes, as static routes. FRR resolves the next hop through its other routes, and withdraws
//! the static one when that fails, as it does when the far link dies.

use std::net::IpAddr;

use weir_model::{
    fleet::{DeviceError, Effect},
    reading::Routing,
    routes::Pin,
};

use super::{
    Asic,
    Database::{Application, Config},
    Fields, Table, Tables,
};

pub(super) const TABLE: &str = "STATIC_ROUTE";

/// The static routes of the default VRF.
pub(super) fn routing(static_routes: &Table) -> Routing {
    let of_entry = |(key, fields): (&String, &Fields)| {
        let (address, length) = key.strip_prefix("default|").unwrap_or(key).split_once('/')?;
        let address: IpAddr = address.parse().ok()?;
        (length == length_of(address))
            .then(|| (address, pin(fields).filter(|_| *key == key_of(address))))
    };
    Routing {
        names_gateway: false,
        host_routes: static_routes.iter().filter_map(of_entry).collect(),
    }
}

/// A port's addresses, from keys such as `Ethernet0|10.0.0.0/31`.
pub(super) fn addresses_of(port: &str, interfaces: &Table) -> Vec<IpAddr> {
    interfaces
        .keys()
        .filter_map(|key| {
            key.strip_prefix(port)?.strip_prefix('|')?.split('/').next()?.parse().ok()
        })
        .collect()
}

fn pin(fields: &Fields) -> Option<Pin> {
    let is_as_ours = fields.len() == 2 && fields.get("advertise")? == "false";
    Some(Pin { via: fields.get("nexthop").filter(|_| is_as_ours)?.parse().ok()?, gateway: None })
}

fn length_of(address: IpAddr) -> &'static str {
    if address.is_ipv4() { "32" } else { "128" }
}

fn key_of(address: IpAddr) -> String {
    format!("default|{address}/{}", length_of(address))
}

impl<T: Tables> Asic<T> {
    pub(super) async fn route(&self, address: IpAddr) -> Result<Option<Pin>, DeviceError> {
        let key = key_of(address);
        let (own, without_vrf) = (
            self.tables.entry(Config, TABLE, Some(&key)).await?,
            self.tables.entry(Config, TABLE, key.strip_prefix("default|")).await?,
        );
        match pin(&own) {
            pin if without_vrf.is_empty() && (pin.is_some() || own.is_empty()) => Ok(pin),
            _ => Err(DeviceError(format!("somebody else has a static route to {address}"))),
        }
    }

    /// With `ip nht resolve-via-default` a next hop always resolves, so the route would outlive its
    /// link and send traffic wherever the default route leads.
    async fn check_resolution(&self, address: IpAddr) -> Result<(), DeviceError> {
        let default = if address.is_ipv4() { "0.0.0.0/0" } else { "::/0" };
        if self.profile.resolves_via_default
            && !self.tables.entry(Application, "ROUTE_TABLE", Some(default)).await?.is_empty()
        {
            return Err(DeviceError(format!(
                "it has a route to {default}, through which SONiC's FRR resolves next hops, so a host \
                 route would outlive its link. Configure `no ip nht resolve-via-default`, and set \
                 `resolves_via_default: false` in Weir's SONiC profile"
            )));
        }
        Ok(())
    }

    /// Writes a static route that is not advertised. SONiC's default would draw the whole fabric's traffic here.
    pub(super) async fn set_route(
        &self,
        address: IpAddr,
        pin: Option<Pin>,
    ) -> Result<Effect, DeviceError> {
        if pin.is_some_and(|pin| pin.gateway.is_some() || pin.via.is_ipv4() != address.is_ipv4()) {
            return Err(DeviceError(format!(
                "a route to {address} takes one next hop, of its family"
            )));
        }
        if self.route(address).await? != pin {
            if pin.is_some() {
                self.check_resolution(address).await?;
            }
            self.layout.lock().await.take();
            self.tables
                .replace(
                    TABLE,
                    &key_of(address),
                    pin.map(|pin| {
                        [
                            ("advertise".to_owned(), "false".to_owned()),
                            ("nexthop".to_owned(), pin.via.to_string()),
                        ]
                        .into()
                    }),
                )
                .await?;
        }
        Ok(pin.map_or(Effect::Applied, |_| {
            Effect::Unconfirmed("only the counters can show that FRR has resolved it".to_owned())
        }))
    }
}

//! An SNMP v2c agent over a table of values. It never answers a wrong community.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use async_snmp::{
    DecodeConfig, Oid, PduType, ResponsePdu, Value, VarBind, Version, message::CommunityMessage,
};
use tokio::net::UdpSocket;

pub const COMMUNITY: &str = "public";
const MAX_IN_A_REPLY: u32 = 1000;

pub type Mib = BTreeMap<Oid, Value>;

/// `current` gives the values for each request.
pub async fn serve(socket: UdpSocket, mut current: impl FnMut() -> Arc<Mib>) {
    let mut request = vec![0; 2048];
    while let Ok((length, peer)) = socket.recv_from(&mut request).await {
        if let Some(reply) = answer(&request[..length], &current()) {
            let _ = socket.send_to(&reply, peer).await;
        }
    }
}

pub fn answer(request: &[u8], mib: &Mib) -> Option<Vec<u8>> {
    let message =
        CommunityMessage::decode(request.to_vec().into(), DecodeConfig::default()).ok()?.value;
    let is_ours = message.community().matches(COMMUNITY);
    let pdu = message.into_pdu().filter(|_| is_ours)?;
    let rows = pdu.get_bulk_fields().map_or(1, |(_, repetitions)| repetitions.min(MAX_IN_A_REPLY))
        as usize;
    let mut values = Vec::new();
    for VarBind { oid, .. } in pdu.varbinds() {
        if pdu.pdu_type() == PduType::GetRequest {
            values.push(VarBind::new(
                oid.clone(),
                mib.get(oid).cloned().unwrap_or(Value::NoSuchObject),
            ));
            continue;
        }
        let later = mib
            .range((Bound::Excluded(oid), Bound::Unbounded))
            .map(|(oid, value)| VarBind::new(oid.clone(), value.clone()));
        let last = mib.keys().next_back().filter(|last| *last > oid).unwrap_or(oid);
        values.extend(later.chain([VarBind::new(last.clone(), Value::EndOfMibView)]).take(rows));
    }
    let reply = ResponsePdu::success(Version::V2c, pdu.into_raw_parts().0, values).ok()?;
    Some(CommunityMessage::v2c(COMMUNITY, reply).ok()?.encode().ok()?.into())
}

/// Adds the value at a dotted `column` and `index`.
pub fn put(mib: &mut Mib, column: &str, index: &[u32], value: Value) {
    mib.insert(
        Oid::new(column.split('.').filter_map(|arc| arc.parse().ok()).chain(index.iter().copied())),
        value,
    );
}

pub fn text(text: &str) -> Value {
    Value::OctetString(text.to_owned().into())
}

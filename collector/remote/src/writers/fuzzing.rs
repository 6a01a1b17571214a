//! Lets the fuzzer reach the parsers of switches' configurations without a connection.

use futures_util::FutureExt;
use weir_model::units::Bytes;

use super::{Access, Api, eapi, junos, nxos};
use crate::{
    netconf::{Element, Framing},
    tls::Security,
};

pub fn parse_configuration(bytes: &[u8]) {
    let access = Access {
        api: Api::JunosNetconf,
        host: String::new(),
        port: 0,
        security: Security::Plaintext,
        known_hosts: None,
        secret: None,
        queue: 3,
        queue_name: None,
        step: Bytes(1000),
        has_timer: false,
    };
    for framing in [Framing::EndMarker, Framing::Chunked] {
        if let Some(Ok(text)) = framing.read(bytes).now_or_never()
            && let Ok(data) = Element::parse(&text)
        {
            let _ = (junos::curves(&data, &access), nxos::curves(&data, access.queue));
        }
    }
    eapi::parse(&String::from_utf8_lossy(bytes), access.queue);
}

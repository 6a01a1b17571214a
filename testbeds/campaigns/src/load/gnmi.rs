//! Plays a switch that streams OpenConfig: a notification for each port, an update for each leaf.

use std::{convert::Infallible, future::ready, time::Duration};

use Leaf::*;
use anyhow::Result;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use prost::Message;
use tokio::{
    net::TcpListener,
    time::{Instant, MissedTickBehavior, interval_at},
};
use tonic::{
    Request, Response, Status, Streaming,
    body::Body,
    codegen::http,
    server::Grpc,
    transport::{Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::service_fn;
use weir_model::{
    counters::{
        Counter::{self, *},
        Key,
    },
    units::Timestamp,
};
use weir_remote::gnmi::messages::{
    CAPABILITIES, CapabilityRequest, CapabilityResponse, Encoding, Notification, Path, PathElem,
    SUBSCRIBE, SubscribeRequest, TypedValue, Update, Value,
};

use super::{Device, traffic};

#[derive(Clone, Copy)]
enum Leaf {
    Count(Counter),
    Text(&'static str),
    FarDevice,
    FarPort,
}

/// By the prefix of a port's notification. `@` is the port's name, and `#` each priority.
const SUBTREES: [(&str, &[(&str, Leaf)]); 4] = [
    (
        "interfaces/interface[name=@]/state",
        &[
            ("type", Text("iana-if-type:ethernetCsmacd")),
            ("oper-status", Text("UP")),
            ("admin-status", Text("UP")),
            ("mtu", Text("9100")),
            ("description", Text("fabric")),
            ("counters/in-octets", Count(RxBytes)),
            ("counters/out-octets", Count(TxBytes)),
            ("counters/in-pkts", Count(RxPackets)),
            ("counters/out-pkts", Count(TxPackets)),
            ("counters/in-unicast-pkts", Count(RxPackets)),
            ("counters/out-unicast-pkts", Count(TxPackets)),
            ("counters/in-discards", Count(RxDrops)),
            ("counters/out-discards", Count(Drops)),
            ("counters/in-errors", Count(RxErrors)),
            ("counters/out-errors", Count(TxErrors)),
            ("counters/in-fcs-errors", Count(RxCrcErrors)),
            ("counters/carrier-transitions", Count(LinkDowns)),
        ],
    ),
    (
        "interfaces/interface[name=@]/ethernet",
        &[
            ("state/port-speed", Text("openconfig-if-ethernet:SPEED_400GB")),
            ("state/fec-mode", Text("FEC_RS544")),
            ("state/counters/in-crc-errors", Count(RxCrcErrors)),
            ("state/counters/in-mac-pause-frames", Count(RxLinkPauseFrames)),
            ("state/counters/out-mac-pause-frames", Count(TxLinkPauseFrames)),
            ("pfc/priorities/priority[index=#]/state/in-frames", Count(RxPauseFrames)),
            ("pfc/priorities/priority[index=#]/state/out-frames", Count(TxPauseFrames)),
        ],
    ),
    (
        "qos/interfaces/interface[interface-id=@]/output/queues",
        &[
            ("queue[name=#]/state/transmit-octets", Count(TxBytes)),
            ("queue[name=#]/state/transmit-pkts", Count(TxPackets)),
            ("queue[name=#]/state/dropped-pkts", Count(Drops)),
            ("queue[name=#]/state/max-queue-len", Count(PeakQueueBytes)),
            ("queue[name=#]/state/ecn-marked-pkts", Count(EcnMarkedPackets)),
        ],
    ),
    (
        "lldp/interfaces/interface[name=@]/neighbors/neighbor[id=1]/state",
        &[("system-name", FarDevice), ("port-id", FarPort)],
    ),
];

/// A `SubscribeResponse` whose notification is already encoded, so that one serves every port.
#[derive(Message)]
struct Encoded {
    #[prost(bytes, optional, tag = "1")]
    update: Option<Vec<u8>>,
    #[prost(bool, optional, tag = "3")]
    sync: Option<bool>,
}

pub(super) fn keys() -> impl Iterator<Item = Key> {
    SUBTREES.iter().flat_map(|(_, leaves)| expand(leaves)).filter_map(|(_, leaf, index)| {
        if let Count(counter) = leaf { Some(Key { counter, index }) } else { None }
    })
}

pub(super) async fn serve(listener: TcpListener, device: Device) -> Result<()> {
    let route = move |request: http::Request<Body>| async move {
        Ok::<_, Infallible>(match request.uri().path() {
            CAPABILITIES => {
                let offer = |_: Request<CapabilityRequest>| {
                    let supported_encodings = vec![Encoding::Proto.into()];
                    let offer = CapabilityResponse { supported_encodings, ..Default::default() };
                    ready(Ok(Response::new(offer)))
                };
                Grpc::new(ProstCodec::default()).unary(service_fn(offer), request).await
            }
            SUBSCRIBE => {
                let handler = |request: Request<_>| subscribe(device, request.into_inner());
                Grpc::new(ProstCodec::default()).streaming(service_fn(handler), request).await
            }
            _ => Status::unimplemented("no such method").into_http(),
        })
    };
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    Ok(Server::builder().serve_with_incoming(service_fn(route), incoming).await?)
}

async fn subscribe(
    device: Device,
    mut requests: Streaming<SubscribeRequest>,
) -> Result<Response<BoxStream<'static, Result<Encoded, Status>>>, Status> {
    let list = requests.message().await?.and_then(|request| request.subscribe);
    let asked = list.and_then(|mut list| list.subscription.pop()).unwrap_or_default();
    let names = |path: Path| path.elem.into_iter().map(|element| element.name).collect::<Vec<_>>();
    let wanted = names(asked.path.unwrap_or_default());
    let subtree = SUBTREES.into_iter().find(|(prefix, _)| names(path(prefix)).starts_with(&wanted));
    let (prefix, leaves) = subtree.ok_or_else(|| Status::not_found("no such path"))?;

    let period = Duration::from_nanos(asked.sample_interval).max(Duration::from_millis(100));
    let mut clock = interval_at(Instant::now() + period, period);
    clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let ticks = stream::poll_fn(move |context| clock.poll_tick(context).map(Some));
    let later = ticks.flat_map(move |_| stream::iter(sample(device, prefix, leaves)));
    let first = sample(device, prefix, leaves).chain([Encoded { update: None, sync: Some(true) }]);
    Ok(Response::new(stream::iter(first).chain(later).map(Ok).boxed()))
}

fn sample(
    device: Device,
    prefix: &'static str,
    leaves: &'static [(&str, Leaf)],
) -> impl Iterator<Item = Encoded> {
    let (leaves, millis): (Vec<_>, _) = (expand(leaves).collect(), traffic::millis());
    let mut notification = Notification {
        timestamp: Timestamp::now().as_nanosecond() as i64,
        update: leaves
            .iter()
            .map(|(name, ..)| Update { path: Some(path(name)), val: None })
            .collect(),
        ..Notification::default()
    };
    (0..device.ports()).map(move |port| {
        notification.prefix = Some(path(&prefix.replace('@', &device.port_name(port).port)));
        for (update, &(_, leaf, index)) in notification.update.iter_mut().zip(&leaves) {
            let value = match leaf {
                Count(counter) => Value::Uint(device.value(port, Key { counter, index }, millis)),
                Text(text) => Value::String(text.to_owned()),
                FarDevice => Value::String(device.neighbour(port).device),
                FarPort => Value::String(device.neighbour(port).port),
            };
            update.val = Some(TypedValue { value: Some(value) });
        }
        Encoded { update: Some(notification.encode_to_vec()), sync: None }
    })
}

fn expand(leaves: &[(&str, Leaf)]) -> impl Iterator<Item = (String, Leaf, Option<u8>)> {
    leaves.iter().flat_map(|&(name, leaf)| {
        let has_priority = name.contains('#');
        (0..if has_priority { 8 } else { 1 }).map(move |at: u8| {
            (name.replace('#', &at.to_string()), leaf, has_priority.then_some(at))
        })
    })
}

fn path(text: &str) -> Path {
    let element = |text: &str| {
        let (name, key) = text.trim_end_matches(']').split_once('[').unwrap_or((text, ""));
        let key = key.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
        PathElem { name: name.to_owned(), key: key.into_iter().collect() }
    };
    Path { elem: text.split('/').map(element).collect(), ..Path::default() }
}

//! The gNMI server of a SONiC switch: Capabilities, Get, Set and Subscribe over its tables.
//! It follows release 202511 of sonic-net/sonic-gnmi, and of the configuration updater behind it.

use std::{convert::Infallible, future::ready, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use serde_json::Value;
use tokio::net::TcpListener;
use tonic::{
    Request, Response, Status, Streaming,
    body::Body,
    codegen::http,
    server::Grpc,
    transport::{Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::service_fn;
use weir_model::units::Timestamp;
use weir_remote::gnmi::messages::{
    self, CapabilityRequest, CapabilityResponse, Encoding, GetRequest, GetResponse, ListMode,
    ModelData, Notification, Operation, Path, SetRequest, SetResponse, StreamMode,
    SubscribeRequest, SubscribeResponse, Subscription, Update, UpdateResult,
};

use super::{
    tables::{Shared, lock},
    wred,
};

/// SONiC refuses to sample faster.
const MIN_INTERVAL: Duration = Duration::from_secs(1);
const LOOK_FOR_CHANGES: Duration = Duration::from_millis(200);

type Responses = BoxStream<'static, Result<SubscribeResponse, Status>>;

pub(crate) async fn serve(listener: TcpListener, tables: Shared) {
    let service = service_fn(move |request| route(tables.clone(), request));
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    // It ends only if its socket fails, and the switch is then silent, which Weir reports.
    let _ = Server::builder().serve_with_incoming(service, incoming).await;
}

async fn route(
    tables: Shared,
    request: http::Request<Body>,
) -> Result<http::Response<Body>, Infallible> {
    macro_rules! unary {
        ($handler:ident) => {{
            let handler = |request: Request<_>| {
                ready($handler(&tables, request.into_inner()).map(Response::new))
            };
            Grpc::new(ProstCodec::default()).unary(service_fn(handler), request).await
        }};
    }
    let is_cut_off = lock(&tables).is_cut_off;
    Ok(match request.uri().path() {
        _ if is_cut_off => Status::unavailable("no route to this switch").into_http(),
        messages::CAPABILITIES => unary!(capabilities),
        messages::GET => unary!(get),
        messages::SET => unary!(set),
        messages::SUBSCRIBE => {
            let handler = |request: Request<_>| subscribe(tables.clone(), request.into_inner());
            Grpc::new(ProstCodec::default()).streaming(service_fn(handler), request).await
        }
        _ => Status::unimplemented("no such method").into_http(),
    })
}

fn capabilities(_: &Shared, _: CapabilityRequest) -> Result<CapabilityResponse, Status> {
    Ok(CapabilityResponse {
        supported_models: vec![ModelData {
            name: "sonic-db".into(),
            organization: "SONiC".into(),
            version: "0.1.0".into(),
        }],
        supported_encodings: vec![Encoding::Json.into(), Encoding::JsonIetf.into()],
        gnmi_version: "0.7.0".into(),
    })
}

fn get(tables: &Shared, request: GetRequest) -> Result<GetResponse, Status> {
    let notifications =
        request.path.iter().map(|path| notification(tables, request.prefix.as_ref(), path));
    Ok(GetResponse { notification: notifications.collect::<Result<_, _>>()? })
}

/// All of it or none, as a JSON patch: a value replaces whatever was at its path, and needs its parent.
fn set(tables: &Shared, request: SetRequest) -> Result<SetResponse, Status> {
    let mut tables = lock(tables);
    let (mut draft, mut response) = (tables.clone(), Vec::new());
    let deletions = request.delete.iter().map(|path| (Operation::Delete, Some(path), None));
    let writes = [(Operation::Replace, &request.replace), (Operation::Update, &request.update)];
    let writes = writes.into_iter().flat_map(|(op, updates)| {
        updates.iter().map(move |update| (op, update.path.as_ref(), Some(update)))
    });
    for (op, path, update) in deletions.chain(writes) {
        let names = locate(request.prefix.as_ref(), path.unwrap_or(&Path::default()));
        let names: Vec<String> = names.iter().map(|name| name.replace("~1", "/")).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        if names.first() != Some(&"CONFIG_DB") || !(2..=4).contains(&names.len()) {
            return Err(Status::unimplemented(
                "only tables, entries and fields of CONFIG_DB can be written",
            ));
        }
        match update.map(Update::json).transpose().map_err(Status::invalid_argument)? {
            Some(_) if draft.at(&names[..names.len() - 1]).is_none() => {
                return Err(Status::unknown(format!("member not found in {}", names.join("/"))));
            }
            Some(value) => *draft.slot(&names) = as_stored(value, 4 - names.len())?,
            None => draft.remove(&names),
        }
        response.push(UpdateResult { path: path.cloned(), op: op.into() });
    }
    let all = draft.at(&["CONFIG_DB"]).and_then(Value::as_object).into_iter().flatten();
    if all.filter_map(|(_, table)| table.as_object()).any(|table| table.is_empty()) {
        return Err(Status::unknown("the patch would result in empty tables"));
    }
    for (name, profile) in draft.entries("CONFIG_DB", "WRED_PROFILE") {
        wred::validate(profile)
            .map_err(|why| Status::invalid_argument(format!("WRED_PROFILE {name}: {why}")))?;
    }
    *tables = draft;
    Ok(SetResponse { prefix: request.prefix, response, timestamp: now() })
}

/// Objects down to the fields, `depth` levels below, and text there.
fn as_stored(value: Value, depth: usize) -> Result<Value, Status> {
    match (value, depth) {
        (Value::Object(members), 1..) => members
            .into_iter()
            .map(|(name, member)| Ok((name, as_stored(member, depth - 1)?)))
            .collect(),
        (text @ Value::String(_), 0) => Ok(text),
        (scalar @ (Value::Number(_) | Value::Bool(_)), 0) => Ok(scalar.to_string().into()),
        _ => Err(Status::invalid_argument("the value does not have the shape of its path")),
    }
}

async fn subscribe(
    tables: Shared,
    mut requests: Streaming<SubscribeRequest>,
) -> Result<Response<Responses>, Status> {
    let list = requests.message().await?.and_then(|request| request.subscribe);
    let list =
        list.ok_or_else(|| Status::invalid_argument("the first request must be a subscription"))?;
    let later = list.subscription.iter().filter(|_| list.mode() == ListMode::Stream);
    let later = later
        .map(|one| watch(tables.clone(), list.prefix.clone(), one))
        .collect::<Result<Vec<_>, _>>()?;
    let mode = list.mode();
    let round = move |with_values: bool| {
        let paths = list
            .subscription
            .iter()
            .filter(|_| with_values)
            .map(|one| one.path.clone().unwrap_or_default());
        let updates = paths.map(|path| {
            notification(&tables, list.prefix.as_ref(), &path).map(messages::Response::Update)
        });
        let responses: Vec<_> = updates.chain([Ok(messages::Response::Sync(true))]).collect();
        stream::iter(responses)
            .map(|response| response.map(|response| SubscribeResponse { response: Some(response) }))
    };
    let first = round(!list.updates_only);
    Ok(Response::new(match mode {
        ListMode::Once => first.boxed(),
        ListMode::Poll => first
            .chain(requests.take_while(|poll| ready(poll.is_ok())).flat_map(move |_| round(true)))
            .boxed(),
        ListMode::Stream => first.chain(stream::select_all(later)).boxed(),
    }))
}

/// What one subscription sends after its first value.
fn watch(
    tables: Shared,
    prefix: Option<Path>,
    subscription: &Subscription,
) -> Result<Responses, Status> {
    let on_change = subscription.mode() == StreamMode::OnChange;
    let interval = match Duration::from_nanos(subscription.sample_interval) {
        _ if on_change => LOOK_FOR_CHANGES,
        Duration::ZERO => MIN_INTERVAL,
        interval if interval >= MIN_INTERVAL => interval,
        _ => return Err(Status::invalid_argument("the sample interval cannot be less than 1s")),
    };
    let path = subscription.path.clone().unwrap_or_default();
    let read = move || notification(&tables, prefix.as_ref(), &path);
    let mut last = read()?.update;
    let ticks = stream::repeat(interval).then(tokio::time::sleep);
    let updates =
        ticks.filter_map(move |()| {
            let news = read().ok().filter(|now| {
                std::mem::replace(&mut last, now.update.clone()) != now.update || !on_change
            });
            ready(news.map(|news| {
                Ok(SubscribeResponse { response: Some(messages::Response::Update(news)) })
            }))
        });
    Ok(updates.boxed())
}

fn notification(
    tables: &Shared,
    prefix: Option<&Path>,
    path: &Path,
) -> Result<Notification, Status> {
    let names = locate(prefix, path);
    let value = lock(tables).find(&names.iter().map(String::as_str).collect::<Vec<_>>());
    // A table that is not there is empty. For an entry, the server passes on what Redis says.
    let value = value.or_else(|| (names.len() == 2).then(|| serde_json::json!({})));
    let value = value.ok_or_else(|| Status::not_found("redis: nil"))?;
    Ok(Notification {
        timestamp: now(),
        prefix: prefix.cloned(),
        update: vec![Update::json_ietf(path.clone(), &value)],
        delete: Vec::new(),
    })
}

/// Database, table, key and field. The database is the prefix's target, or else comes first in
/// the path. A switch with one ASIC passes over the namespace after it, whatever that is.
fn locate(prefix: Option<&Path>, path: &Path) -> Vec<String> {
    let elements = prefix.into_iter().chain([path]).flat_map(|path| &path.elem);
    let mut names: Vec<String> = elements.map(|element| element.name.clone()).collect();
    match prefix.and_then(|prefix| prefix.target.split('/').next()) {
        Some(database) if database.ends_with("_DB") => names.insert(0, database.to_owned()),
        _ if names.len() > 1 => drop(names.remove(1)),
        _ => {}
    }
    names
}

fn now() -> i64 {
    Timestamp::now().as_nanosecond() as i64
}

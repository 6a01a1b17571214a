//! A live SNMP agent, through async-snmp. Nothing else names that crate's types.

use std::{
    fmt,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use async_snmp::{
    Auth, AuthProtocol, Client, ErrorKind, PrivProtocol, Retry, UdpClient, UsmConfig, VarBind,
};
use tokio::sync::Mutex;
use weir_model::{fleet::DeviceError, input::Invalid};

use super::{Agent, Oid, Rows, Value};

const TIMEOUT: Duration = Duration::from_millis(1500);
/// Rows to ask for at once. Some agents drop a request for more than they care to send.
const BULK_SIZES: [u32; 3] = [50, 10, 1];
const MAX_ROWS: usize = 200_000;

#[derive(Clone, PartialEq, Eq)]
pub enum Secrets {
    Community(String),
    V3(V3),
}

#[derive(Clone, PartialEq, Eq)]
pub struct V3 {
    pub username: String,
    /// Each is a protocol's name and a password.
    pub authentication: (String, String),
    pub privacy: Option<(String, String)>,
    pub context: String,
}

pub struct Network {
    host: String,
    port: u16,
    secrets: Secrets,
    /// Dropped when the device falls silent: it may come back at another address, or with another
    /// engine id and boot count.
    client: Mutex<Option<UdpClient>>,
    bulk_size: AtomicU32,
}

impl Secrets {
    pub fn check(&self) -> Result<(), Invalid> {
        self.auth().map(drop).map_err(Invalid)
    }

    fn auth(&self) -> Result<Auth, String> {
        let V3 { username, authentication: (protocol, password), privacy, context } = match self {
            Self::Community(community) => return Ok(Auth::v2c(community.as_str())),
            Self::V3(v3) => v3,
        };
        let protocol: AuthProtocol = protocol.parse().map_err(|error| format!("{error}"))?;
        let user = UsmConfig::new(username.clone()).context_name(context.clone());
        let user = match privacy {
            Some((cipher, key)) => user.auth_priv(
                protocol,
                password,
                cipher.parse::<PrivProtocol>().map_err(|error| format!("{error}"))?,
                key,
            ),
            None => user.auth(protocol, password),
        };
        user.map(Auth::from).map_err(|error| error.to_string())
    }
}

impl Network {
    pub fn new(host: String, port: u16, secrets: Secrets) -> Self {
        Self { host, port, secrets, client: Mutex::new(None), bulk_size: BULK_SIZES[0].into() }
    }

    async fn client(&self) -> Result<UdpClient, DeviceError> {
        let mut slot = self.client.lock().await;
        if let Some(client) = &*slot {
            return Ok(client.clone());
        }
        let builder = Client::builder((self.host.as_str(), self.port), self.secrets.auth()?);
        let builder = builder
            .request_timeout(TIMEOUT)
            .retry(Retry::fixed(1, Duration::ZERO).unwrap_or_else(|_| Retry::none()));
        Ok(slot.insert(builder.connect().await.map_err(|error| self.explain(&error))?).clone())
    }

    /// Sets integers, in one request.
    pub(crate) async fn set(&self, bindings: &[(Oid, i32)]) -> Result<(), DeviceError> {
        let bind = |(arcs, number): &(Oid, i32)| {
            (async_snmp::Oid::from_slice(arcs), async_snmp::Value::Integer(*number))
        };
        let bindings: Vec<_> = bindings.iter().map(bind).collect();
        let reply = self.client().await?.set_many(&bindings).await;
        reply.map(drop).map_err(|error| self.explain(&error))
    }

    /// A smaller size is remembered only if it worked, since a table may be slow at any size.
    async fn bulk(
        &self,
        after: &async_snmp::Oid,
        wanted: u32,
    ) -> Result<Vec<VarBind>, DeviceError> {
        let (client, largest) = (self.client().await?, self.bulk_size.load(Ordering::Relaxed));
        let mut size = wanted.min(largest);
        loop {
            match client.get_bulk(std::slice::from_ref(after), 0, size).await {
                Ok(reply) => {
                    if size < wanted.min(largest) {
                        self.bulk_size.store(size, Ordering::Relaxed);
                    }
                    return Ok(reply);
                }
                Err(error) => match BULK_SIZES.iter().find(|&&smaller| smaller < size) {
                    Some(&smaller)
                        if matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Snmp) =>
                    {
                        size = smaller
                    }
                    _ => return Err(self.explain(&error)),
                },
            }
        }
    }

    fn explain(&self, error: &async_snmp::Error) -> DeviceError {
        let why = match error.kind() {
            ErrorKind::Timeout => {
                "no answer, which is also how an agent meets a wrong community or key".to_owned()
            }
            _ => error.to_string(),
        };
        DeviceError(format!("SNMP at {}:{}: {why}", self.host, self.port))
    }
}

impl Agent for Network {
    async fn get(&self, oids: &[&[u32]]) -> Result<Vec<Value>, DeviceError> {
        let oids: Vec<_> = oids.iter().map(|arcs| async_snmp::Oid::from_slice(arcs)).collect();
        match self.client().await?.get_many(&oids).await {
            Ok(reply) => Ok(reply.varbinds.into_iter().map(|bound| convert(bound.value)).collect()),
            Err(error) => {
                self.client.lock().await.take();
                Err(self.explain(&error))
            }
        }
    }

    async fn walk(&self, column: &[u32], expected: Option<usize>) -> Result<Rows, DeviceError> {
        let (mut rows, mut last) =
            (Rows::with_capacity(expected.unwrap_or(0)), async_snmp::Oid::from_slice(column));
        while rows.len() <= MAX_ROWS {
            // One more than is left shows that the column has ended.
            let wanted = expected
                .and_then(|all| all.checked_sub(rows.len()))
                .map_or(u32::MAX, |left| left as u32 + 1);
            let reply = self.bulk(&last, wanted).await?;
            if reply.is_empty() {
                return Ok(rows);
            }
            for VarBind { oid, value } in reply {
                let has_ended = value == async_snmp::Value::EndOfMibView;
                if oid <= last && !has_ended {
                    return Err(DeviceError(format!("the agent went back from {last} to {oid}")));
                }
                let Some(index) = oid.arcs().strip_prefix(column).filter(|_| !has_ended) else {
                    return Ok(rows);
                };
                rows.push((index.to_vec(), convert(value)));
                last = oid;
            }
        }
        Err(DeviceError(format!("the table has more than {MAX_ROWS} rows")))
    }
}

fn convert(value: async_snmp::Value) -> Value {
    use async_snmp::Value as Theirs;
    match value {
        Theirs::Counter32(count) => Value::Counter32(count),
        Theirs::Counter64(count) => Value::Counter64(count),
        Theirs::Integer(number) => Value::Number(number.into()),
        Theirs::Gauge32(number) | Theirs::UInteger32(number) | Theirs::TimeTicks(number) => {
            Value::Number(number.into())
        }
        Theirs::OctetString(bytes) => Value::Bytes(bytes[..bytes.len().min(1024)].to_vec()),
        Theirs::ObjectIdentifier(oid) => Value::Oid(oid.arcs().to_vec()),
        _ => Value::Nothing,
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

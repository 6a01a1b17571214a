//! A connection to one gNMI target.

use std::{fmt, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::sync::OnceCell;
use tonic::{
    Code, Request, Response, Status, Streaming,
    client::Grpc,
    codegen::http::uri::PathAndQuery,
    transport::{Channel, ClientTlsConfig, Endpoint, Identity},
};
use tonic_prost::ProstCodec;
use weir_model::fleet::DeviceError;

use super::messages::{
    self, CapabilityRequest, CapabilityResponse, GetRequest, GetResponse, RawResponse, SetRequest,
    SetResponse, SubscribeRequest, SubscriptionList,
};
use crate::tls::{self, Security};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const GET_TIMEOUT: Duration = Duration::from_secs(10);
/// SONiC saves its whole configuration on each Set.
const SET_TIMEOUT: Duration = Duration::from_secs(90);
const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    pub username: String,
    pub password: String,
}

pub struct Client {
    /// `HOST:PORT`.
    address: String,
    security: Security,
    login: Option<Login>,
    /// It connects when first used, and again after a failure.
    channel: OnceCell<Channel>,
}

impl Client {
    pub fn new(host: &str, port: u16, security: Security, login: Option<Login>) -> Self {
        let address =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        Self { address, security, login, channel: OnceCell::new() }
    }

    /// Returns `None` if the target has no such path.
    pub(crate) async fn get(
        &self,
        request: GetRequest,
    ) -> Result<Option<GetResponse>, DeviceError> {
        match self.get_or_status(request).await? {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            reply => reply.map(Some).map_err(|status| self.explain(&status)),
        }
    }

    pub(super) async fn get_or_status(
        &self,
        request: GetRequest,
    ) -> Result<Result<GetResponse, Status>, DeviceError> {
        self.call(messages::GET, request, GET_TIMEOUT).await
    }

    pub(crate) async fn set(&self, request: SetRequest) -> Result<SetResponse, DeviceError> {
        self.call(messages::SET, request, SET_TIMEOUT)
            .await?
            .map_err(|status| self.explain(&status))
    }

    /// Sends a request about a commit that awaits confirmation. Returns false if none does.
    pub(crate) async fn set_if_waiting(&self, request: SetRequest) -> Result<bool, DeviceError> {
        match self.call::<_, SetResponse>(messages::SET, request, SET_TIMEOUT).await? {
            Err(status) if status.code() == Code::FailedPrecondition => Ok(false),
            reply => reply.map(|_| true).map_err(|status| self.explain(&status)),
        }
    }

    pub(super) async fn capabilities(&self) -> Result<CapabilityResponse, DeviceError> {
        self.call(messages::CAPABILITIES, CapabilityRequest {}, GET_TIMEOUT)
            .await?
            .map_err(|status| self.explain(&status))
    }

    pub(super) async fn subscribe(
        &self,
        list: SubscriptionList,
    ) -> Result<Streaming<RawResponse>, DeviceError> {
        // Some targets end a subscription whose client has nothing more to say.
        let requests =
            stream::iter([SubscribeRequest { subscribe: Some(list) }]).chain(stream::pending());
        let exchange = async |mut grpc: Grpc<Channel>, request| {
            grpc.streaming(
                request,
                PathAndQuery::from_static(messages::SUBSCRIBE),
                ProstCodec::default(),
            )
            .await
        };
        self.send(requests, GET_TIMEOUT, exchange).await?.map_err(|status| self.explain(&status))
    }

    pub(super) async fn call<Q, R>(
        &self,
        method: &'static str,
        message: Q,
        timeout: Duration,
    ) -> Result<Result<R, Status>, DeviceError>
    where
        Q: prost::Message + 'static,
        R: prost::Message + Default + 'static,
    {
        let exchange = async |mut grpc: Grpc<Channel>, request| {
            grpc.unary(request, PathAndQuery::from_static(method), ProstCodec::default()).await
        };
        self.send(message, timeout, exchange).await
    }

    async fn send<Q, R, F>(
        &self,
        message: Q,
        timeout: Duration,
        exchange: impl FnOnce(Grpc<Channel>, Request<Q>) -> F,
    ) -> Result<Result<R, Status>, DeviceError>
    where
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let mut request = Request::new(message);
        if let Some(Login { username, password }) = &self.login {
            for (key, text) in [("username", username), ("password", password)] {
                let value = text.parse().map_err(|_| {
                    DeviceError(format!("the {key} has characters that gNMI cannot carry"))
                })?;
                request.metadata_mut().insert(key, value);
            }
        }
        let channel = self.channel.get_or_try_init(async || self.open()).await?;
        let mut grpc = Grpc::new(channel.clone()).max_decoding_message_size(MAX_REPLY_BYTES);
        let reply = async {
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            Ok(exchange(grpc, request).await?.into_inner())
        };
        let late = |_| DeviceError(format!("gNMI at {}: no answer in {timeout:?}", self.address));
        tokio::time::timeout(timeout, reply).await.map_err(late)
    }

    fn open(&self) -> Result<Channel, DeviceError> {
        let failed = |error: tonic::transport::Error| {
            DeviceError::caused(format_args!("gNMI at {}", self.address), &error)
        };
        let scheme = if self.security == Security::Plaintext { "http" } else { "https" };
        let mut endpoint =
            Endpoint::from_shared(format!("{scheme}://{}", self.address)).map_err(failed)?;
        if let Security::Tls(tls) = &self.security {
            let mut config = ClientTlsConfig::new();
            if let Some(name) = &tls.server_name {
                config = config.domain_name(name);
            }
            if let Some(tls::Identity { certificate, key }) = &tls.identity {
                let [certificate, key] = [certificate, key].map(|file| {
                    std::fs::read(file).map_err(|error| DeviceError::caused(file.display(), &error))
                });
                config = config.identity(Identity::from_pem(certificate?, key?));
            }
            endpoint =
                endpoint.tls_config_with_verifier(config, tls.verifier()?).map_err(failed)?;
        }
        Ok(endpoint.connect_timeout(CONNECT_TIMEOUT).connect_lazy())
    }

    pub(super) fn explain(&self, status: &Status) -> DeviceError {
        let what = format!("gNMI at {}: {:.300}", self.address, status.message());
        let DeviceError(mut text) = match std::error::Error::source(status) {
            Some(cause) => DeviceError::caused(what, cause),
            None => DeviceError(format!("{what} ({:?})", status.code())),
        };
        if let Some(advice) = tls::advice(&text) {
            text = format!("{text}; {advice}");
        }
        // A device may quote what it was sent.
        let password = self
            .login
            .as_ref()
            .map(|login| login.password.as_str())
            .filter(|password| !password.is_empty());
        DeviceError(password.map_or(text.clone(), |password| text.replace(password, "[redacted]")))
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("username", &self.username).finish_non_exhaustive()
    }
}

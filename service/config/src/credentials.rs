//! A login whose secret is kept somewhere else than in the configuration.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use weir_drivers::{Auth, DeviceConfig};
use weir_formats::read_secret;
use weir_local::sonic::RedisLogin;
use weir_model::{input::Invalid, invalid};
use weir_remote::{
    gnmi::Login,
    netconf::SshLogin,
    snmp::{Secrets, V3},
    tls::{Identity, Security},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Credentials {
    /// For gNMI, a vendor's API, SNMP v3 or a Redis with users.
    username: Option<String>,
    /// A secret. For Redis it may stand alone.
    password: Option<Secret>,
    /// A client certificate for TLS, with or without a password.
    certificate: Option<PathBuf>,
    /// The private key of `certificate`.
    key: Option<PathBuf>,
    /// For NETCONF, in place of a password. It must have no passphrase.
    ssh_key: Option<PathBuf>,
    /// A secret, for SNMP v2c.
    community: Option<Secret>,
    /// For SNMP v3. Default: `SHA-256`.
    auth: Option<String>,
    /// For SNMP v3. Default: `AES`.
    privacy: Option<String>,
    /// A secret, for SNMP v3 with authPriv.
    privacy_password: Option<Secret>,
    /// For SNMP v3.
    context: Option<String>,
}

#[derive(Clone, PartialEq, Eq, JsonSchema)]
pub(crate) enum Secret {
    File(PathBuf),
    Environment(String),
}

impl Credentials {
    /// Reads credentials from the environment for targets on the command line, since no secret is ever an argument.
    pub(crate) fn from_environment(auth: Auth) -> Option<Self> {
        let protocol = match auth {
            Auth::None => return None,
            Auth::Tls => "GNMI",
            Auth::Snmp => "SNMP",
            Auth::Redis => "REDIS",
        };
        let name = |field| format!("WEIR_{protocol}_{field}");
        let text = |field| std::env::var(name(field)).ok();
        let secret = |field| text(field).map(|_| Secret::Environment(name(field)));
        let credentials = Self {
            username: text("USERNAME"),
            password: secret("PASSWORD"),
            certificate: text("CERTIFICATE").map(PathBuf::from),
            key: text("KEY").map(PathBuf::from),
            ssh_key: None,
            community: secret("COMMUNITY").filter(|_| text("USERNAME").is_none()),
            auth: text("AUTH"),
            privacy: text("PRIVACY"),
            privacy_password: secret("PRIVACY_PASSWORD"),
            context: text("CONTEXT"),
        };
        let Self { username, password, community, certificate, .. } = &credentials;
        let is_for_redis = auth == Auth::Redis && password.is_some();
        (username.is_some() || community.is_some() || certificate.is_some() || is_for_redis)
            .then_some(credentials)
    }

    /// Adds the client certificate to `security`, and gives the login, which a certificate can do without.
    pub(crate) fn for_tls(
        &self,
        security: &mut Security,
        folder: &Path,
    ) -> Result<Option<Login>, Invalid> {
        match (&self.certificate, &self.key, security) {
            (None, None, _) => self.login(folder).map(Some),
            (Some(certificate), Some(key), Security::Tls(tls)) => {
                tls.identity =
                    Some(Identity { certificate: folder.join(certificate), key: folder.join(key) });
                let has_login = self.username.is_some() || self.password.is_some();
                has_login.then(|| self.login(folder)).transpose()
            }
            (Some(_), Some(_), _) => Err("`plaintext` cannot carry a `certificate`".into()),
            _ => Err("give both a `certificate` and its `key`".into()),
        }
    }

    fn login(&self, folder: &Path) -> Result<Login, Invalid> {
        match (&self.username, &self.password, &self.community) {
            (Some(username), Some(password), None) => {
                Ok(Login { username: username.clone(), password: password.read(folder)? })
            }
            _ => {
                Err("give a `username` and a `password`; or for SNMP v2c, a `community` alone"
                    .into())
            }
        }
    }

    /// Reads the secrets that a device's driver needs, and gives them to it.
    pub(crate) fn apply(&self, device: &mut DeviceConfig, folder: &Path) -> Result<(), Invalid> {
        use weir_drivers::Secret::{Password, Redis, Snmp};
        device.secret = match device.endpoint.driver.auth {
            Auth::None => None,
            Auth::Tls => {
                self.for_tls(&mut device.endpoint.location.security, folder)?.map(Password)
            }
            Auth::Snmp => Some(Snmp(self.snmp(folder)?)),
            Auth::Redis => {
                let password = self.password.as_ref().ok_or("Redis needs a `password`")?;
                Some(Redis(RedisLogin {
                    username: self.username.clone(),
                    password: password.read(folder)?,
                }))
            }
        };
        Ok(())
    }

    pub(crate) fn snmp(&self, folder: &Path) -> Result<Secrets, Invalid> {
        if let (Some(community), None) = (&self.community, &self.username) {
            return Ok(Secrets::Community(community.read(folder)?));
        }
        let Login { username, password } = self.login(folder)?;
        if self.privacy.is_some() && self.privacy_password.is_none() {
            return Err("`privacy` needs a `privacy_password`".into());
        }
        let key = self.privacy_password.as_ref().map(|key| key.read(folder)).transpose()?;
        let secrets = Secrets::V3(V3 {
            username,
            authentication: (self.auth.clone().unwrap_or("SHA-256".to_owned()), password),
            privacy: key.map(|key| (self.privacy.clone().unwrap_or("AES".to_owned()), key)),
            context: self.context.clone().unwrap_or_default(),
        });
        secrets.check()?;
        Ok(secrets)
    }

    pub(crate) fn ssh(&self, folder: &Path) -> Result<SshLogin, Invalid> {
        let given = self.username.clone().zip(self.ssh_key.as_ref());
        let (username, key) = given.ok_or("give a `username` and an `ssh_key`")?;
        Ok(SshLogin { username, key: folder.join(key) })
    }
}

impl Secret {
    pub(crate) fn read(&self, folder: &Path) -> Result<String, Invalid> {
        match self {
            Self::File(file) => {
                read_secret(&folder.join(file)).map_err(|error| invalid!("{error}"))
            }
            Self::Environment(name) => std::env::var(name)
                .map_err(|_| invalid!("the environment variable {name} is not set")),
        }
    }
}

/// By hand, so that a secret written in place is refused without being repeated in the error.
impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const FORM: &str = "a secret is kept elsewhere: write {file: PATH} or {env: NAME}";
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Secret;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(FORM)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Secret, A::Error> {
                match (map.next_entry::<String, String>()?, map.next_key::<String>()?) {
                    (Some((key, path)), None) if key == "file" => Ok(Secret::File(path.into())),
                    (Some((key, name)), None) if key == "env" => Ok(Secret::Environment(name)),
                    _ => Err(de::Error::custom(FORM)),
                }
            }
        }

        deserializer.deserialize_any(Visitor).map_err(|_| de::Error::custom(FORM))
    }
}

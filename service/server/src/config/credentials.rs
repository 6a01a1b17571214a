//! A login whose secret is kept somewhere else than in the configuration.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Deserializer, de};
use weir_model::input::Source;
use weir_remote::gnmi::Login;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Credentials {
    username: String,
    password: Secret,
}

enum Secret {
    File(PathBuf),
    Environment(String),
}

impl Credentials {
    pub(super) fn login(&self, folder: &Path) -> Result<Login, String> {
        Ok(Login { username: self.username.clone(), password: self.password.read(folder)? })
    }
}

impl Secret {
    fn read(&self, folder: &Path) -> Result<String, String> {
        match self {
            Self::File(file) => {
                let source = Source::read(&folder.join(file)).map_err(|error| error.to_string())?;
                Ok(source.text().trim_end_matches('\n').to_owned())
            }
            Self::Environment(name) => std::env::var(name)
                .map_err(|_| format!("the environment variable {name} is not set")),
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

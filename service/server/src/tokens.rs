//! Who may use the API. The server keeps only each token's hash.

use std::{collections::HashMap, fmt, path::Path, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weir_model::{
    hex,
    input::{InputError, Source, unknown},
    yaml::{self, Located, Version},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Reader,
    /// Reads, plans, approves, applies, rolls back, freezes and reloads.
    Operator,
    /// Reports for the node of its own name, and nothing else.
    Agent,
    /// Reports training steps, and nothing else.
    Job,
    /// The server of another site.
    Peer,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub name: String,
    pub role: Role,
    sha256: String,
}

/// By hash.
#[derive(Default)]
pub struct Tokens(HashMap<String, Token>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    tokens: Option<Vec<Located<Token>>>,
}

impl Tokens {
    pub fn load(path: &Path) -> Result<Self, InputError> {
        let (source, mut tokens) = (Source::read(path)?, HashMap::new());
        for Located { line, value: token } in
            yaml::parse::<File>(&source, "`tokens:`")?.tokens.unwrap_or_default()
        {
            if token.sha256.len() != 64 || !token.sha256.chars().all(|c| c.is_ascii_hexdigit()) {
                return Err(source.error(line, "`sha256` is the token's hash, as 64 hex digits: `weir tokens issue` makes both"));
            }
            if tokens.insert(token.sha256.to_lowercase(), token).is_some() {
                return Err(source.error(line, "another name has this token"));
            }
        }
        Ok(Self(tokens))
    }

    pub(crate) fn find(&self, secret: &str) -> Option<&Token> {
        self.0.get(&hash(secret))
    }

    /// Gives the secret. Any earlier token of that name stops working.
    pub fn issue(&mut self, name: &str, role: Role) -> Result<String, getrandom::Error> {
        let mut random = [0; 24];
        getrandom::fill(&mut random)?;
        let secret = format!("weir_{}", hex(&random));
        self.revoke(name);
        self.0.insert(hash(&secret), Token { name: name.to_owned(), role, sha256: hash(&secret) });
        Ok(secret)
    }

    /// False if there was none.
    pub fn revoke(&mut self, name: &str) -> bool {
        self.0.extract_if(|_, token| token.name == name).count() > 0
    }

    pub fn to_yaml(&self) -> String {
        let line = |Token { name, role, sha256 }: &Token| {
            format!("  - {{name: {}, role: {role}, sha256: \"{sha256}\"}}\n", yaml::scalar(name))
        };
        let mut lines: Vec<String> = self.0.values().map(line).collect();
        lines.sort();
        format!("version: 1\ntokens:\n{}", lines.concat())
    }
}

/// Tokens are long and random, so a fast hash is enough.
fn hash(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

impl FromStr for Role {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        serde_json::from_value(name.into())
            .map_err(|_| unknown("role", name, ["reader", "operator", "agent", "job", "peer"]))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

//! A real `nats-server`, with TLS and a login.

use std::{fs::File, process::Command};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::{
    server::{make_certificate, wait_for_log},
    support::{Desk, Process, free_port},
};

pub(crate) const PASSWORD: &str = "a-password-of-nats";

pub(crate) struct Nats<'a> {
    desk: &'a Desk,
    pub(crate) port: u16,
}

impl<'a> Nats<'a> {
    pub(crate) fn new(desk: &'a Desk) -> Self {
        make_certificate(desk, "IP:127.0.0.1");
        desk.write("password", PASSWORD);
        Self { desk, port: free_port() }
    }

    pub(crate) fn start(&self) -> Process {
        self.start_with(&format!("--user weir --pass {PASSWORD}"))
    }

    pub(crate) fn start_with(&self, login: &str) -> Process {
        let arguments = format!(
            "-a 127.0.0.1 -p {} -js -sd store {login} --tls --tlscert cert.pem --tlskey key.pem",
            self.port
        );
        let log = File::create(self.desk.path("nats.log")).unwrap();
        let nats = Process::spawn(
            Command::new("nats-server")
                .args(arguments.split(' '))
                .current_dir(self.desk.path(""))
                .stderr(log),
        );
        wait_for_log(self.desk, "nats.log", "Server is ready");
        nats
    }

    /// With an operator and accounts, as `nsc` would make them, whose streams must have a size. The user's login goes in `weir.creds`.
    pub(crate) fn start_with_accounts(&self) -> Process {
        let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
        let [system, account] = [KeyPair::new_account(), KeyPair::new_account()];
        let limits = json!({"conn": -1, "subs": -1, "data": -1, "payload": -1, "mem_storage": -1, "disk_storage": -1, "max_bytes_required": true});
        let settings = json!({
            "operator": jwt(&operator, &operator, json!({"type": "operator"})),
            "system_account": system.public_key(),
            "resolver": "MEMORY",
            "resolver_preload": {
                system.public_key(): jwt(&operator, &system, json!({"type": "account"})),
                account.public_key(): jwt(&operator, &account, json!({"type": "account", "limits": limits})),
            },
        });
        self.desk.write("nats.conf", &format!("{settings:#}"));
        let rights = json!({"type": "user", "subs": -1, "data": -1, "payload": -1});
        let block =
            |name, text| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n");
        self.desk.write(
            "weir.creds",
            &[
                block("NATS USER JWT", jwt(&account, &user, rights)),
                block("USER NKEY SEED", user.seed().unwrap()),
            ]
            .join("\n"),
        );
        self.start_with("-c nats.conf")
    }

    pub(crate) fn flags(&self) -> String {
        format!(
            "--nats tls://127.0.0.1:{} --nats-ca cert.pem --nats-user weir --nats-secret password",
            self.port
        )
    }

    /// For `weir.yaml`.
    pub(crate) fn section(&self) -> String {
        format!(
            "workers: {{nats: 'tls://127.0.0.1:{}', ca: cert.pem, user: weir, secret: {{file: password}}}}\n",
            self.port
        )
    }
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = json!(2);
    let signed = [
        json!({"typ": "JWT", "alg": "ed25519-nkey"}),
        json!({"iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims}),
    ]
    .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
    .join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

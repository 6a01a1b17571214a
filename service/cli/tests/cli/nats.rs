//! A real `nats-server`, with TLS and a login.

use std::{fs::File, process::Command};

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

//! A real Redis, as one namespace of a SONiC switch.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    process::{Command, Stdio},
};

use redis::Connection;
use serde_json::{Value, json};

use crate::support::{Desk, Process, free_port, wait_for};

pub(crate) struct Switch {
    pub(crate) connection: Connection,
    pub(crate) port: u16,
    pub(crate) target: String,
    _server: Process,
}

impl Switch {
    pub(crate) fn start(desk: &Desk) -> Self {
        let port = free_port();
        let mut command = Command::new("redis-server");
        command
            .args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string(), "--dir"])
            .arg(desk.path(""));
        let server = Process::spawn(command.stdout(Stdio::null()));
        let client = redis::Client::open(format!("redis://127.0.0.1:{port}")).unwrap();
        Self {
            connection: wait_for(|| client.get_connection().ok()),
            port,
            target: format!("sonic://127.0.0.1:{port}"),
            _server: server,
        }
    }

    pub(crate) fn with_utilities(desk: &Desk, folder: &Path) -> Self {
        let mut switch = Self::start(desk);
        for (database, name) in [(0, "appl"), (2, "counters"), (4, "config"), (6, "state")] {
            switch.load(database, &read_json(&folder.join(format!("{name}_db.json"))));
        }
        switch
    }

    pub(crate) fn load(&mut self, database: u8, hashes: &Value) {
        let mut pipeline = redis::pipe();
        pipeline.cmd("SELECT").arg(database);
        for (key, fields) in hashes.as_object().unwrap() {
            for (field, value) in fields.as_object().unwrap() {
                pipeline.hset(key, field, value.as_str().map_or(value.to_string(), str::to_owned));
            }
        }
        pipeline.exec(&mut self.connection).unwrap();
    }

    pub(crate) fn configuration(&mut self) -> BTreeMap<String, BTreeMap<String, String>> {
        redis::cmd("SELECT").arg(4).exec(&mut self.connection).unwrap();
        let keys: Vec<String> = redis::cmd("KEYS").arg("*").query(&mut self.connection).unwrap();
        keys.into_iter()
            .map(|key| {
                (key.clone(), redis::cmd("HGETALL").arg(key).query(&mut self.connection).unwrap())
            })
            .collect()
    }

    pub(crate) fn read(&self, desk: &Desk) -> Value {
        desk.json(&format!("collect {}", self.target))["devices"][0].clone()
    }
}

pub(crate) fn read_json(file: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

/// Lays the files out as `dockers/docker-database` in sonic-buildimage does, and gives the global one's path.
pub(crate) fn write_database_global(desk: &Desk, asics: &[Switch]) -> &'static str {
    const GLOBAL: &str = "redis/sonic-db/database_global.json";
    let mut includes = vec![json!({"include": "../../redis/sonic-db/database_config.json"})];
    fs::create_dir_all(desk.path("redis/sonic-db")).unwrap();
    for (number, asic) in asics.iter().enumerate() {
        let names =
            [("APPL_DB", 0), ("ASIC_DB", 1), ("COUNTERS_DB", 2), ("CONFIG_DB", 4), ("STATE_DB", 6)];
        let databases = names.map(|(name, id)| (name, json!({"id": id, "instance": "redis"})));
        let config = json!({
            "INSTANCES": {"redis": {"hostname": "127.0.0.1", "port": asic.port}},
            "DATABASES": Value::from_iter(databases),
        });
        let file = format!("redis{number}/sonic-db/database_config.json");
        fs::create_dir_all(desk.path(&file).parent().unwrap()).unwrap();
        desk.write(&file, &config.to_string());
        includes.push(
            json!({"namespace": format!("asic{number}"), "include": format!("../../{file}")}),
        );
    }
    desk.write(GLOBAL, &json!({"INCLUDES": includes, "VERSION": "1.0"}).to_string());
    GLOBAL
}

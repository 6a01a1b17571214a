//! A SONiC switch, through its Redis.

use weir_local::sonic::{Redis, Sonic};
use weir_model::input::InputError;

use crate::driver::{AddressForm, Auth, Connection, Driver, DriverSpec, Secret, forward_driver};

pub(crate) static SONIC_REDIS: DriverSpec = DriverSpec {
    group: Some("sonic-redis"),
    options: &["database_global", "saved_config"],
    auth: Auth::Redis,
    shuts_ports: true,
    ..DriverSpec::new("sonic", AddressForm::Host { default_port: Redis::DEFAULT_PORT }, open)
};

struct SonicRedis(Sonic<Redis>);
forward_driver!(SonicRedis);

fn open(connection: &Connection<'_>) -> Result<Box<dyn Driver>, InputError> {
    let Connection { location, secret, profiles, intervals, .. } = connection;
    let login = if let Some(Secret::Redis(login)) = secret { Some(login.clone()) } else { None };
    let tables = Redis::new(&location.host, location.port, login, location.database_global.clone())
        .with_saved_config(location.saved_config.clone());
    Ok(Box::new(SonicRedis(Sonic::new(tables, &profiles.local, intervals.settings))))
}

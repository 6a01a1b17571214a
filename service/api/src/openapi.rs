//! The OpenAPI document.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::{failure::Failure, routes::describe_all};

pub fn document() -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    settings.definitions_path = "/components/schemas".into();
    let requests = settings.clone().with(|settings| settings.inline_subschemas = true);
    let mut schemas = [requests.into_generator(), settings.for_serialize().into_generator()];
    let mut paths = json!({});
    describe_all(&mut paths, &mut schemas);
    let [_, mut responses] = schemas;
    let failure = json!({
        "description": "400 bad input, 401 no token, 403 the wrong role, 409 refused, 503 incomplete or busy",
        "content": {"application/json": {"schema": responses.subschema_for::<Failure>()}},
    });
    let description =
        "Later releases may add routes and fields, and will keep these. Null means unknown.";
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Weir", "version": "1", "description": description},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {"Failure": failure},
            "schemas": responses.take_definitions(true),
        },
    })
}

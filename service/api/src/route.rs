//! What a route declares. The server, the client and the OpenAPI document all go by it.

use reqwest::Method;
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub trait Route: 'static {
    const METHOD: Method;
    const PATH: &str;
    /// The role that a token needs. With none, the route is open to all.
    const ROLE: Option<Role>;
    const SUMMARY: &str;
    const CONTENT_TYPE: &str;
    const HAS_BODY: bool = size_of::<Self::Body>() > 0;

    /// The query string, and the `{id}` of the path.
    type Params: Serialize + DeserializeOwned + JsonSchema + Send;
    type Body: Serialize + DeserializeOwned + JsonSchema + Send;
    type Response: Serialize + JsonSchema + Send;
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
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
weir_model::parse_by_name!(Role, "role");

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NoParams {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Id {
    pub id: String,
}

/// Adds a route to OpenAPI's `paths`. Requests and responses have schemas of their own, since a field with a default is optional only in one.
pub(crate) fn describe<R: Route>(
    paths: &mut Value,
    [requests, responses]: &mut [SchemaGenerator; 2],
) {
    let role = R::ROLE.filter(|&role| role != Role::Reader);
    let needs = role.map_or(String::new(), |role| format!(". Needs the role {role}"));
    let params = R::Params::json_schema(requests).to_value();
    let parameter = |(name, schema): (&String, &Value)| {
        let place = if R::PATH.contains(&format!("{{{name}}}")) { "path" } else { "query" };
        let is_required = place == "path"
            || params["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        json!({"name": name, "in": place, "required": is_required, "schema": schema})
    };
    let parameters = params["properties"].as_object().into_iter().flatten().map(parameter);
    let success = if size_of::<R::Response>() == 0 {
        json!({"101": {"description": "Switching protocols"}})
    } else {
        let content =
            json!({R::CONTENT_TYPE: {"schema": responses.subschema_for::<R::Response>()}});
        json!({"200": {"description": "OK", "content": content}, "default": {"$ref": "#/components/responses/Failure"}})
    };
    let operation = &mut paths[R::PATH][R::METHOD.as_str().to_lowercase()];
    *operation = json!({"summary": R::SUMMARY.trim().to_owned() + &needs, "parameters": Vec::from_iter(parameters), "responses": success});
    if R::HAS_BODY {
        let content = json!({"application/json": {"schema": requests.subschema_for::<R::Body>()}});
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    if R::ROLE.is_none() {
        operation["security"] = json!([]);
    }
}

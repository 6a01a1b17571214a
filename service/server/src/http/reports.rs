//! Serves the files of reports.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use weir_api::{
    fabric::ReportParams,
    routes::{GetReport, GetReportFile},
};

use super::{answers::ApiError, call::Call};
use crate::on_request;

const TYPES: [(&str, &str); 3] = [
    ("Z.html", "text/html; charset=utf-8"),
    ("Z.csv", "text/csv; charset=utf-8"),
    ("Z.json", "application/json"),
];

pub(super) async fn get(Call { app, params, .. }: Call<GetReport>) -> Response {
    let ReportParams { schedule, file } = params;
    let is_plain = |name: &str| !name.starts_with('.') && !name.contains('/');
    let kind = TYPES
        .iter()
        .find(|(ending, _)| file.ends_with(ending) && is_plain(&file) && is_plain(&schedule));
    let path = app.config.state_dir.join("reports").join(&schedule).join(&file);
    if let Some((_, kind)) = kind
        && let Ok(bytes) = tokio::fs::read(path).await
    {
        let headers = [(header::CONTENT_TYPE, *kind), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
        return (headers, bytes).into_response();
    }
    (StatusCode::NOT_FOUND, "There is no such report. A schedule keeps only its latest ones.\n")
        .into_response()
}

/// As plain text, so that no browser takes it for a page of this server.
pub(super) async fn file(
    Call { app, params, .. }: Call<GetReportFile>,
) -> Result<String, ApiError> {
    let path = on_request::file(&app.config, &params.id, &params.file)?;
    Ok(tokio::fs::read_to_string(path).await.map_err(weir_api::Failure::incomplete)?)
}

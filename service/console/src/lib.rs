//! The pages that the server shows. They run in the browser, on the public API alone.

macro_rules! scripts {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/console/", $name), "text/javascript", include_str!($name))),*]
    };
}

/// Each file's path, its content type and its text.
pub fn files() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    let pages = [
        ("/", "text/html; charset=utf-8", include_str!("index.html")),
        ("/console/style.css", "text/css", weir_report::STYLE),
        ("/console/console.css", "text/css", include_str!("console.css")),
    ];
    let scripts = scripts![
        "address.js",
        "api.js",
        "chart.js",
        "columns.js",
        "dialog.js",
        "dom.js",
        "figures.js",
        "frame.js",
        "health.js",
        "list.js",
        "main.js",
        "map/canvas.js",
        "map/layers.js",
        "map/layout.js",
        "pages/alarm.js",
        "pages/alarms.js",
        "pages/changes.js",
        "pages/devices.js",
        "pages/jobs.js",
        "pages/links.js",
        "pages/loops.js",
        "pages/map.js",
        "pages/overview.js",
        "pages/plan.js",
        "pages/reports.js",
        "pages/search.js",
        "palette.js",
        "parts.js",
        "routes.js",
        "state.js",
        "words.js",
    ];
    pages.into_iter().chain(scripts)
}

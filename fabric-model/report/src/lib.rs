//! The look that saved reports and the console share, and the frame of a report.

pub use minijinja::Error;
use minijinja::{Environment, context, value::Serde};
use serde::Serialize;

pub const STYLE: &str = include_str!("style.css");

/// Makes one page, with no scripts and nothing to fetch. `template` is its body, and may use `macros.html`.
pub fn render(title: &str, template: &str, values: impl Serialize) -> Result<String, Error> {
    let mut environment = Environment::new();
    environment.add_filter("time", |time: &str| {
        format!("{} UTC", time.split(['.', 'Z']).next().unwrap_or(time).replace('T', " "))
    });
    environment.add_filter("number", |value: f64| value.to_string());
    environment.add_filter("sentence", |text: &str| {
        let mut letters = text.trim_end_matches('.').chars();
        let first = letters.next().map(|first| first.to_ascii_uppercase());
        String::from_iter(first.into_iter().chain(letters).chain(['.']))
    });
    // A name's ending is what turns escaping on.
    let source = format!("{}{template}", include_str!("macros.html"));
    let body = environment.render_named_str("body.html", &source, Serde(values))?;
    let page = context! { title => title, body => body, style => STYLE };
    environment.render_named_str("page.html", include_str!("page.html"), page)
}

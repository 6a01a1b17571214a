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
    environment.add_filter("sentence", sentence);
    // A name's ending is what turns escaping on.
    let source = format!("{}{template}", include_str!("macros.html"));
    let body = environment.render_named_str("body.html", &source, Serde(values))?;
    let page = context! { title => title, body => body, style => STYLE };
    environment.render_named_str("page.html", include_str!("page.html"), page)
}

/// A device's or a knob's name keeps its case.
fn sentence(text: &str) -> String {
    let mut text = format!("{}.", text.trim_end_matches('.'));
    let is_word =
        text.split([' ', ',']).next().is_some_and(|first| first.chars().all(char::is_alphabetic));
    text.get_mut(..1).filter(|_| is_word).into_iter().for_each(str::make_ascii_uppercase);
    text
}

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod damage;
mod models;
mod params;
mod recording;
mod topology;
mod workload;

use weir_model::input::{InputError, Source};

fn source(text: &str) -> Source {
    Source::new("input", text)
}

/// Checks that each text is refused at the given line, in a message with the given words.
fn assert_refused<T: std::fmt::Debug>(
    parse: impl Fn(&Source) -> Result<T, InputError>,
    cases: &[(&str, usize, &str)],
) {
    for &(text, line, words) in cases {
        let error = parse(&source(text)).expect_err(text);
        assert!(error.line == Some(line) && error.message.contains(words), "{text:?} gave {error}");
    }
}

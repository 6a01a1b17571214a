//! Sends log events to standard error. `RUST_LOG` filters them, and `WEIR_LOG_FORMAT=json` makes each a JSON object.

use std::{env, fmt, io};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer, layer},
    layer::SubscriberExt,
    registry::{LookupSpan, Registry},
    util::SubscriberInitExt,
};
use weir_model::units::Timestamp;

pub fn init(with_times: bool) {
    let given = env::var("RUST_LOG").ok().filter(|text| !text.is_empty());
    let filter = given.and_then(|text| text.parse().ok());
    let filter = filter.unwrap_or_else(|| Targets::new().with_target("weir", Level::INFO));
    let (registry, layer) = (Registry::default().with(filter), layer().with_writer(io::stderr));
    let layer = layer.log_internal_errors(false);
    if env::var("WEIR_LOG_FORMAT").is_ok_and(|format| format == "json") {
        registry.with(layer.json().flatten_event(true)).init();
    } else {
        registry.with(layer.event_format(OneLine { with_times })).init();
    }
}

/// Keeps an event to one line, whatever a device has put in it.
struct OneLine {
    with_times: bool,
}

impl<S, N> FormatEvent<S, N> for OneLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut message = String::new();
        context.format_fields(Writer::new(&mut message), event)?;
        if self.with_times {
            write!(writer, "{:.0} ", Timestamp::now())?;
        }
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        writeln!(writer, "{level}{:.1000}", message.replace(char::is_control, " "))
    }
}

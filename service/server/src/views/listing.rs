//! Filters, sorts and pages any rows, by what their JSON holds.

use std::cmp::Ordering;

use serde::Serialize;
use serde_json::Value;
use weir_api::lists::{ListParams, Listing};
use weir_model::hostlist::natural_order;

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;
const MAX_WORDS: usize = 20;
const SEVERITIES: [&str; 3] = ["info", "warning", "critical"];
/// Of a hostlist in a row, in characters.
const MAX_NAMES: usize = 300;

#[derive(PartialEq, PartialOrd)]
enum SortKey {
    Number(f64),
    Text(Vec<(String, u64)>),
}

/// `rows` come in the order that they have if nothing is sorted.
pub(super) fn page<T: Serialize>(rows: Vec<T>, params: &ListParams) -> Listing<T> {
    let (total, filter) = (rows.len(), params.filter.to_lowercase());
    let words = Vec::from_iter(filter.split_whitespace().take(MAX_WORDS));
    let keyed = rows.into_iter().filter_map(|row| {
        if words.is_empty() && params.sort.is_none() {
            return Some((None, row));
        }
        let value = serde_json::to_value(&row).unwrap_or_default();
        let text = if words.is_empty() { String::new() } else { text_of(&value).to_lowercase() };
        let key = params.sort.as_ref().and_then(|field| sort_key(&value[field]));
        words.iter().all(|word| text.contains(word)).then_some((key, row))
    });
    let mut keyed = Vec::from_iter(keyed);
    keyed.sort_by(|(a, _), (b, _)| {
        let order = a.partial_cmp(b).unwrap_or(Ordering::Equal);
        a.is_none().cmp(&b.is_none()).then(if params.descending { order.reverse() } else { order })
    });
    let (matching, limit) = (keyed.len(), params.limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT));
    let rows = keyed.into_iter().skip(params.offset).take(limit).map(|(_, row)| row).collect();
    Listing { total, matching, rows }
}

pub(super) fn shortened(names: String) -> String {
    if names.chars().count() > MAX_NAMES { format!("{names:.MAX_NAMES$}…") } else { names }
}

fn text_of(value: &Value) -> String {
    match (value, &value["device"], &value["port"]) {
        (Value::String(text), ..) => text.clone(),
        (Value::Object(fields), Value::String(device), Value::String(port))
            if fields.len() == 2 =>
        {
            format!("{device}:{port}")
        }
        (Value::Object(fields), ..) => Vec::from_iter(fields.values().map(text_of)).join("\n"),
        _ => String::new(),
    }
}

fn sort_key(value: &Value) -> Option<SortKey> {
    let severity = value.get("severity").unwrap_or(value);
    let rank = SEVERITIES.iter().position(|name| severity == name).map(|rank| rank as f64);
    let text = || (!value.is_null()).then(|| SortKey::Text(natural_order(&text_of(value))));
    value.as_f64().or(rank).map(SortKey::Number).or_else(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_are_filtered_by_every_word_and_sorted_naturally_with_the_unknown_last() {
        let row = |port, load: Option<f64>, severity| json!({"a": {"device": "leaf1", "port": port}, "load": load, "alarm": {"severity": severity}});
        let rows = [
            row("e10", Some(0.5), "warning"),
            row("e2", None, "critical"),
            row("e1", Some(2.0), "info"),
        ];
        let ports = |filter: &str, sort: &str, descending, offset| {
            let (filter, sort) = (filter.to_owned(), Some(sort.to_owned()));
            let params = ListParams { filter, sort, descending, offset, ..Default::default() };
            Vec::from_iter(
                page(rows.to_vec(), &params).rows.iter().map(|row| text_of(&row["a"]["port"])),
            )
        };
        assert_eq!(ports("", "a", false, 0), ["e1", "e2", "e10"]);
        assert_eq!(ports("", "load", false, 0), ["e10", "e1", "e2"]);
        assert_eq!(ports("", "load", true, 1), ["e10", "e2"]);
        assert_eq!(ports("", "alarm", true, 0), ["e2", "e10", "e1"]);
        assert_eq!(ports("LEAF1:e1 warn", "a", false, 0), ["e10"]);
    }
}

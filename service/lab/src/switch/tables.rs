//! SONiC's databases, as one tree: database, table, key, field.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Map, Value};

pub(crate) type Shared = Arc<Mutex<Tables>>;

#[derive(Clone, Default)]
pub(crate) struct Tables {
    root: Value,
    /// The switch answers nobody.
    pub(super) is_cut_off: bool,
}

pub(super) fn lock(tables: &Shared) -> MutexGuard<'_, Tables> {
    tables.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tables {
    pub(super) fn at(&self, path: &[&str]) -> Option<&Value> {
        descend(&self.root, path)
    }

    pub(super) fn text(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.as_str()
    }

    pub(super) fn entries(
        &self,
        database: &str,
        table: &str,
    ) -> impl Iterator<Item = (&String, &Value)> + use<'_> {
        self.at(&[database, table]).and_then(Value::as_object).into_iter().flatten()
    }

    /// Adds fields to an entry, as `HSET` does.
    pub(super) fn put(&mut self, database: &str, table: &str, key: &str, value: Value) {
        match (self.slot(&[database, table, key]), value) {
            (Value::Object(fields), Value::Object(more)) => fields.extend(more),
            (slot, value) => *slot = value,
        }
    }

    /// Makes the path if it is not there.
    pub(super) fn slot(&mut self, path: &[&str]) -> &mut Value {
        path.iter().fold(&mut self.root, |node, name| {
            if !node.is_object() {
                *node = Value::Object(Map::new());
            }
            &mut node[*name]
        })
    }

    pub(super) fn remove(&mut self, path: &[&str]) {
        let Some((last, parents)) = path.split_last() else { return };
        let parent = parents.iter().try_fold(&mut self.root, |node, name| node.get_mut(name));
        parent.and_then(Value::as_object_mut).map(|members| members.remove(*last));
    }

    /// Like [`Self::at`], with the gNMI server's paths that name counters by port:
    /// `COUNTERS/Ethernet0` or `COUNTERS/Ethernet*`, alone or with a field or `Queues`.
    pub(super) fn find(&self, path: &[&str]) -> Option<Value> {
        let ["COUNTERS_DB", "COUNTERS", port, rest @ ..] = path else {
            return self.at(path).cloned();
        };
        let counters = |oid: &Value| self.at(&["COUNTERS_DB", "COUNTERS", oid.as_str()?]).cloned();
        let is_meant = |name: &str| {
            port.strip_suffix('*').map_or(name == *port, |stem| name.starts_with(stem))
        };
        let named = |map| {
            self.entries("COUNTERS_DB", map)
                .filter(|(name, _)| name.split(':').next().is_some_and(is_meant))
        };
        let ports = named("COUNTERS_PORT_NAME_MAP")
            .filter_map(|(name, oid)| Some((name.clone(), counters(oid)?)));
        let found: Map<String, Value> = match rest {
            _ if port.starts_with("oid:") => return self.at(path).cloned(),
            ["Queues"] => named("COUNTERS_QUEUE_NAME_MAP")
                .filter_map(|(name, oid)| Some((name.clone(), counters(oid)?)))
                .collect(),
            _ if !port.ends_with('*') => {
                return ports.filter_map(|(_, fields)| descend(&fields, rest).cloned()).next();
            }
            [] => ports.collect(),
            [field] => ports
                .filter_map(|(name, fields)| {
                    Some((name, serde_json::json!({*field: fields.get(field)?})))
                })
                .collect(),
            _ => return None,
        };
        (!found.is_empty()).then_some(found.into())
    }
}

fn descend<'a>(root: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(root, |node, name| node.get(name))
}

//! Which port an agent means by a name, in its LLDP and sensor tables.

use std::collections::HashMap;

use weir_model::spelling::plain_port;

/// The row of the port with each name. A name that two ports share, or that of an interface which is no port, has none.
#[derive(Default)]
pub(super) struct Names {
    exact: HashMap<String, Option<usize>>,
    plain: HashMap<String, Option<usize>>,
}

impl Names {
    pub(super) fn add(&mut self, name: &str, row: Option<usize>) {
        for (names, key) in
            [(&mut self.exact, name.to_lowercase()), (&mut self.plain, plain_port(name))]
        {
            names.entry(key).or_insert(row).take_if(|known| Some(*known) != row);
        }
    }

    pub(super) fn is_known(&self, name: &str) -> bool {
        self.exact.contains_key(&name.to_lowercase())
    }

    /// Finds a port by its whole name, in any case of letters.
    pub(super) fn exactly(&self, name: &str) -> Option<usize> {
        *self.exact.get(&name.to_lowercase())?
    }

    /// An abbreviation counts only if no interface has that very name.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        *self.exact.get(&name.to_lowercase()).or_else(|| self.plain.get(&plain_port(name)))?
    }
}

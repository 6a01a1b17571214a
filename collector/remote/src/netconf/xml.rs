//! A reply as a tree, without namespaces: Junos gives its own or none, as it is configured.

use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};

const MAX_DEPTH: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Element {
    name: String,
    text: String,
    attributes: Vec<(String, String)>,
    children: Vec<Element>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum XmlError {
    #[error(transparent)]
    Syntax(#[from] quick_xml::Error),
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("it ends early")]
    Unfinished,
}

impl Element {
    pub(crate) fn parse(text: &str) -> Result<Self, XmlError> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut open = Vec::<Self>::new();
        loop {
            let event = reader.read_event()?;
            match (event, open.last_mut()) {
                (Event::Start(tag), _) => open.push(Self::opened(&tag)),
                (Event::Text(text), Some(element)) => element.text += &text,
                (Event::CData(text), Some(element)) => element.text += &text,
                (Event::GeneralRef(name), Some(element)) => {
                    let reference = format!("&{};", &*name);
                    element.text += &unescape(&reference).map_err(quick_xml::Error::from)?;
                }
                (Event::End(_), _) => match (open.pop(), open.last_mut()) {
                    (Some(child), Some(parent)) => parent.children.push(child),
                    (root, _) => return root.ok_or(XmlError::Unfinished),
                },
                (Event::Eof, _) => return Err(XmlError::Unfinished),
                _ => {}
            }
            if open.len() > MAX_DEPTH {
                return Err(XmlError::TooDeep);
            }
        }
    }

    fn opened(tag: &BytesStart<'_>) -> Self {
        let attributes = tag.attributes().flatten().map(|attribute| {
            (attribute.key.local_name().as_ref().to_owned(), attribute.value.into_owned())
        });
        Self {
            name: tag.local_name().as_ref().to_owned(),
            attributes: attributes.collect(),
            ..Self::default()
        }
    }

    /// The elements at a path such as `schedulers/name`. What Junos has deactivated is left out.
    pub(crate) fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |parents, name| {
            let children = parents.into_iter().flat_map(|parent| &parent.children);
            children
                .filter(|child| child.name == name && child.attribute("inactive").is_none())
                .collect()
        })
    }

    pub(crate) fn first(&self, path: &str) -> Option<&Self> {
        self.all(path).first().copied()
    }

    pub(crate) fn into_child(self, name: &str) -> Option<Self> {
        self.children.into_iter().find(|child| child.name == name)
    }

    /// The entry of a list whose key is `name`.
    pub(crate) fn entry(&self, path: &str, name: &str) -> Option<&Self> {
        self.all(path).into_iter().find(|entry| entry.text_at("name") == Some(name))
    }

    /// The elements with this name, at any depth.
    pub(crate) fn descendants(&self, name: &str) -> Vec<&Self> {
        let below = self.children.iter().flat_map(|child| child.descendants(name));
        (self.name == name).then_some(self).into_iter().chain(below).collect()
    }

    pub(crate) fn text(&self) -> &str {
        self.text.trim()
    }

    pub(crate) fn text_at(&self, path: &str) -> Option<&str> {
        self.first(path).map(Self::text)
    }

    pub(crate) fn number_at(&self, path: &str) -> Option<u64> {
        self.text_at(path)?.parse().ok()
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_and_references_are_resolved_and_damage_is_an_error() {
        let reply = r#"<?xml version="1.0"?><nc:a xmlns:nc="x"><b inactive="inactive">1</b><b> x&amp;&#60; </b></nc:a>"#;
        assert_eq!(Element::parse(reply).unwrap().text_at("b"), Some("x&<"));
        for text in ["", "<a>", "</a>", "<a></b>", "<a>&own;</a>", &"<a>".repeat(100_000)] {
            assert!(Element::parse(text).is_err(), "{text:.20}");
        }
        weir_kit::damaged_text(reply).for_each(|text| drop(Element::parse(&text)));
    }
}

//! Node ids as users write them.

use std::fmt;

use anyhow::Context;
use opcua::types::{NamespaceMap, NodeId};
use schemars::JsonSchema;
use serde::Deserialize;

/// A node, such as `nsu=urn:maker;s=Weight`, or `ns=2;i=7` if its namespace's index never changes.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Address {
    /// If given, it overrides the index in `id`.
    namespace: Option<String>,
    id: NodeId,
}

impl Address {
    /// Names the node by its namespace's URI, where that is known.
    pub fn of(id: &NodeId, namespaces: &NamespaceMap) -> Self {
        let mut known = namespaces.known_namespaces().iter();
        let found = known.find(|(_, index)| **index == id.namespace && id.namespace != 0);
        Self {
            namespace: found.map(|(uri, _)| uri.clone()),
            id: id.clone(),
        }
    }

    pub fn has_uri(&self) -> bool {
        self.namespace.is_some()
    }

    pub fn resolve(&self, namespaces: &NamespaceMap) -> anyhow::Result<NodeId> {
        let mut id = self.id.clone();
        if let Some(uri) = &self.namespace {
            let index = namespaces.get_index(uri);
            id.namespace = index.with_context(|| format!("the server has no namespace {uri}"))?;
        }
        Ok(id)
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let by_uri = text.strip_prefix("nsu=").and_then(|it| it.split_once(';'));
        let id = by_uri.map_or(&*text, |(_, id)| id);
        let namespace = by_uri.map(|(uri, _)| uri.replace("%3B", ";").replace("%25", "%"));
        match id.parse() {
            Ok(id) => Ok(Self { namespace, id }),
            Err(_) => Err(format!(
                "{text:?} is not a node id such as \"nsu=urn:maker;s=Weight\" or \"ns=2;i=7\""
            )),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(uri) = &self.namespace else {
            return self.id.fmt(out);
        };
        let uri = uri.replace('%', "%25").replace(';', "%3B");
        write!(out, "nsu={uri};{}", self.id.identifier)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_found_wherever_its_namespace_moves() {
        let (mut before, mut after) = (NamespaceMap::new(), NamespaceMap::new());
        let (uri, name) = ("urn:a;b%3B", "\"DB\".x;y");
        let index = before.add_namespace(uri);
        let written = Address::of(&NodeId::new(index, name), &before).to_string();
        let address = Address::try_from(written).unwrap();
        assert!(address.resolve(&after).is_err());
        after.add_namespace("urn:other");
        let index = after.add_namespace(uri);
        assert_eq!(address.resolve(&after).unwrap(), NodeId::new(index, name));
    }

    #[test]
    fn what_is_no_node_id_is_refused() {
        for text in ["", "Weight", "nsu=urn:a", "ns=2;i=x", "ns=70000;i=1"] {
            assert!(Address::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}

//! Which fields of a schema a path can end in.

use std::collections::BTreeSet;

use super::{Member, Node, Schema};
use crate::core::decode::rules::SchemaField;

impl Schema {
    /// There is one for each branch of a union that has the path. A map's values and an array's
    /// items belong to its field.
    pub(in crate::core::decode) fn holders(&self, path: &[String]) -> Vec<SchemaField> {
        let mut reached = BTreeSet::from([(self.root, None)]);
        for step in path {
            let mut pending = Vec::from_iter(reached.iter().copied());
            while let Some((id, holder)) = pending.pop() {
                let within = match &self.nodes[id] {
                    Node::Union(branches) => branches,
                    Node::Array(items) => std::slice::from_ref(items),
                    _ => &[][..],
                };
                pending
                    .extend(within.iter().map(|id| (*id, holder)).filter(|it| reached.insert(*it)));
            }
            let inner = reached.into_iter().filter_map(|(id, holder)| match &self.nodes[id] {
                Node::Map(values) => Some((*values, holder)),
                Node::Record { members, .. } => {
                    let index = Member::position(members, step)?;
                    Some((members[index].node, Some((id, index))))
                }
                _ => None,
            });
            reached = inner.collect();
        }
        let fields = reached.into_iter().filter_map(|(_, holder)| {
            let (record, index) = holder?;
            let Node::Record { name, members, .. } = &self.nodes[record] else { return None };
            let Member { name: own_name, tags, .. } = &members[index];
            Some(SchemaField { full_name: format!("{name}.{own_name}"), tags: Some(tags.clone()) })
        });
        fields.collect()
    }
}

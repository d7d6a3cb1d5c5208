//! The only way in which a view changes.
//!
//! Whoever decided on a change may have lost the lead, or seen an old view. So a change names the revision that it
//! was decided on, and has no effect on any other. The controller stores these, so their encoding stays readable.

use serde::{Deserialize, Serialize};

use crate::cluster::{Node, ReplicaSet, View};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    revision: u64,
    edit: Edit,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Edit {
    Node(i32, Option<Node>),
    Set(u32, Box<ReplicaSet>),
}

impl Edit {
    pub fn of_set(number: u32, set: ReplicaSet) -> Self {
        Self::Set(number, Box::new(set))
    }

    pub fn on(self, view: &View) -> Change {
        Change { revision: view.revision, edit: self }
    }
}

impl View {
    /// Returns whether it had its effect.
    pub fn apply(&mut self, Change { revision, edit }: Change) -> bool {
        if revision != self.revision {
            return false;
        }
        self.revision += 1;
        match edit {
            Edit::Node(id, Some(node)) => _ = self.nodes.insert(id, node),
            Edit::Node(id, None) => _ = self.nodes.remove(&id),
            Edit::Set(number, set) => _ = self.sets.insert(number, *set),
        }
        true
    }
}

//! The configs that make a topic a view or a delay topic, and what they may be combined with.

use std::sync::Arc;

use super::schema::{Overrides, quoted, typed};
use crate::batch::{TAG_HEADER, TagFilter};

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Plain,
    /// It serves those of another topic's records that its filter accepts, or with none all of them.
    View {
        source: Arc<str>,
        filter: Option<Arc<TagFilter>>,
    },
    /// Its records go on to another topic when they are due.
    Delay {
        target: Arc<str>,
        default_ms: i64,
    },
}

impl Role {
    pub const LINK_KEYS: [&str; 2] = ["view.source", "delay.target"];

    /// Each override must have passed its row's check. The error is a message for INVALID_CONFIG.
    pub(super) fn read(overrides: &Overrides) -> Result<Role, String> {
        let get = |key: &str| overrides.get(key).map(|text| text.trim());
        for (key, needed) in
            [("view.filter", "view.source"), ("view.header", "view.source"), ("delay.ms", "delay.target")]
        {
            if get(key).is_some() && get(needed).is_none() {
                return Err(format!("{key} has no meaning without {needed}."));
            }
        }
        match (get("view.source"), get("delay.target")) {
            (None, None) => Ok(Role::Plain),
            (Some(source), None) => {
                let header = get("view.header").unwrap_or(TAG_HEADER);
                if header.is_empty() {
                    return Err("view.header must name a header.".to_owned());
                }
                let expression = get("view.filter").unwrap_or("*");
                let filter = TagFilter::parse(header, expression).map_err(|why| {
                    format!("Invalid value {} for configuration view.filter: {why}", quoted(expression))
                })?;
                Ok(Role::View { source: source.into(), filter: filter.map(Arc::new) })
            }
            (None, Some(target)) => {
                Ok(Role::Delay { target: target.into(), default_ms: get("delay.ms").map_or(0, typed) })
            }
            (Some(_), Some(_)) => Err("A topic cannot have both view.source and delay.target.".to_owned()),
        }
    }

    /// The topic that it depends on.
    pub fn link(&self) -> Option<&Arc<str>> {
        match self {
            Role::Plain => None,
            Role::View { source: other, .. } | Role::Delay { target: other, .. } => Some(other),
        }
    }

    pub fn is_view(&self) -> bool {
        matches!(self, Role::View { .. })
    }

    /// In a delay topic, the delay of a record that names none.
    pub fn delay_ms(&self) -> Option<i64> {
        match self {
            Role::Delay { default_ms, .. } => Some(*default_ms),
            _ => None,
        }
    }
}

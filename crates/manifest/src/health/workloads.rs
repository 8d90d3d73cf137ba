//! What the checks of single objects share.

use super::{nodes::Nodes, pods::Pods};
use crate::Snapshot;

pub(super) struct Workloads<'a> {
    pub nodes: Nodes<'a>,
    pub pods: Pods<'a>,
    pub warnings: Vec<String>,
    pub counts_daemons: bool,
}

impl<'a> Workloads<'a> {
    pub fn of(seen: &'a Snapshot) -> Self {
        Self {
            nodes: Nodes::of(seen),
            pods: Pods::of(seen),
            warnings: Vec::new(),
            counts_daemons: false,
        }
    }
}

//! The steps from the main writes to the end of the wait.

use apiserver::Write;
use manifest::{Object, order::stages};

use super::steps::Step;
use crate::spec::Options;

#[derive(Debug, PartialEq)]
pub enum Gate {}

#[expect(dead_code, reason = "no gate reads them yet")]
pub struct Rollout<'a> {
    pub action: super::Action,
    pub options: &'a Options,
    pub wanted: &'a crate::revision::Revision,
    pub observed: &'a crate::observe::Observed,
    pub writes: Vec<Write>,
    /// Stale objects that can keep the wanted ones from becoming ready.
    pub obstacles: Vec<&'a Object>,
}

impl Rollout<'_> {
    pub fn steps(self) -> Vec<Step> {
        let mut steps = Vec::new();
        if !self.writes.is_empty() {
            steps.push(Step::Apply(stages(self.writes, |write| {
                write.object.kind()
            })));
        }
        steps.extend(Step::delete(self.obstacles, false));
        steps.extend((self.options.wait || self.options.atomic).then_some(Step::Wait));
        steps
    }
}

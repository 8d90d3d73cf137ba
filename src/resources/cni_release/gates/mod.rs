//! The arguments that say when a release is ready, and the wording of what they find.

#![allow(clippy::needless_pass_by_value, reason = "there is no gate yet")]

use release::gates::{Failure, Gates, Notice};

use crate::{
    resources::report::Message,
    terraform::{Attributes, Diagnostic, Schema},
};

pub fn schema(schema: Schema) -> Schema {
    schema
}

pub fn validate(_config: &Attributes) -> Vec<Diagnostic> {
    Vec::new()
}

/// Settings that are still unknown count as off.
#[expect(clippy::unnecessary_wraps, reason = "there is no argument yet")]
pub fn read(_arguments: &Attributes) -> Result<Gates, Diagnostic> {
    Ok(Gates::default())
}

/// `subject` reads as in "release kube-system/cilium".
pub fn failure(_subject: &str, failure: Failure) -> Message {
    match failure {}
}

pub fn notice(_subject: &str, notice: Notice) -> Message {
    match notice {}
}

//! What a rollout must pass besides the readiness of its own objects.

#[derive(Clone, Default)]
pub struct Gates {}

#[derive(Debug)]
pub enum Failure {}

#[derive(Debug)]
pub enum Notice {}

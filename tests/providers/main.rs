//! `kaas_capi_providers` against real control planes, with small providers that have the shape of real ones.

mod faults;
mod lifecycle;
mod refusals;
mod site;
mod webhook;

//! `kaas_cni_release` as users meet it: the real CLIs and the real Helm, against real control planes.
//!
//! With `CHART=<Cilium's archive>`, the tests that take any CNI chart use that one.

mod arguments;
mod bad_input;
mod crds;
mod drift;
mod fields;
mod hand_over;
mod helm_interop;
mod hooks;
mod keeping;
mod kinds_down;
mod lifecycle;
mod manifests;
mod moving_in;
mod outages;
mod ownership;
mod previews;
mod readiness;
mod requests;
mod review;
mod sequences;
mod site;
mod snapshots;
mod template;

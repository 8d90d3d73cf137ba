//! The provider on real nodes, where containers run and packets flow. `make test-nodes` runs these, as root.

mod canary;
mod defaults;
mod network_check;
mod site;

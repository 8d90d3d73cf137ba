//! The lab behaves as the tests that stand on it assume.

mod cluster;
mod management;
mod proxy;

//! Applies the quickstart and each module under `examples/modules`, on one management cluster whose
//! tenants have real control planes.
//!
//! Small charts stand in for the public ones, so these tests judge the values that a module passes
//! and not what upstream makes of them. `CHART` brings in the real Cilium, and `LAB_CRDS` the real
//! schemas of Cluster API and its providers.

mod dist;
mod importing;
mod management_addons;
mod openstack_kamaji;
mod proxmox_kubeadm;
mod quickstart;
mod support;
mod talos_cilium;

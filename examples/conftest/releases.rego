# Conftest rules for the releases in `tofu show -json plan.tfplan`. They need `review` on each release.
package main

import rego.v1

# After an apply, `changes` keeps its value until the next update.
releases contains resource if {
	some resource in input.resource_changes
	resource.type == "kaas_cni_release"
	resource.change.actions != ["no-op"]
}

deny contains message if {
	some release in releases
	some change in release.change.after.changes
	change.action == "delete"
	startswith(change.object, "PersistentVolumeClaim ")
	message := sprintf("%s deletes %s", [release.address, change.object])
}

# A destroy or a replacement has no `changes` for what it uninstalls.
deny contains message if {
	some release in releases
	"delete" in release.change.actions
	some line in release.change.before.on_destroy
	startswith(line, "delete PersistentVolumeClaim ")
	message := sprintf("%s is uninstalled, and would %s", [release.address, line])
}

deny contains message if {
	some release in releases
	some change in release.change.after.changes
	change.action == "restart"
	startswith(change.object, "DaemonSet kube-system/")
	release.change.after.canary == null
	message := sprintf("%s restarts %s with no canary", [release.address, change.object])
}

warn contains message if {
	some release in releases
	release.change.after_unknown.changes == true
	message := sprintf("%s cannot say what it changes until apply", [release.address])
}

warn contains message if {
	some release in releases
	release.change.after.review == null
	message := sprintf("%s has no `review`, so its changes are not checked", [release.address])
}

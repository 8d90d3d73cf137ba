# Any change restarts the agents.
version: one
# The plugin that the configuration names.
plugin: ptp
# Whether each node gets routes to the other nodes' pods.
routes: true
# What the agent does once the node is set up.
then: sleep 2147483647
# The DaemonSet's name, if not the release's.
name: ""
# The nodes that it runs on.
os: linux

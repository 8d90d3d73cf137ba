apiVersion: v2
name: cni
description: A small CNI that works, and that can be broken in the ways that real ones break
version: 1.0.0

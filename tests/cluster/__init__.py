"""Takt's image and chart on a real Kubernetes node: `make test-cluster`."""

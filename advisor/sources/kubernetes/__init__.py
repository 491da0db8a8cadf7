"""Kubernetes manifests and kustomizations."""

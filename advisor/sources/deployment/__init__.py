"""Code shared by the Compose, Kubernetes and Docker readers. It never executes file content."""

"""Topics, configs and the cluster."""

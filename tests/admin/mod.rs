//! The requests that tools send about the cluster and its configs.

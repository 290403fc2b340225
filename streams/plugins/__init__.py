"""kube-scheduler's filter and score plugins, each in a module under its upstream name."""

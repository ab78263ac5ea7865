"""The benchmark: workloads, contestants, measurement and report."""

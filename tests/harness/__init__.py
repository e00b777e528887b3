"""Real servers, independent clients and runners for system tests, evaluations and benchmarks."""

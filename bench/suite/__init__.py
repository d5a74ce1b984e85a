"""The benchmarks behind bench/run. docs/performance.md gives their method."""

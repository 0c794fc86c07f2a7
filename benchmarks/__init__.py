"""Benchmarks of quantize against other quantizers. See docs/benchmark.md."""

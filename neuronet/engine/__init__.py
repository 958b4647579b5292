"""Turns layers into plans of operations and runs them on an OpenCL device. See docs/architecture.md."""

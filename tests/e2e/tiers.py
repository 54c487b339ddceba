"""The tests that `scripts/test gvisor` leaves out, under the difference in docs/isolation.md that rules each out.

A name stands for all its parameters. conftest.py marks these `host_kernel`.
"""

HOST_KERNEL_ONLY = {}

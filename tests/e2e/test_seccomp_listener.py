"""A listener of the workload's own could let the calls that the profile refuses go on."""
import pytest

pytest_plugins = ["live_fixtures"]


@pytest.mark.boundary
@pytest.mark.parametrize("profile", ["default", "nested"])
def test_the_workload_may_add_a_filter_and_no_listener(box, profile):
    assert box.call("probe", "filter", "with").stdout == "ok\n"
    assert box.inside("probe filter without; probe filter with", manifest={"syscalls": profile}) == "ok\nEBUSY\n"


def test_it_is_the_filter_that_refuses_and_not_only_the_kernel(box, live):
    """The kernel's own EBUSY ends with the supervisor's listener. It would look at the program first, and find none."""
    call = "probe call seccomp 1 {} 0"
    assert box.call(*call.format(8).split()).stdout == "EFAULT\n"
    live.start()
    script = "; ".join(call.format(flags) for flags in (0, 8, 8 | 1 << 32))
    assert box.inside(script) == live.sh(script) == "EFAULT\nEBUSY\nEBUSY\n"

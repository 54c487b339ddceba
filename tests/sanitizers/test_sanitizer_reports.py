"""A report arrives even from a process that is confined and has no standard error."""
import pytest
from check_reports import choose_victim, take_reports

pytest_plugins = ["network_fixtures"]


@pytest.mark.parametrize("victim", ["remand", "remand-init", "remand-gateway"])
def test_a_planted_overflow_is_reported(lab, site, victim):
    choose_victim(victim)
    lab.remand("run", *lab.manifest({"egress": site.entries()}), "getent", "hosts", "api.test", status=None)
    choose_victim("")
    assert "signed integer overflow" in take_reports()

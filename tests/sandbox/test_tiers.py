"""Choosing a tier, and the self-check."""

import re
import subprocess
import sys

import pytest

from modelnb.config import Settings
from modelnb.errors import UnavailableError
from modelnb.sandbox import check_tier, check_tiers, choose_tier
from modelnb.sandbox.tier import Unusable
from modelnb.sandbox.tiers import bubblewrap, container, landlock, selfcheck, unconfined


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture
def no_bwrap(monkeypatch):
    def program():
        raise Unusable("bwrap is not installed", bubblewrap.INSTALL)

    monkeypatch.setattr(bubblewrap, "program", program)


def test_a_working_tier_is_reported_with_its_gaps(site):
    tier = choose_tier(site.settings)
    [report] = check_tiers(site.settings)
    assert (report.name, report.problem, report.gaps) == (tier.name, None, tier.gaps)


def test_the_self_check_notices_a_missing_boundary():
    problem = selfcheck.problem_of(unconfined.tier())
    assert all(
        word in problem
        for word in ("outside", "dot-file", "dot-folder", "linked", "project was writable", "TCP", "UDP")
    )


@pytest.mark.parametrize("tier", ["landlock"])
def test_a_tier_that_leaks_is_passed_over(site, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.top / "cache"))
    monkeypatch.setattr(bubblewrap, "launch", unconfined.launch)
    assert choose_tier(Settings()).name == "landlock"


@pytest.mark.parametrize("tier", ["landlock"])
def test_a_pass_is_cached_until_a_fresh_check_fails(site, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.top / "cache"))
    choose_tier(site.settings)
    monkeypatch.setattr(selfcheck, "problem_of", lambda tier: "it broke")
    assert choose_tier(site.settings).name == "landlock"
    assert check_tier("landlock").problem == "it broke"
    with pytest.raises(UnavailableError, match="it broke"):
        choose_tier(site.settings)


def test_without_a_sandbox_the_refusal_prints_the_commands(no_bwrap, monkeypatch):
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    monkeypatch.setattr(container, "find_program", lambda name: None)
    with pytest.raises(UnavailableError) as refusal:
        choose_tier(Settings())
    assert refusal.value.code == "no-sandbox"
    in_order = "not installed.*install bubblewrap.*no Landlock.*needs macOS.*install podman.*config sandbox.tier none"
    assert re.search(in_order, refusal.value.message, re.DOTALL)
    assert choose_tier(Settings(sandbox_tier="none")).name == "none"


def test_a_chosen_tier_is_never_replaced(no_bwrap):
    with pytest.raises(UnavailableError, match=r"modelnb config sandbox\.tier auto"):
        choose_tier(Settings(sandbox_tier="bubblewrap"))


def test_importing_the_package_is_light():
    code = "import sys, modelnb.sandbox; print({'asyncio', 'ctypes', 'socket'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_one_failure_by_chance_does_not_cost_the_monitor(monkeypatch):
    problems, check = ["no answer"], selfcheck.problem_of
    monkeypatch.setattr(selfcheck, "problem_of", lambda tier: problems.pop() if problems else check(tier))
    assert choose_tier(Settings()).monitored and not problems

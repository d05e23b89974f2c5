import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from speciate import Categorical, Outcome, Real, least_squares, load_journal, minimize

BOX = [(-5, 5), (-5, 5)]


class Simulator:
    """Fails where x[0] < -2 while `flaky`, and is interrupted after `limit` calls."""

    def __init__(self, limit=None, flaky=True):
        self.calls, self.limit, self.flaky = [], limit, flaky

    def __call__(self, x):
        if len(self.calls) == self.limit:
            raise KeyboardInterrupt
        self.calls.append(tuple(x))
        if self.flaky and x[0] < -2:
            raise OSError("no licence")
        return (x[0] - 1) ** 2 + np.cos(3 * x[1]) + 0.1 * x[1] ** 2


@pytest.fixture
def journal(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    return tmp_path / "run.journal"


def assert_same_run(first, second):
    for column in ("x", "value", "failure", "generation", "z", "saved"):
        np.testing.assert_array_equal(first.history[column], second.history[column])


@pytest.mark.parametrize("method", ["adaptive", "similarity", "plain"])
def test_a_journal_cut_at_any_byte_ends_like_an_uninterrupted_run(journal, method):
    options = {"max_evals": 45, "method": method, "rng": 3, "x0": [-3, 0], "journal": journal}
    options["verify"] = False
    whole = Simulator()
    uninterrupted, content = minimize(whole, BOX, **options), journal.read_bytes()
    last_line = content.rindex(b"\n", 0, -1)
    cuts = [0, 10, content.index(b"\n"), 100, last_line, last_line + 1, len(content) - 1]
    for cut in cuts + np.random.default_rng(0).integers(len(content), size=8).tolist():
        journal.write_bytes(content[:cut])
        finished = [line for line in content[:cut].split(b"\n") if line.endswith(b"}")]
        simulator = Simulator()
        assert_same_run(minimize(simulator, BOX, **options), uninterrupted)
        assert simulator.calls == whole.calls[sum(b'"seconds"' in line for line in finished) :]
        assert all(json.loads(line) for line in journal.read_bytes().splitlines())


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_kill_9_loses_nothing_and_leaves_no_lock(journal):
    script = f"""
import os, sys, speciate
def simulate(x):
    print(x.tolist(), flush=True)
    countdown.pop() or os.kill(os.getpid(), 9)
    return float(x @ x)
countdown = [0] + [1] * int(sys.argv[1])
speciate.minimize(simulate, {BOX}, 30, rng=0, journal={str(journal)!r}, verify=False)
"""
    killed, resumed = (
        subprocess.run([sys.executable, "-c", script, limit], capture_output=True, text=True)
        for limit in ("17", "99")
    )
    assert (killed.returncode, resumed.returncode) == (-signal.SIGKILL, 0)
    points = killed.stdout.splitlines()[:-1] + resumed.stdout.splitlines()
    uninterrupted = minimize(lambda x: float(x @ x), BOX, 30, rng=0)
    assert list(map(json.loads, points)) == uninterrupted.history["x"].tolist()


def test_an_unseeded_run_resumes_with_its_own_seed(journal):
    first = minimize(Simulator(limit=25), BOX, 40, "plain", journal=journal)
    resumed = minimize(Simulator(), BOX, 40, "plain", journal=journal)
    assert_same_run(resumed, minimize(Simulator(), BOX, 40, "plain", rng=first.seed))


@pytest.mark.parametrize("method", ["adaptive", "similarity"])
def test_a_larger_budget_continues_and_only_appends(journal, method):
    simulator = Simulator()
    first = minimize(simulator, BOX, 50, method, rng=0, journal=journal)
    content = journal.read_bytes()
    second = minimize(simulator, BOX, 70, method, rng=0, journal=journal)
    third = minimize(simulator, BOX, 20, method, rng=0, journal=journal)
    assert (third.fun, len(set(simulator.calls)), second.nfev) == (second.fun, 70, 70)
    assert len(simulator.calls) == 70 + sum(len(run.checks) for run in (first, second, third))
    assert second.history["z"][: first.nit].tolist() == first.history["z"].tolist()
    assert journal.read_bytes().startswith(content)
    assert b'"replayed": false' not in journal.read_bytes()


@pytest.mark.parametrize("change", [{"rng": 1}, {"method": "plain"}, {"x0": [2, 2]}])
def test_a_diverged_replay_loses_and_repeats_nothing_and_can_itself_be_resumed(journal, change):
    before = Simulator(limit=25)
    minimize(before, BOX, 60, rng=0, journal=journal)
    options = {"rng": 0, "verify": False} | change
    copy, after = shutil.copy(journal, journal.with_name("copy")), Simulator()
    uninterrupted = minimize(after, BOX, 60, journal=copy, **options)
    assert list(map(tuple, uninterrupted.history["x"])) == before.calls + after.calls
    assert len(set(before.calls + after.calls)) == 60
    minimize(Simulator(limit=11), BOX, 60, journal=journal, **options)
    assert_same_run(minimize(Simulator(), BOX, 60, journal=journal, **options), uninterrupted)


def test_a_parallel_run_resumes(journal):
    simulator = Simulator()
    with ThreadPoolExecutor(4) as threads:
        for budget in (30, 60):
            result = minimize(simulator, BOX, budget, rng=0, workers=threads, journal=journal)
    assert sorted(map(tuple, result.history["x"])) == sorted(set(simulator.calls))
    assert len(simulator.calls) == 60 + len(result.checks)


def test_residuals_and_choices_of_any_kind_come_back(journal):
    bounds = {"a": Real(0.1, 9, log=True), "f": Categorical([np.sin, np.cos, (1, 2), 1, True])}

    def residuals(x):
        return [x["a"] - 2, 0.1 if x["f"] is np.cos else 1 / 3]

    first = least_squares(residuals, bounds, 30, rng=0, journal=journal)
    for seed in (0, 1):
        again = least_squares(residuals, bounds, 30, rng=seed, journal=journal)
        assert repr(again.history["x"]) == repr(first.history["x"])
        assert again.fun.tolist() == first.fun.tolist()
    with pytest.raises(ValueError, match="it holds residuals"):
        minimize(residuals, bounds, journal=journal, accept_changes=True)


def test_failed_points_are_retried_only_on_request_and_within_the_budget(journal):
    options = {"method": "plain", "rng": 0, "journal": journal, "verify": False}
    first = minimize(Simulator(), BOX, 30, **options)
    failed = [tuple(x) for x in first.history["x"] if x[0] < -2]
    repaired = Simulator(flaky=False)
    spent = minimize(repaired, BOX, 30, retry_failed=True, **options)
    assert f"Increase max_evals to retry {len(failed)} more" in spent.message
    assert not repaired.calls
    minimize(repaired, BOX, 50, retry_failed=True, **options)
    assert repaired.calls[: len(failed)] == failed
    assert minimize(repaired, BOX, 55, retry_failed=True, **options).nfail == len(failed)
    assert len(set(repaired.calls)) == len(repaired.calls) == 25


def test_a_run_of_nothing_but_failures_starts_afresh(journal):
    with pytest.raises(OSError, match="no licence"):
        minimize(Simulator(), [(-5, -3), (0, 1)], 30, rng=0, journal=journal)
    result = minimize(Simulator(flaky=False), [(-5, -3), (0, 1)], 30, rng=0, journal=journal)
    assert (result.nfev, result.nfail) == (30, 0)


def test_a_journal_in_use_is_rejected(journal):
    def second_run(_):
        with pytest.raises(ValueError, match="in use"):
            minimize(Simulator(), BOX, journal=journal)
        return True

    result = minimize(Simulator(), BOX, journal=journal, callback=second_run)
    assert result.stop_reason == "callback"


def test_results_outside_narrower_bounds_are_ignored_but_not_lost(journal):
    options = {"rng": 0, "journal": journal, "accept_changes": True, "verify": False}
    first = minimize(Simulator(), BOX, 30, "plain", **options)
    narrow = minimize(Simulator(limit=0), [(0, 5), (-5, 5)], 30, "plain", **options)
    assert narrow.nfev == (first.history["x"][:, 0] >= 0).sum() < 30
    with pytest.raises(OSError, match="no licence"):
        minimize(Simulator(), [(-9, -6), (-5, 5)], 30, "plain", **options)
    assert minimize(Simulator(limit=0), BOX, 30, "plain", **options).nfev == 30


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda _: b"x,y\n1,2\n", "not a speciate journal"),
        (lambda _: b"my notes", "not a speciate journal"),
        (lambda text: text.replace(b'"version": 4}', b'"version": 5}'), "Upgrade"),
        (lambda text: text.replace(b'"version": 4,', b'"version": 5,'), "Upgrade"),
        (lambda text: text.replace(b'{"event": "ask", "id": 2', b"#"), "Line 5 .* damaged"),
        (lambda text: text.replace(b'"id": 2', b'"id": "2"'), "Line 5 .* Expected `int`"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_as_it_is(journal, corrupt, cause):
    minimize(Simulator(), BOX, 6, x0=[0, 0], rng=0, journal=journal)
    journal.write_bytes(content := corrupt(journal.read_bytes()))
    with pytest.raises(ValueError, match=cause):
        minimize(Simulator(), BOX, journal=journal)
    assert journal.read_bytes() == content


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"),
        lambda text: text + b"\0" * 500,
        lambda text: b"".join(line for line in text.splitlines(True) if b'"ask"' not in line),
    ],
)
def test_an_edited_or_zero_padded_journal_keeps_its_results(journal, resave):
    first = minimize(Simulator(), BOX, 12, rng=0, journal=journal)
    journal.write_bytes(resave(journal.read_bytes()))
    for _ in range(2):
        resumed = minimize(Simulator(), BOX, 12, rng=0, journal=journal)
        assert resumed.history["x"].tolist() == first.history["x"].tolist()


def replace_with(path, content):
    path.with_name("saved").write_bytes(content)
    path.with_name("saved").replace(path)


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be replaced")
@pytest.mark.filterwarnings("ignore:.*was edited during the run")
@pytest.mark.parametrize("when", [9, 20])
@pytest.mark.parametrize(
    ("save", "kept"),
    [
        (lambda path, old: replace_with(path, path.read_bytes()), []),
        (lambda path, old: replace_with(path, old), []),
        (lambda path, old: path.write_bytes(old), []),
        (lambda path, old: shutil.rmtree(path.parent), []),
        (lambda path, old: replace_with(path, b"my notes"), [b"my notes"]),
    ],
)
def test_a_journal_that_is_replaced_during_the_run_keeps_every_result(journal, save, kept, when):
    contents = []

    def editor(state):
        contents.append(journal.read_bytes())
        if state.nfev == when:
            save(journal, contents[3])

    first = minimize(Simulator(), BOX, 20, rng=0, journal=journal, callback=editor)
    again = minimize(Simulator(limit=0), BOX, 20, rng=0, journal=journal, verify=False)
    assert_same_run(again, first)
    assert [path.read_bytes() for path in journal.parent.glob("*.edited1")] == kept


def test_a_mount_without_locks_still_runs(journal, monkeypatch):
    fcntl = pytest.importorskip("fcntl")

    def absent(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", absent)
    assert minimize(Simulator(), BOX, 5, rng=0, journal=journal).nfev == 5
    monkeypatch.setattr(fcntl, "lockf", absent)
    monkeypatch.setattr(fcntl, "fcntl", absent)
    with pytest.warns(UserWarning, match="cannot be locked"):
        assert minimize(Simulator(), BOX, 8, rng=0, journal=journal).nfev == 8


@pytest.mark.skipif(sys.platform != "linux", reason="needs open file description locks")
def test_without_flock_the_lock_outlasts_a_callback_that_reads_the_journal(journal, monkeypatch):
    probe = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"

    def is_locked():
        done = subprocess.run([sys.executable, "-c", probe, journal], capture_output=True)
        return b"BlockingIOError" in done.stderr

    def read(_):
        assert load_journal(journal).nfev == 1
        assert is_locked()
        with pytest.raises(ValueError, match="in use"):
            minimize(Simulator(), BOX, journal=journal)
        return True

    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(errno.ENOSYS, "no flock")))
    assert minimize(Simulator(), BOX, x0=[0, 0], journal=journal, callback=read).nfev == 1
    assert not is_locked()


def test_extreme_numbers_and_undecodable_names_come_back(journal):
    info = {"big": 2**80 + 1, "tiny": 5e-324, "nan": np.nan, "file": "caf\xe9\udce9"}
    minimize(lambda x: Outcome(1.7e308, [np.inf], info), BOX, 1, rng=2**64 - 1, journal=journal)
    loaded = load_journal(journal)
    assert (loaded.fun, loaded.seed, loaded.info) == (1.7e308, 2**64 - 1, info | {"nan": None})
    assert journal.read_bytes().isascii()


def test_the_drive_is_flushed_with_f_fullfsync_where_it_exists(journal, monkeypatch):
    fcntl, calls = pytest.importorskip("fcntl"), []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    minimize(Simulator(), BOX, 5, rng=0, journal=journal)
    assert calls.count(51) > 5

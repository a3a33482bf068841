"""An acknowledged finding is passed over until it gets worse."""

import pytest
from made_up_runs import grpo, line, write_run


def fails(lake):
    return lake.cli("doctor", "--fail-on", "warning").exit_code == 1


@pytest.mark.parametrize(
    ("later_kl", "severity", "is_worse"),
    [(0.9, "warning", False), (1.8, "warning", True), (5.0, "critical", True)],
)
def test_it_holds_until_the_finding_gets_worse(lake, src, later_kl, severity, is_worse):
    kl = line((100, 0.01), (110, 0.7), (160, 0.7), (170, later_kl))
    write_run(src / "run", grpo(150, kl=kl))
    lake.ingest(src)
    assert fails(lake)
    assert "run: kl_blowup (warning)" in lake.run("acknowledge", "run")
    assert not fails(lake)
    assert "(Acknowledged)" in lake.run("doctor")

    write_run(src / "run", grpo(200, kl=kl))
    alerts = [finding.check_name for finding in lake.ingest(src).new_findings]
    assert lake.rows("select severity, acknowledged from findings") == [(severity, not is_worse)]
    assert (fails(lake), alerts) == (is_worse, ["kl_blowup"] if is_worse else [])


def test_a_finding_that_comes_back_no_worse_raises_no_alert(lake, src):
    cut = line((60, 0.5), (61, 0.0), (900, 0.0), (901, 0.5))
    for steps in (60, 900, 1000):
        write_run(src / "run", grpo(steps, completions__clipped_ratio=cut))
        alerts = [finding.check_name for finding in lake.ingest(src).new_findings]
        if steps == 60:
            lake.warehouse.acknowledge("run", "truncation")
    assert "truncation" not in alerts
    assert lake.rows("select severity, acknowledged from findings where check_name = 'truncation'") == [
        ("warning", True)
    ]


def test_it_is_for_one_run_and_check_and_can_be_taken_back(lake, src):
    for name, share in (("one", 0.5), ("two", 0.6)):
        write_run(src / name, grpo(completions__clipped_ratio=share, kl=line((100, 0.01), (110, share * 2))))
    lake.ingest(src)
    seen = "select name, check_name from findings where acknowledged"
    assert len(lake.warehouse.acknowledge("one", "truncation")) == 1
    assert lake.rows(seen) == [("one", "truncation")]
    assert fails(lake)

    lake.warehouse.merge(["two", "one"])
    lake.warehouse.split("one")
    assert lake.rows(seen) == [("one", "truncation")]
    assert "acknowledgement of 1 finding" in lake.run("acknowledge", "*", "--undo")
    assert lake.rows(seen) == []
    assert "Did you mean truncation?" in lake.cli("acknowledge", "one", "--check", "truncaton").stderr
    assert lake.cli("acknowledge").exit_code == 2

from tests.chaos import audit, soak
from tests.chaos.storm import FAULTS, Storm


async def test_the_guarantees_hold_under_every_kind_of_fault(tmp_path):
    faults = sum(FAULTS.values())
    size = {"runners": 2, "models": ["claude"], "requests": 100, "faults": faults}
    storm = Storm(tmp_path, seed=1, patience=60, **size)

    evidence = await storm.run()

    assert audit.violations(evidence) == []
    assert len(evidence.last_run) >= 90 and set(evidence.faults) == set(FAULTS)
    assert evidence.applied and evidence.reposted and audit.summary(evidence)["steers"]


async def test_the_soak_reads_back_and_measures_each_turn(tmp_path):
    samples = await soak.soak(tmp_path, turns=soak.SAMPLES)

    assert len(samples) == soak.SAMPLES
    assert all(sample["runner"]["KiB"] and sample["relay"]["files"] for sample in samples)

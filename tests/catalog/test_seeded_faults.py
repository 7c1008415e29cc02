import runpy
from collections import Counter
from pathlib import Path

from nfc_tools.catalog.families import families, shipped_folder

FAULTS = runpy.run_path(Path(__file__).with_name("seeded_faults.py"))["read_faults"]()


def test_every_family_has_ten_faults():
    seeded = Counter(fault.family for fault in FAULTS)
    assert min(seeded[family.name] for family in families()) >= 10


def test_every_fault_still_applies():
    for fault in FAULTS:
        source = (shipped_folder() / fault.file).read_text()
        assert fault.applied(source) != source

"""A search for a public type's name finds one definition."""

import re
from collections import Counter
from pathlib import Path

import advisor


def test_no_public_type_name_is_defined_twice():
    source = "\n".join(path.read_text() for path in Path(advisor.__file__).parent.rglob("*.py"))
    counts = Counter(re.findall(r"^(?:class|type) ([A-Z]\w*)", source, re.MULTILINE))
    assert "Finding" in counts
    assert [name for name, count in counts.items() if count > 1] == []

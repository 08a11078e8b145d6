import subprocess
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="measures glibc's heap")]

# oneDNN reads its settings once, so this needs a process of its own.
MEGABYTES_GAINED = """
import psutil, torch
from lm_eval_idiomalign.embedding.onednn import use_onednn

layer = torch.nn.Linear(384, 1536).requires_grad_(False)
use_onednn(layer)
used = []
for rows in range(600, 0, -1):
    layer(torch.ones(rows, 384))
    used.append(psutil.Process().memory_info().rss / 1e6)
print(max(used) - used[50])
"""


def test_memory_does_not_grow_with_the_number_of_input_sizes():
    assert float(subprocess.check_output([sys.executable, "-c", MEGABYTES_GAINED])) < 100

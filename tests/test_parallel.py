import os
import signal
import subprocess
import sys

import pytest

from inplacefix.parallel import spread

NAPPING = """
import os, time
from inplacefix.parallel import spread
list(spread(lambda _: (os.write(1, b'%d\\n' % os.getpid()), time.sleep(300)), range(2), workers=2))
"""


def test_results_come_in_order_from_other_processes():
    results = list(spread(lambda number: (number * 2, os.getpid()), range(20), workers=2, per_task=3))
    assert [double for double, _ in results] == list(range(0, 40, 2))
    assert os.getpid() not in {pid for _, pid in results}


def test_a_killed_worker_is_a_plain_error():
    with pytest.raises(ChildProcessError, match="lack of memory"):
        list(spread(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(2), workers=2))


def test_workers_end_with_a_killed_parent():
    with subprocess.Popen([sys.executable, "-c", NAPPING], stdout=subprocess.PIPE) as parent:
        assert len({parent.stdout.readline() for _ in range(2)}) == 2
        parent.kill()
        assert parent.communicate(timeout=60)[0] == b""  # the pipe closes when the last worker has gone

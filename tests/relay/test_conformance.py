from typing import ClassVar

import jupyter_kernel_test
import pytest

from kernels import shared_kernel


@pytest.fixture(scope="class")
def started(request, tier_problems, tmp_path_factory, shared_cache):
    tier = request.cls.tier
    if problem := tier_problems[tier]:
        pytest.skip(f"{tier} does not work on this machine: {problem}")
    with shared_kernel(tmp_path_factory, shared_cache, MODELNB_SANDBOX_TIER=tier) as kernel:
        assert f"sandbox: {tier}" in kernel.request("kernel_info_request")["banner"]
        # The first completion parses Python's stubs, which on a busy machine outlasts the suite's timeout.
        kernel.request("complete_request", code="zi", cursor_pos=2)
        request.cls.km, request.cls.kc = kernel.manager, kernel.client
        yield


@pytest.mark.usefixtures("started")
class Samples:
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oh', file=sys.stderr)"
    completion_samples: ClassVar = [{"text": "zi", "matches": {"zip"}}]
    complete_code_samples = ("1", "print('hello, world')", "def f(x):\n  return x*2\n\n\n")
    incomplete_code_samples = ("print('''hello", "def f(x):\n  x*2")
    invalid_code_samples = ("import = 7q",)
    code_page_something = "zip?"
    code_generate_error = "raise ValueError('no')"
    code_execute_result: ClassVar = [{"code": "1+2+3", "result": "6"}, {"code": "[n*n for n in range(1, 4)]"}]
    code_display_data: ClassVar = [
        {"code": "from IPython.display import HTML; display(HTML('<b>test</b>'))", "mime": "text/html"},
        {"code": "from IPython.display import Math; display(Math('\\\\frac{1}{2}'))", "mime": "text/latex"},
    ]
    code_history_pattern = "1?2*"
    # The suite's check of "range" wants a session's number where IPython gives 0, so test_protocol has its own.
    supported_history_operations = ("tail", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"

    @classmethod
    def setUpClass(cls):
        """The fixture starts the kernel, away from the developer's settings."""

    @classmethod
    def tearDownClass(cls):
        """The fixture stops it."""


class TestBubblewrap(Samples, jupyter_kernel_test.KernelTests):
    tier = "bubblewrap"


class TestLandlock(Samples, jupyter_kernel_test.KernelTests):
    tier = "landlock"

"""ReFrame checks that accept a partition's nodes and track their speed.

    reframe -c reframe_check.py -S modules=residua -S nodes=2 -S gpus_per_node=4 -r

A verdict other than `pass` fails a check. Give speeds to reach in ReFrame's `reference`.
"""

import json
import pathlib
import shlex
from typing import Any

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.builtins import performance_function, run_before, sanity_function, variable


class ResiduaCheck(rfm.RunOnlyRegressionTest):
    valid_systems = ["*"]  # noqa: RUF012
    valid_prog_environs = ["*"]  # noqa: RUF012
    executable = "residua"

    nodes = variable(int, value=1)
    #: With 0, each node's processors are checked. Otherwise a missing GPU fails the check.
    gpus_per_node = variable(int, value=0)
    #: The value of --device if there are GPUs: cuda for NVIDIA's, and xpu for Intel's.
    gpu_kind = variable(str, value="cuda")
    #: Further flags, such as "--model resnet101 --baseline /site/accepted.json".
    flags = variable(str, value="")

    def arguments(self) -> list[str]:
        raise NotImplementedError

    @run_before("run")
    def ask_for_a_rank_on_each_device(self) -> None:
        self.num_tasks_per_node = max(self.gpus_per_node, 1)
        self.num_tasks = self.nodes * self.num_tasks_per_node
        self.num_gpus_per_node = self.gpus_per_node or None
        device = self.gpu_kind if self.gpus_per_node else "cpu"
        words = [*self.arguments(), "--device", device, "--json", "result.json"]
        self.executable_opts = [shlex.join([*words, *shlex.split(self.flags)])]

    def result(self) -> dict[str, Any]:
        file = pathlib.Path(self.stagedir) / "result.json"
        if not file.exists():
            error = (pathlib.Path(self.stagedir) / sn.evaluate(self.stderr)).read_text()
            sn.evaluate(sn.assert_true(False, f"Residua left no result. {error.strip()}"))
        found: dict[str, Any] = json.loads(file.read_text())
        return found

    @sanity_function
    def every_rank_has_passed(self) -> bool:
        result = self.result()
        findings = [result, *result.get("nodes", [])]
        reasons = "; ".join(reason for each in findings for reason in each.get("reasons", []))
        # The message is a format string to ReFrame.
        reasons = reasons.replace("{", "(").replace("}", ")")
        return bool(
            sn.assert_eq(result["verdict"], "pass", f"the verdict is {{0}}: {reasons}")
            and sn.assert_eq(result["ranks"], self.num_tasks, "{0} of {1} ranks were started")
        )


@rfm.simple_test
class ResiduaDiagnose(ResiduaCheck):
    descr = "Checks the arithmetic, health and speed of every device"

    def arguments(self) -> list[str]:
        return ["diagnose", "--expect-gpus", str(self.gpus_per_node), "--out", "diagnosis"]

    @performance_function("images/s")
    def slowest_device(self) -> float:
        return float(min(device["images_per_second"] for device in self.result()["devices"]))


@rfm.simple_test
class ResiduaBench(ResiduaCheck):
    descr = "Times the training of ResNet-50 on all ranks together"

    def arguments(self) -> list[str]:
        return ["bench"]

    @performance_function("images/s")
    def speed(self) -> float:
        return float(self.result()["images_per_second"])

"""Lightning saves on Slurm's signal, requeues its job, and resumes from that checkpoint."""

import sys
from pathlib import Path

import pytest

from tests.support import claims
from tests.support.commands import REPO

pytestmark = pytest.mark.usefixtures("controller", "namespace")

TRAIN = """
import os, time, lightning, torch

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def training_step(self, batch):
        attempt = os.environ.get("SLURM_RESTART_COUNT", "0")
        with open(f"epochs.{self.global_rank}", "a") as file:
            print(attempt, self.current_epoch, file=file)
        if (attempt, self.current_epoch, self.global_rank) == ("0", 2, 0):
            os.system("scancel --signal=USR1 $SLURM_JOB_ID")
        if attempt == "0" and self.current_epoch >= 2:
            time.sleep(1)
        return self.layer(batch).sum()

epochs = 1000 if "SLURM_RESTART_COUNT" not in os.environ else 20
trainer = lightning.Trainer(strategy="ddp", num_nodes=2, devices=1, max_epochs=epochs, logger=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 1)))
"""


def test_it_resumes_from_its_checkpoint(cluster, new_claim, tmp_path):
    new_claim("team", claims.WORKSPACE)
    # This machine's own Python and frameworks, which no image has.
    folders = {"venv": REPO / ".venv", "python": Path(sys.base_prefix)}
    folders = {name: str(path.resolve()) for name, path in folders.items() if path != Path("/usr")}
    pod = {"volumes": [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]}
    mounts = [{"name": name, "mountPath": path, "readOnly": True} for name, path in folders.items()]
    sbatch = claims.sbatch_flags(tmp_path / "site.yaml", cluster.image("login"), pod, volumeMounts=mounts)
    (work := tmp_path / "work").mkdir()
    (work / "train.py").write_text(TRAIN)
    line = f"TORCH_DEVICE_BACKEND_AUTOLOAD=0 srun {folders['venv']}/frameworks/bin/python train.py"
    claims.run_in(cluster, work, *sbatch, "-N2", "--ntasks-per-node=1", "--wait", "--wrap", line, timeout=600)
    for rank in (0, 1):
        steps = [tuple(map(int, line.split())) for line in (work / f"epochs.{rank}").read_text().splitlines()]
        resumed = [epoch for attempt, epoch in steps if attempt == 1]
        assert resumed[0] >= 2 and resumed == list(range(resumed[0], 20)), steps

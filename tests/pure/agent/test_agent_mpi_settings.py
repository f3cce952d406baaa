"""Our MPI settings give way to the user's, under any name."""

import pytest

from mpibootstrap.agent.mpi import implementations
from mpibootstrap.agent.mpi.implementations import HYDRA, OPEN_MPI, NodeFacts

PLACE = NodeFacts({OPEN_MPI: "/o", HYDRA: "/h"}, "/bin", 2, 3, "eth0", False, False, False)


@pytest.mark.parametrize(
    ("users", "ours"),
    [
        ("OMP_NUM_THREADS", "OMP_NUM_THREADS"),
        ("OMPI_MCA_btl_tcp_if_exclude", "MPIBOOTSTRAP_INTERFACE"),
        ("OMPI_MCA_orte_rsh_agent", "OMPI_MCA_plm_rsh_agent"),
        ("OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"),
        ("OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"),
        ("HYDRA_BOOTSTRAP", "HYDRA_LAUNCHER"),
        ("I_MPI_PIN_DOMAIN", "I_MPI_PIN"),
    ],
)
def test_the_users_setting_displaces_ours(users, ours):
    assert ours in implementations.defaults(PLACE, set())
    assert ours not in implementations.defaults(PLACE, {users})


def test_a_parameter_file_counts_as_the_users_setting(tmp_path):
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("# regx = fwd\n btl_tcp_if_exclude = lo\r\n")
    chosen = implementations.defaults(PLACE, implementations.configured(None, {"HOME": str(tmp_path)}))
    assert "MPIBOOTSTRAP_INTERFACE" not in chosen and "OMPI_MCA_regx" in chosen


def test_a_pod_that_owns_its_cores_keeps_the_mpis_own_binding():
    chosen = implementations.defaults(PLACE._replace(owns_cores=True), set())
    assert [name for name in chosen if "binding" in name or "PIN" in name] == []


def test_the_fabric_libraries_choose_for_themselves():
    assert [
        name for name in implementations.defaults(PLACE, set()) if name.startswith(("NCCL", "UCX", "FI_"))
    ] == []


@pytest.mark.parametrize(
    ("files", "target", "family"),
    [
        (["orterun"], "orterun", OPEN_MPI),
        (["mpiexec.hydra", "hydra_pmi_proxy"], "mpiexec.hydra", HYDRA),
        (["orterun", "mpiexec.hydra", "hydra_pmi_proxy"], "orterun", OPEN_MPI),
    ],
)
def test_the_mpi_is_found_by_the_path_in_a_shell_line(tmp_path, files, target, family):
    for name in files:
        (tmp_path / name).touch(0o755)
    (tmp_path / "mpirun").symlink_to(target)
    found = implementations.detect(["sh", "-c", f"cd /x && {tmp_path}/mpirun -n 2 a"], "/nowhere")
    assert found == (family, f"{tmp_path}/mpirun")

"""The thirteen tasks (Dunn et al., npj Comput. Mater. 6, 138, 2020), their ids and folds."""

from dataclasses import dataclass

import numpy as np

from gnnzoo.errors import unknown
from gnnzoo.targets.target import Target

CV_FOLDS = 5
CV_SEED = 18012019
ADDRESS = "https://ml.materialsproject.org/projects"


@dataclass(frozen=True)
class Task:
    """One Matbench task: its short name, its number of rows and what is predicted."""

    name: str
    rows: int
    target: Target
    sha256: str  # of the official file, as matminer lists it
    has_structures: bool = True  # otherwise each row is a formula

    @property
    def full_name(self) -> str:
        """Matbench's name of the task, such as "matbench_phonons"."""
        return f"matbench_{self.name}"

    @property
    def file_name(self) -> str:
        """The name of the official file."""
        return f"{self.full_name}.json.gz"

    @property
    def metric(self) -> str:
        """The score that ranks entries: "mae" or "balanced_accuracy"."""
        return self.target.kind.metric

    def ids(self, rows: int) -> list[str]:
        """Return Matbench's ids for a file of `rows` rows, such as "mb-phonons-0001"."""
        stem, digits = self.name.replace("_", "-"), len(str(rows))
        return [f"mb-{stem}-{row:0{digits}}" for row in range(1, rows + 1)]

    def test_rows(self, labels: np.ndarray) -> list[np.ndarray]:
        """Return the test rows of each fold, given the labels in file order."""
        from sklearn.model_selection import KFold, StratifiedKFold  # slow to import

        splitter = StratifiedKFold if self.target.kind.is_categorical else KFold
        splits = splitter(CV_FOLDS, shuffle=True, random_state=CV_SEED).split(labels, labels)
        return [test for _, test in splits]


TASKS = {
    task.name: task
    for task in (
        Task(
            "jdft2d",
            636,
            Target(name="exfoliation_en", unit="meV/atom"),
            "26057dc4524e193e32abffb296ce819b58b6e11d1278cae329a2f97817a4eddf",
        ),
        Task(
            "phonons",
            1_265,
            Target(name="last phdos peak", unit="1/cm"),
            "4db551f21ec5f577e6202725f10e34dfc509aa7df3a6bdaac497da7f6dbbb9b3",
        ),
        Task(
            "dielectric",
            4_764,
            Target(name="n"),
            "83befa09bc2ec2f4b6143afc413157827a90e5e2e42c1eb507ccfa01bf26a1d6",
        ),
        Task(
            "log_gvrh",
            10_987,
            Target(name="log10(G_VRH)", unit="log10 GPa"),
            "098af941f4c663270f1fe21abf20ffad6fb85ecbfcba5786ceac03983ac29da7",
        ),
        Task(
            "log_kvrh",
            10_987,
            Target(name="log10(K_VRH)", unit="log10 GPa"),
            "44b113ddb7e23aa18731a62c74afa7e5aa654199e0db5f951c8248a00955c9cd",
        ),
        Task(
            "perovskites",
            18_928,
            Target(name="e_form", unit="eV/unit cell", extensive=True),
            "4641e2417f8ec8b50096d2230864468dfa08278dc9d257c327f65d0305278483",
        ),
        Task(
            "mp_gap",
            106_113,
            Target(name="gap pbe", unit="eV", minimum=0),
            "58b65746bd88329986ed66031a2ac1369c7c522f7bc9f9081528e07097c2c057",
        ),
        Task(
            "mp_is_metal",
            106_113,
            Target(name="is_metal", classes=("False", "True")),
            "9a028ed5750a4c76ca36e9f3c8d48fe0bf3fb21b76ec2289e58ae7048d527919",
        ),
        Task(
            "mp_e_form",
            132_752,
            Target(name="e_form", unit="eV/atom"),
            "dedcb1d4ba2e3e50dbdd45ba5bc647a00e9c2bcf8f8bf556dc8e92caa39eb21f",
        ),
        Task(
            "steels",
            312,
            Target(name="yield strength", unit="MPa"),
            "473bc4957b2ea5e6465aef84bc29bb48ac34db27d69ea4ec5f508745c6fae252",
            has_structures=False,
        ),
        Task(
            "expt_gap",
            4_604,
            Target(name="gap expt", unit="eV", minimum=0),
            "783e7d1461eb83b00b2f2942da4b95fda5e58a0d1ae26b581c24cf8a82ca75b2",
            has_structures=False,
        ),
        Task(
            "glass",
            5_680,
            Target(name="gfa", classes=("False", "True")),
            "36beb654e2a463ee2a6572105bea0ca2961eee7c7b26a25377bff2c3b338e53a",
            has_structures=False,
        ),
        Task(
            "expt_is_metal",
            4_921,
            Target(name="is_metal", classes=("False", "True")),
            "8f2a4f9bacdcbc5c2c73615629ee7986f09d39bed40ba7db52b61b2889730887",
            has_structures=False,
        ),
    )
}


def get_task(name: str) -> Task:
    """Return the task of this name, which may begin with "matbench_"."""
    short = name.removeprefix("matbench_")
    if short not in TASKS:
        raise unknown("task", short, TASKS)
    return TASKS[short]

"""The classical baseline of `bench`: matminer's descriptors and a random forest."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split, SplitConfig
from gnnzoo.errors import unknown
from gnnzoo.files import WriteGuard, write_json
from gnnzoo.predictor.card import library_versions
from gnnzoo.progress import progress_bar
from gnnzoo.runs.folder import RESULT_FORMAT, claim, locked
from gnnzoo.runs.run import METRICS_FILE, hardware
from gnnzoo.settings import Settings
from gnnzoo.structures.material import Material
from gnnzoo.tables.writing import save_csv
from gnnzoo.train.config import TrainConfig

FOREST = "forest"
KEYS = ("model.name", "model.trees", "train.seed", "split.validation", "split.seed")
EIGENVALUES = 20


class Forest(Settings):
    name: Literal["forest"] = "forest"
    trees: PositiveInt = 500
    seed: int = Field(default=0, ge=0, lt=2**32)


class ForestConfig(Settings):
    model: Forest
    split: SplitConfig
    architecture: ClassVar[str] = FOREST
    train: ClassVar[TrainConfig] = TrainConfig(accelerator="cpu")  # where its folds run

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        for key in settings.keys() - KEYS:
            raise unknown("key", key, KEYS)
        split = {k.partition(".")[2]: v for k, v in settings.items() if k.startswith("split.")}
        model = {k.partition(".")[2]: v for k, v in settings.items() if not k.startswith("split.")}
        split_config = SplitConfig.parse(split | {"test": 0}, "split")
        return cls(model=Forest.parse(model, "model"), split=split_config)


@dataclass(frozen=True)
class ForestExperiment:
    """Stands in for an `Experiment`. It saves no model: scikit-learn's can only be pickled."""

    data: LabelledData
    config: ForestConfig
    guard: WriteGuard

    @property
    def inputs(self) -> dict[str, Any]:
        return {"data": self.data.sha256()}

    @cached_property
    def features(self) -> np.ndarray:
        with progress_bar("Computing descriptors", len(self.data.ids)) as advance:
            describe, rows = _Descriptors(), []
            for material in self.data.materials:
                rows.append(describe(material))
                advance(1)
        return np.array(rows, dtype=np.float64)

    def claim(self, split: Split, folder: Path) -> None:
        """Check that the folder is free, or holds this run already."""
        with locked(folder):
            claim(folder, self.config, self.inputs, (METRICS_FILE, "predictions.csv"), self.guard)

    def run(self, split: Split, folder: Path, remarks: Mapping[str, Any]) -> None:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        self.claim(split, folder)
        ((target, labels),) = self.data.labels.items()
        kind = RandomForestClassifier if target.classes else RandomForestRegressor
        forest = kind(self.config.model.trees, random_state=self.config.model.seed)
        features, rows = self.features, np.union1d(split.validation, split.test)
        with locked(folder):
            start = time.perf_counter()
            forest.fit(features[split.train], target.encode(labels)[split.train])
            if target.classes:
                column, values = (
                    f"p({target.name}=True)",
                    forest.predict_proba(features[rows])[:, 1],
                )
            else:
                column, values = target.name, forest.predict(features[rows])
            records = [
                {"id": self.data.ids[i], column: v} for i, v in zip(rows, values, strict=True)
            ]
            save_csv(folder / "predictions.csv", ["id", column], records)
            versions = {name: version(name) for name in ("matminer", "scikit-learn")}
            metrics = {
                "format_version": RESULT_FORMAT,
                "model": FOREST,
                "pretrained": None,
                "data": {"name": self.data.name, **self.data.provenance},
                **remarks,
                "parameters": None,
                "seconds": round(time.perf_counter() - start, 2),
                "threads": 1,
                "hardware": hardware(),
                "versions": library_versions() | versions,
            }
            write_json(folder / METRICS_FILE, metrics)


class _Descriptors:
    """Magpie statistics of the composition; density, space group and sine Coulomb eigenvalues."""

    def __init__(self) -> None:
        from matminer.featurizers import composition, structure

        self.magpie = composition.ElementProperty.from_preset("magpie", impute_nan=True)
        self.density = structure.DensityFeatures(["density", "vpa"])
        self.symmetry = structure.GlobalSymmetryFeatures(["spacegroup_num"])
        self.coulomb = structure.SineCoulombMatrix(flatten=False)

    def __call__(self, material: Material) -> list[float]:
        from pymatgen.core import Structure

        sites = material.sites
        crystal = Structure(
            sites.cell, sites.numbers.tolist(), sites.positions, coords_are_cartesian=True
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of missing element data, which are imputed
            largest = np.linalg.eigvalsh(self.coulomb.featurize(crystal)[0])[::-1]
            return [
                *self.magpie.featurize(crystal.composition),
                *self.density.featurize(crystal),
                *self.symmetry.featurize(crystal),
                *np.pad(largest, (0, EIGENVALUES))[:EIGENVALUES],
            ]

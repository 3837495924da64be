"""The learner of the classical baseline: matminer's descriptors and a random forest."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from gnnzoo.data.cache import cached_arrays
from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits import Split, SplitConfig
from gnnzoo.errors import unknown
from gnnzoo.models.registry import FOREST
from gnnzoo.parallel import map_in_order
from gnnzoo.predictor.card import library_versions
from gnnzoo.progress import progress_bar
from gnnzoo.runs.learner import Learner, ModelFacts
from gnnzoo.runs.records import Metrics
from gnnzoo.settings import Settings
from gnnzoo.structures.geometry import Geometry
from gnnzoo.targets.scores import Prediction
from gnnzoo.train.recorder import EpochHook

KEYS = ("model.name", "model.trees", "train.seed", "split.validation", "split.seed")
EIGENVALUES = 20  # of the sine Coulomb matrix, the largest first
DESCRIPTORS_FORMAT = 1  # raise it with any change to the descriptors, as they are cached
CHUNK_ROWS = 32


class Forest(Settings):
    """The `model` section of a forest's config."""

    name: Literal["forest"] = "forest"
    trees: PositiveInt = 500
    seed: int = Field(default=0, ge=0, lt=2**32)


class ForestConfig(Settings):
    """The settings of a forest's run."""

    model: Forest
    split: SplitConfig

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Return the config for a user's dotted settings, of which only `KEYS` are allowed."""
        if stray := sorted(settings.keys() - KEYS):
            raise unknown("key", stray[0], KEYS)
        split = {k.partition(".")[2]: v for k, v in settings.items() if k.startswith("split.")}
        model = {k.partition(".")[2]: v for k, v in settings.items() if not k.startswith("split.")}
        split_config = SplitConfig.parse(split | {"test": 0}, "split")
        return cls(model=Forest.parse(model, "model"), split=split_config)

    @property
    def architecture(self) -> str:
        """The name by which the model is chosen."""
        return self.model.name

    def sized_for(self, rows: int) -> Self:
        """Return this config, as none of its settings follows the size of the data."""
        return self


class ForestLearner(Learner):
    """Fits scikit-learn's random forest to one target of whole structures."""

    cache_key = FOREST

    def __init__(self, config: ForestConfig) -> None:
        self.config = config

    def warm_cache(self, data: LabelledData, workers: int) -> None:
        descriptors(data, workers)

    def fit(
        self, data: LabelledData, split: Split, folder: Path, workers: int, on_epoch: EpochHook
    ) -> float:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        ((self.target, labels),) = data.labels.items()
        kind = self.target.kind
        self.features = descriptors(data, workers)
        estimator = RandomForestClassifier if kind.is_categorical else RandomForestRegressor
        self.forest = estimator(self.config.model.trees, random_state=self.config.model.seed)
        start = time.perf_counter()
        self.forest.fit(self.features[split.train], kind.encode(labels)[split.train])
        return time.perf_counter() - start

    def predict(self, rows: Sequence[int], first_member: bool = False) -> list[Prediction]:
        features, kind = self.features[list(rows)], self.target.kind
        if kind.is_categorical:
            values = np.zeros((len(rows), len(kind.class_names)))  # training may lack a class
            values[:, self.forest.classes_.astype(int)] = self.forest.predict_proba(features)
        else:
            values = self.forest.predict(features)
        return [
            Prediction(
                values={self.target.name: np.asarray(value)},
                bounds={},
                embedding=np.empty(0),
                orderings=1,
                spreads={},
                finite=bool(np.isfinite(value).all()),
            )
            for value in values
        ]

    def facts(self) -> ModelFacts:
        versions = {name: version(name) for name in ("matminer", "scikit-learn")}
        return ModelFacts(versions=library_versions() | versions)

    def save(self, folder: Path, metrics: Metrics, matbench_fold: int | None) -> None:
        """Write nothing: scikit-learn can only pickle a forest, and gnnzoo never unpickles one."""


def descriptors(data: LabelledData, workers: int = 1) -> np.ndarray:
    """Return each row's descriptors, from the cache if it has them. [rows, descriptors]"""
    geometries = [material.sites for material in data.materials]

    def chunks() -> Iterator[dict[str, np.ndarray]]:
        groups = [geometries[k : k + CHUNK_ROWS] for k in range(0, len(geometries), CHUNK_ROWS)]
        _featurizers()  # once, so that forked workers need not each import matminer
        with progress_bar("Computing descriptors", len(geometries)) as advance:
            for chunk in map_in_order(_describe, groups, min(workers, len(groups))):
                advance(len(chunk))
                yield {"descriptors": chunk}

    key = f"descriptors {DESCRIPTORS_FORMAT} {version('matminer')} {version('pymatgen')}"
    return cached_arrays(key, geometries, chunks)["descriptors"]


def _describe(geometries: Sequence[Geometry]) -> np.ndarray:
    """Return Magpie statistics, density, space group and sine Coulomb eigenvalues of each."""
    from pymatgen.core import Structure

    magpie, density, symmetry, coulomb = _featurizers()
    rows = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about missing element data, which are imputed
        for sites in geometries:
            species = sites.numbers.tolist()
            crystal = Structure(sites.cell, species, sites.positions, coords_are_cartesian=True)
            eigenvalues = np.linalg.eigvalsh(coulomb.featurize(crystal)[0])[::-1]
            rows.append(
                [
                    *magpie.featurize(crystal.composition),
                    *density.featurize(crystal),
                    *symmetry.featurize(crystal),
                    *np.pad(eigenvalues, (0, EIGENVALUES))[:EIGENVALUES],
                ]
            )
    return np.array(rows, dtype=np.float32)  # the precision of scikit-learn's trees


@cache
def _featurizers() -> tuple[Any, Any, Any, Any]:
    from matminer.featurizers import composition, structure

    return (
        composition.ElementProperty.from_preset("magpie", impute_nan=True),
        structure.DensityFeatures(["density", "vpa"]),
        structure.GlobalSymmetryFeatures(["spacegroup_num"]),
        structure.SineCoulombMatrix(flatten=False),
    )

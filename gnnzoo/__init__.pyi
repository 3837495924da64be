# The public names. Editors read this file, and `__init__.py` imports from it on first use.

from .data.dataset import StructureDataset as StructureDataset
from .data.graph import Graph as Graph
from .data.inputs import FurtherInput as FurtherInput
from .data.materials_project.fetch import fetch_mp as fetch_mp
from .errors import GnnzooError as GnnzooError
from .formats.objects import read_structures as read_structures
from .graph.plugin_fields import register_field as register_field
from .graph.spec import GraphSpec as GraphSpec
from .models.encoder import Encoder as Encoder
from .models.encoder import Features as Features
from .models.encoder import Readout as Readout
from .models.registry import architectures as architectures
from .models.registry import load_plugin as load_plugin
from .models.registry import register as register
from .predictor.locating import pretrained as pretrained
from .predictor.predictor import Predictor as Predictor
from .predictor.predictor import load as load
from .predictor.pretrained_encoder import PretrainedEncoder as PretrainedEncoder
from .report.page import write_report as write_report
from .structures.material import Material as Material
from .targets.target import Target as Target
from .testing.checks import check as check
from .train.calibration import calibrate as calibrate
from .train.configure import configure as configure
from .train.creation import create as create
from .train.datamodule import GraphDataModule as GraphDataModule
from .train.module import PropertyModule as PropertyModule
from .workflows.benchmark import benchmark as benchmark
from .workflows.evaluate import evaluate as evaluate
from .workflows.fit import fit as fit
from .workflows.import_cgcnn import import_cgcnn as import_cgcnn
from .workflows.md import md as md
from .workflows.predict import predict as predict
from .workflows.predict import predict_table as predict_table
from .workflows.relax import relax as relax
from .workflows.relax import relax_table as relax_table
from .workflows.screen import screen as screen
from .workflows.show import show as show
from .workflows.sweep import sweep as sweep

__version__: str

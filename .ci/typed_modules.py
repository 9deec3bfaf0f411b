"""A build hook that lets users' type checkers see the types of the six top-level modules.

A py.typed marker works only for packages (PEP 561), so each module also goes into the wheel as
its own stub package.
"""

import shutil
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class TypedModules(BuildHookInterface):
    def initialize(self, version, build_data):
        self.copies = tempfile.TemporaryDirectory()
        for module in Path(self.root).glob("*.py") if version == "standard" else ():
            copy = shutil.copy(module, self.copies.name)
            build_data["force_include"][copy] = f"{module.stem}-stubs/__init__.pyi"

    def finalize(self, version, build_data, artifact_path):
        self.copies.cleanup()

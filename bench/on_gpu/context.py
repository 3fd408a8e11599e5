"""What the tasks of a run share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from on_gpu.process import Output, Runner


@dataclass(frozen=True)
class Context:
    runner: Runner
    build: Path
    scratch: Path
    device: str
    libraries: Mapping[str, str]
    """The environment of manyfit's own programs."""

    def built(self, program: str) -> Path:
        if not (self.build / program).exists():
            raise FileNotFoundError(f"{self.build / program} has not been built. Run `bench/gpu build`.")
        return self.build / program

    def run(self, program: str, arguments: list[str], seconds: float) -> Output:
        return self.runner.run(Path(program).name, [self.built(program), *arguments], seconds, self.libraries)

"""One MLflow run, from its start to its end."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fspipe.evaluation.result import Result
from fspipe.tracking import records
from fspipe.tracking.folder import PREDICTIONS
from fspipe.tracking.store import Store, TrackingError

PARENT_TAG = "mlflow.parentRunId"


@dataclass(frozen=True)
class TrackedRun:
    store: Store
    experiment_id: str
    run_id: str

    @classmethod
    def start(cls, store: Store, experiment_id: str, name: str, tags: Mapping[str, str]) -> "TrackedRun":
        with store.client() as client:
            tags = {key: value[:5000] for key, value in tags.items()} | {"mlflow.source.name": "fspipe"}
            return cls(
                store, experiment_id, client.create_run(experiment_id, None, tags, name[:250]).info.run_id
            )

    @contextmanager
    def ending(self) -> Iterator[None]:
        """Marks the run FAILED or KILLED if the block does not complete."""
        try:
            yield
        except BaseException as error:
            with suppress(TrackingError):
                self.end("FAILED" if isinstance(error, Exception) else "KILLED")
            raise

    def end(self, status: str) -> None:
        with self.store.client() as client:
            client.set_terminated(self.run_id, status)

    def log(self, params: Mapping[str, str], metrics: Sequence[tuple[str, float, int]] = ()) -> None:
        from mlflow.entities import Metric, Param

        now = int(time.time() * 1000)
        with self.store.client() as client:
            client.log_batch(
                self.run_id,
                [Metric(key, value, now, step) for key, value, step in metrics],
                [Param(key, value) for key, value in params.items()],
            )

    def log_files(self, paths: Sequence[Path]) -> None:
        with self.store.client() as client:
            for path in paths:
                client.log_artifact(self.run_id, str(path))

    def log_result(self, result: Result, folder: Path) -> None:
        """Log a finished run folder, and end the run."""
        self.log(records.parameters(result.config), records.metrics(result))
        private = () if result.config["tracking"]["predictions"] else (PREDICTIONS,)
        self.log_files([p for p in sorted(folder.iterdir()) if p.name not in private and p.name[0] != "."])
        with self.store.client() as client:
            client.log_inputs(self.run_id, [_dataset_input(result)])
            client.set_tag(self.run_id, "selected", json.dumps(result.selected, ensure_ascii=False)[:5000])
        self.end("FINISHED")


def _dataset_input(result: Result) -> Any:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    path = result.config["data"]["path"]
    dataset = Dataset(
        name=str(result.name)[:500],
        digest=str(result.data_digest)[:36],
        source_type="local" if path else "code",
        source=json.dumps({"uri": path} if path else {"tags": {}}),
        profile=json.dumps({"num_rows": result.n_rows, "num_features": result.n_features}),
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "selection")])

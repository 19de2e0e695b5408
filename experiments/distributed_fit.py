"""Run distances, both fits, encoding and a sweep over the devices of several processes.

Start it once in each process, with the same flags but for --process_id:

    python -m experiments.distributed_fit --coordinator=127.0.0.1:7000 --processes=2 --process_id=0

Every process passes the same data and gets the whole result. The first one saves it.
"""

from typing import Any

import jax
import numpy as np
from absl import app, flags
from jax.sharding import Mesh

import spdjax
from experiments.measure import mixed_sources
from spdjax import idlsc, spdsl

COORDINATOR = flags.DEFINE_string("coordinator", "127.0.0.1:7000", "Address of process 0.")
PROCESSES = flags.DEFINE_integer("processes", 1, "How many processes take part.")
PROCESS_ID = flags.DEFINE_integer("process_id", 0, "This process's number, from 0.")
CHECKPOINT = flags.DEFINE_string("checkpoint", None, "For the SPDSL fit, on a shared disk.")
OUTPUT = flags.DEFINE_string("output", "distributed.npz", "Where process 0 saves the results.")


def compute(mesh: Mesh | None, checkpoint: str | None = None) -> dict[str, Any]:
    x, labels = mixed_sources(70, 6)
    reduction = spdsl.fit(x, labels, 3, "stein", max_iter=5, mesh=mesh, checkpoint=checkpoint)
    dictionary = idlsc.fit(0, x, 6, max_iter=5, mesh=mesh)
    settings = {"bandwidth": [0.5, 0.7, 1.0, 1.4, 2.0]}
    models = spdjax.sweep(spdsl.fit, settings, x=x, labels=labels, dim=3, max_iter=5, mesh=mesh)
    return {
        "distances": spdjax.pairwise_distance(x, mesh=mesh),
        "projection": reduction.projection,
        "reduced": spdsl.transform(reduction, x, mesh=mesh),
        "atoms": dictionary.atoms,
        "codes": idlsc.encode(dictionary, x, mesh=mesh),
        "projections": models.projection,
    }


def main(_: list[str]) -> None:
    if PROCESSES.value > 1:
        jax.distributed.initialize(
            COORDINATOR.value,
            PROCESSES.value,
            PROCESS_ID.value,
            # Otherwise JAX may query cloud metadata, and listens on every interface.
            cluster_detection_method="deactivate",
            coordinator_bind_address=COORDINATOR.value,
        )
    results = compute(Mesh(np.array(jax.devices()), "samples"), CHECKPOINT.value)
    if jax.process_index() == 0:
        np.savez(OUTPUT.value, **results)
        print(f"{jax.device_count()} devices in {jax.process_count()} processes: {OUTPUT.value}")


if __name__ == "__main__":
    app.run(main)

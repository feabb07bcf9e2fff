"""Print the indices a second that MPerClassSampler draws.

Arguments: a file of little-endian int32 labels, K, and the batch size. Building
the sampler and its first batch are not timed. The rest of an epoch is: as
many indices as there are rows.
"""

import gc
import sys
import time

import numpy as np
import torch
from pytorch_metric_learning.samplers import MPerClassSampler


def main() -> None:
    torch.set_num_threads(1)
    gc.disable()
    labels = np.fromfile(sys.argv[1], dtype="<i4")
    k, batch_size = int(sys.argv[2]), int(sys.argv[3])
    batches = iter(MPerClassSampler(labels, k, batch_size, len(labels) // batch_size))
    next(batches)
    start = time.perf_counter()
    indices = sum(map(len, batches))
    print(indices / (time.perf_counter() - start))


if __name__ == "__main__":
    main()

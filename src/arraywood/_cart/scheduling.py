"""How a forest's work is shared out. None of this can change a model or a prediction."""

#: Samples in a batch of trees that grow together.
BATCH_SAMPLES = 1 << 20
#: Least work, in entries, that repays starting worker processes.
WORKER_ENTRIES = 1 << 26
#: Rows that one thread predicts in one go.
CHUNK_ROWS = 1 << 16
#: Least (row, tree) pairs that repay a thread.
THREAD_PAIRS = 1 << 19


def repays_workers(n_trees: int, n_rows: int, n_drawn: int, max_depth: int | None) -> bool:
    """Whether a forest is enough work to share among worker processes.

    The work is counted in entries: at each depth a sample is scanned in every drawn feature,
    and moving it to its child costs about three more.
    """
    depth = min(n_rows.bit_length(), max_depth or n_rows)
    return n_trees * n_rows * (n_drawn + 3) * depth >= WORKER_ENTRIES


def trees_per_batch(n_trees: int, n_rows: int, n_workers: int) -> int:
    """Return how many trees to grow together, so that the workers get equal shares."""
    rounds = -(-n_trees * n_rows // (BATCH_SAMPLES * n_workers))
    return -(-n_trees // (rounds * n_workers))


def routing_threads(n_rows: int, n_trees: int) -> int:
    """Return the most threads that a prediction of this size can keep busy."""
    return max(1, n_rows * n_trees // THREAD_PAIRS)

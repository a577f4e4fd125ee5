"""The sizes at which the kernels change their method. None of them can change a model."""

#: Up to this many samples, a node compares all pairs of them; and from this many on, it can count
#: them in buckets. A node that does neither sorts them.
PAIRED_NODE, BUCKETED_NODE = 56, 24
#: Up to this many keys are sorted by comparing all pairs, which needs no branches.
FEW_KEYS = 96
#: From this many samples on, a wide window is cut into narrow ones before it is sorted.
REFINED_NODE = 128
MOST_BUCKETS = 2048
#: A node has about this many buckets for each square root of its samples.
BUCKETS_PER_ROOT = 8.0
#: With more classes than this in a node, sorting costs less than counting each in every bucket.
MOST_BUCKETED_CLASSES = 32
#: Cells that are read before Python gets a chance to notice Ctrl-C.
CELLS_PER_CALL = 1 << 25
#: (row, tree) pairs that descend side by side, so that their waits for memory overlap.
WALKERS = 200
#: Steps that they take between two looks for those that have reached a leaf.
STEPS = 4
#: A chunk of X has this many cells for each node of a tree, so that it repays fetching the tree.
CHUNK_CELLS_PER_NODE, FEWEST_CHUNK_ROWS = 32, 32
#: Nodes that sparse rows go through before they start on further trees.
CHUNK_NODES = 1 << 14
#: Cells of X, or leaves, that one call of the kernel gets.
PART_CELLS = 1 << 20
#: Ranks of drawn features that a node keeps, so as not to read them again.
KEPT_RANKS = 1 << 20
#: Up to this size, ranks are also stored column by column; a node that has at least one in
#: `COLUMN_SHARE` of the rows then reads those.
BOTH_ORDERS_BYTES, COLUMN_SHARE = 1 << 24, 64
#: Up to this many classes are added up one at a time, in vectors.
FEW_CLASSES = 10
#: For Shapley values: the rows that walk a tree together, and the nodes between looks for Ctrl-C.
EXPLAINED_ROWS, EXPLAINED_NODES = 64, 1 << 17

"""The sizes at which the kernels change their method. None of them can change a model."""

#: Up to this many samples, a node compares all pairs of them; and from this many on, it can count
#: them in a histogram. A node that does neither sorts them.
PAIRS_UP_TO, HISTOGRAM_FROM = 56, 24
#: Up to this many keys are sorted by comparing all pairs, which needs no branches.
FEW_KEYS = 96
#: A histogram of two classes has about this many bins for each square root of its samples, up to a
#: limit. With more classes a bin costs more, so there are fewer.
BINS_PER_ROOT, MAX_BINS = 8.0, 2048
#: With more classes than this in an output, sorting costs less than counting each in every bin.
MAX_HISTOGRAM_CLASSES = 32
#: A histogram has room for that many classes in each of this many outputs.
MAX_HISTOGRAM_OUTPUTS = 32
#: Up to this many classes are added up one at a time, in vectors.
FEW_CLASSES = 10
#: Entropy looks up the logarithms of whole weights below this in a table.
MAX_LOGARITHMS = 1 << 21
#: Ranks of drawn features that a node keeps, so as not to read them again.
KEPT_RANKS = 1 << 20
#: Cells that are read before Python gets a chance to notice Ctrl-C.
CELLS_PER_CALL = 1 << 22
#: With more cells than this in a root, the kernel gets a thread, so that Python is free to stop it.
LARGE_NODE = 1 << 20
#: Nodes of a tree that the output has room for at first.
FIRST_NODES = 1 << 18

#: (row, tree) pairs that descend side by side, so that their waits for memory overlap.
ROUTE_PAIRS = 200
#: Steps that they take between two looks for those that have reached a leaf.
ROUTE_STEPS = 4
#: A chunk of X has this many cells for each node of a tree, so that it repays fetching the tree.
CHUNK_CELLS_PER_NODE, MIN_CHUNK_ROWS = 32, 32
#: Sparse rows follow chains if at most one in so many cells is stored; others are made dense.
CHAINS_FROM = 24
#: Nodes that sparse rows go through before they start on further trees.
CHUNK_NODES = 1 << 14
#: Cells of X, or leaves, that one call of a routing kernel gets.
ROUTE_CELLS = 1 << 20

#: For Shapley values: the rows that walk a tree together, the numbers that they may hold, and the
#: nodes between two looks for Ctrl-C.
SHAPLEY_ROWS, SHAPLEY_CELLS, SHAPLEY_NODES = 64, 1 << 22, 1 << 17

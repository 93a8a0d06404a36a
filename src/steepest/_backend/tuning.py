"""The block sizes of the numpy backend. Those of the native one are in csrc/tuning.hpp."""

# A block of so many numbers stays in the level 2 cache, and outweighs the calls on it.
BLOCK_NUMBERS = 1 << 16
MIN_BLOCK_ROWS = 8

# Data stored by columns go so many columns at a time, which makes the runs in a block long.
COLUMN_GROUP = 16

# Large enough for BLAS to use its threads, and with long runs if stored by columns.
MATVEC_NUMBERS = 1 << 20
MATVEC_COLUMN_ROWS = 4096
# A prediction for fewer targets than this gains less from the cache, and takes larger blocks.
PREDICT_CACHED_TARGETS = 64

# Each block leaves five numbers per column, which must stay small beside the data.
MOMENTS_ROWS = 128
# numpy loops slowly over rows shorter than these, so such blocks are laid out by columns.
MOMENTS_SHORT_ROW = 32
GRAM_SHORT_ROW = 16
# Pairwise summation ends with a plain sum of so many rows.
PAIRWISE_BASE_ROWS = 8

# A block must outweigh adding its p × p products, yet stay a small share of the data.
GRAM_ROWS_PER_COLUMN = 2
GRAM_MIN_BLOCKS = 32
GRAM_EXTRA_ROWS = 256

# The rows whose median is the first shift. They only need to land near the mean.
SHIFT_SAMPLE_ROWS = 15

# A block in two doubles costs some hundred calls, and several times its own size in memory.
COMPENSATED_MIN_NUMBERS = 1 << 15
COMPENSATED_MAX_NUMBERS = 1 << 18
COMPENSATED_MIN_ROWS = 32
COMPENSATED_MAX_ROWS = 1 << 13
COMPENSATED_MIN_BLOCKS = 256

# A run of sparse rows outweighs the building of SciPy's matrices, and the adding of its Gram.
SPARSE_RUN_NUMBERS = 1 << 17
SPARSE_GRAM_SUMS_PER_ENTRY = 4

# A pass by codes holds about so many rows of each. Its blocks are as large as one plain block for
# each code, up to so many.
GROUPED_ROWS = 256
GROUPED_BLOCKS = 8

# Each row of a block of windows is a step in Python, taken by many blocks at once. The Grams of
# the blocks that go together hold so many numbers.
WINDOW_BLOCK_ROWS = 128
WINDOW_BATCH_NUMBERS = 1 << 20
# The targets that groups and windows fit together. So many outweigh the calls on them.
BUNDLE_TARGETS = 16

// The block sizes, prefetch distances and work thresholds of the core. Only those that follow from
// the shape of one loop stand beside it.
//
// "Numbers" are elements of the data, and "work" counts numbers streamed through a kernel.
// A size that cuts up a sum sets its rounding, so none of them may depend on the thread count.
// Kernels include this file once per instruction set: it must hold constants and no code.
#pragma once

#include <cstdint>

namespace steepest::tuning {

using Size = std::int64_t;

// ---- Memory

constexpr Size cache_line_bytes = 64;
// From this many doubles, faults and TLB misses on small pages cost as much as the arithmetic.
constexpr Size huge_page_doubles = 1 << 18;
// The numbers in a tile that stays in the level 1 cache beside the sums.
constexpr Size l1_numbers = 1 << 10;
// The same for the level 2 cache: a tile that is copied first, and one that is read in place.
constexpr Size l2_copied_numbers = 1 << 15;
constexpr Size l2_numbers = 1 << 17;

// ---- Rows per tile

struct Range {
  Size min, max;
};

// A multiple of the lanes of every instruction set, so that only the last tile has a tail.
constexpr Size row_multiple = 8;
// Rows that are transposed to columns: narrow ones fill level 1, and wide ones level 2.
constexpr Range transposed_l1_rows{8, 512};
constexpr Size transposed_l1_multiple = 64;
constexpr Range transposed_l2_rows{32, 128};
// Columns are read in runs, and short runs waste the memory bus.
constexpr Range copied_column_rows{128, 1024};
constexpr Range cached_column_rows{512, 1024};
// Memory that need not stay in cache goes in long runs, which the hardware prefetches best.
constexpr Size streamed_rows = 8192;
// Columns that are read in place and prefetched: shorter runs waste the lines at their ends.
constexpr Range strip_rows{64, 4096};
// A strip that is read twice stays in the level 2 cache, beside the start of the next.
constexpr Size strip_numbers = 1 << 15;
// A strip that is copied holds l2_numbers, within this range of rows.
constexpr Range copied_strip_rows{16, 1024};
// Short data are still cut into about this many tiles, to leave some for each thread.
constexpr Size min_column_tiles = 8;
constexpr Size min_streamed_tiles = 16;
// Rows are streamed only if that makes a tile more than this many times as long.
constexpr Size min_streaming_gain = 4;

// ---- Prefetching

// Less data than this do not repay building the table of cache lines.
constexpr Size min_prefetch_numbers = 1 << 16;
// The least distance ahead: a small tile is done before the next one's lines could arrive.
constexpr Size prefetch_numbers = 1536;
// The hardware prefetches runs of a column that are this long.
constexpr Size hardware_prefetch_rows = 512;
// A walk over rows asks for lines this far past those that it needs next, which is more than memory
// delivers in its latency. All that it has asked for must stay in level 1 until it is read.
constexpr Size row_prefetch_bytes = 6 << 10, max_row_prefetch_bytes = 24 << 10;
// Smaller tiles are cut from data that fit in level 2, which prefetching only slows.
constexpr Size min_prefetched_tile = 1 << 14;
// A walk over columns asks for the runs this far ahead, unless they are longer than this.
constexpr Size column_prefetch_bytes = 1 << 13;
constexpr Size max_prefetched_run_bytes = 1 << 13;
// The most lines that a kernel asks for at once, and so the padding of the table.
constexpr Size max_prefetch_lines = 8;
// How far ahead the rows that an index names are prefetched, and how much of each.
constexpr Size gather_prefetch_rows = 96;
constexpr Size gather_prefetch_bytes = 256;

// ---- Threads

// A block of tiles must outweigh taking it from the queue, and clearing and merging its sums.
constexpr Size min_block_work = 1 << 14;
constexpr Size block_work_per_sum = 128;
// Large data are cut up so that this many threads all have work.
constexpr Size planned_threads = 64;
// Enough blocks to balance 64 threads, and few enough to merge on one.
constexpr Size max_blocks = 256;
// Few blocks are shared out evenly only if their number is a round one.
struct Rounding {
  Size above, multiple;
};
constexpr Rounding block_roundings[] = {{16, 8}, {4, 4}, {2, 2}};
// Less than this does not repay waking a thread.
constexpr Size work_per_thread = 1 << 16;
// The partial sums held at once, if the threads need no more.
constexpr Size ring_doubles = 1 << 16;
// Long enough to bridge the gap between two calls in a Python loop, and no longer.
constexpr Size spin_microseconds = 100;
// Reading the clock costs more than a spin, or than a small tile.
constexpr int spins_between_clocks = 32;
constexpr Size work_between_clocks = 1 << 18;
// How often the host is asked about Ctrl-C: soon for a person, and seldom for the GIL.
constexpr Size poll_milliseconds = 40;
// A caller that sleeps on its workers wakes often enough to keep that pace.
constexpr Size sleep_milliseconds = 10;

// ---- Statistics

// The rows whose median is the first shift. They only need to land near the mean.
constexpr Size shift_sample_rows = 15;
// Values summed plainly before one addition in two doubles: it shares that cost, and loses little.
constexpr int moments_unroll = 8;
// How many rows ahead a column is prefetched, since one stream of loads leaves the memory idle.
constexpr Size moments_prefetch_rows = 512;
// Wide data are measured so many columns at a time, whose sums stay in the level 1 cache.
constexpr Size moments_slab_columns = 256;
// The work of a column beside its rows: its shift, and the divisions at the end.
constexpr Size moments_column_work = 128;

// ---- Scaling

// Columns go to columns in runs of this many rows, which stay in level 1 if they are converted.
constexpr Size affine_run_rows = 2048;
// Rows that are transposed from columns need runs of several cache lines.
constexpr Size affine_transposed_rows = 64;
// Rows with fewer columns than this waste much of a vector on their tail, and are joined.
constexpr Size affine_short_row = 128;

// ---- Piecewise polynomials

// The rows that are cleared and then filled while they are in the cache.
constexpr Size piece_run_rows = 512;

// ---- Predictions

// From this many targets, their slopes fill vectors, and are multiplied as a matrix.
constexpr Size min_product_targets = 8;
// The targets of one task: enough to repay packing the rows, and few enough for the level 2 cache.
constexpr Size product_targets = 384;
// A task has as many rows as features, to repay fetching the slopes, and at least so many sums.
constexpr Range product_rows{16, 192};
constexpr Size product_sums = 1 << 11;

// ---- Gradient

// From this width, threads share the columns of a band of rows instead of each taking rows.
constexpr Size min_band_width = 8192;
// Data stored by rows wait until one group of rows is far larger than level 2.
constexpr Size min_row_band_width = 1 << 15;
// Fewer rows than this do not repay cutting them up.
constexpr Size min_banded_rows = 16;
// A band stays in the level 3 cache, or in the level 2 caches of many cores, for its second read.
constexpr Size band_numbers = 1 << 20;
// Shorter runs of a column cost more than reading the data from memory twice.
constexpr Size min_band_rows = 32;
// A band that is read once need not stay in cache.
constexpr Size streamed_band_rows = 1000;
// From this order, a product with the Hessian repays the threads.
constexpr Size threaded_hessian_size = 384;

// ---- Gram matrix

// Rows per tile (BLIS's KC): enough to repay loading and storing the sums, and few enough that
// the panels in use stay in the level 1 cache.
constexpr Size gram_tile_rows = 128;
// Up to this many columns of [X Y], dot products beat panels, which are then mostly padding and
// diagonal. Rows must be transposed for them, and so gain only while they are shorter.
constexpr Size max_dot_width = 20;
constexpr Size max_transposed_dot_width = 9;
// A tile of dot products stays in the level 1 cache, beside the next one.
constexpr Size dot_tile_numbers = 1 << 11;
constexpr Range dot_tile_rows{64, 256};
// More targets than this are packed apart from X, so many at a time, and not multiplied together.
constexpr Size max_joined_targets = 3;
constexpr Size packed_targets = 32;
// The multiply-adds that take as long as streaming one number.
constexpr Size products_per_work = 8;

// Rows of one cache line go in shorter tiles, so that the bins of a few codes stay in level 1.
constexpr Size narrow_grouped_rows = 64;
// The threads of a pass by codes hold this many doubles together, or else this share of the data.
constexpr Size grouped_doubles = 1 << 22;
constexpr Size numbers_per_grouped_double = 20;

// A panel is as many columns as a vector has lanes.
struct GramBlocks {
  int register_panels;  // lanes x this many sums stay in registers (BLIS's MR x NR)
  Size l2_panels;       // 96 columns of a tile stay in the level 2 cache together (BLIS's MC)
  int dot_columns;      // the square of this many dot products stay in registers
};

template <int Lanes>
constexpr GramBlocks gram_blocks{};
template <>
inline constexpr GramBlocks gram_blocks<2>{6, 48, 3};  // SSE2 and NEON: 12 registers
template <>
inline constexpr GramBlocks gram_blocks<4>{3, 24, 3};  // AVX2: 12 of 16 registers
template <>
inline constexpr GramBlocks gram_blocks<8>{3, 12, 4};  // AVX-512: 24 of 32 registers

// ---- Stochastic descent

// The work of a step beside its row's numbers: the chain from one prediction to the next.
constexpr Size stochastic_step_work = 32;
// A tile stays in the level 2 cache, and lasts long enough to repay handing the weights on.
constexpr Size stochastic_tile_work = 1 << 15;
constexpr Size stochastic_tiles_per_thread = 8;
// Gathering a tile takes a few times as long as its steps, so further threads would only wait.
constexpr Size stochastic_max_threads = 4;
// How far ahead shuffled rows are prefetched, and how much of each. The hardware does the rest.
constexpr Size stochastic_prefetch_rows = 8;
constexpr Size stochastic_prefetch_bytes = 1024;

// ---- Fixed effects

// The columns whose effects are found together: a level's sums then fill one cache line.
constexpr int effect_columns = 8;
// A tile's residuals stay in the level 1 cache.
constexpr Size effect_tile_rows = 256;
// How many rows ahead a level's place in its table is prefetched.
constexpr Size level_prefetch_rows = 24;
// The work of a number that is gathered from or added to a level's place, anywhere in a table.
// It leaves a block of rows eight for each level, so the blocks' tables take a few bytes a row.
constexpr Size scattered_work = 16;
// The work of summing a row by level, for each number and each category. The blocks' tables then
// take at most 5% of the numbers, and 4 bytes a row for each category.
constexpr Size level_work_per_number = 6, level_work_per_category = 64;
// Rows are sifted by their codes this many at a time.
constexpr Size sifted_rows = 1024;
// The rows of a cross-tabulation that are eliminated between two looks at the clock.
constexpr Size eliminated_levels = 256;

// ---- Whitened rows

// The numbers in a tile's strips, which then stay in the level 1 cache.
constexpr Size whitened_tile_numbers = 1 << 12;
// Fewer rows do not repay fetching a wide map, nor a column's run of memory.
constexpr Range whitened_tile_rows{64, 512};

// ---- Categorical and sparse blocks

// A block is fetched so many entries before it is read.
constexpr Size sparse_prefetch_entries = 512;
// So many sums of the blocks may join those of a dense pass. More would make its blocks of rows
// much longer, and so its rounding errors larger.
constexpr Size max_joined_sums = 1 << 14;

// ---- Fits by groups

// Groups of up to so many rows go side by side, one in each lane. They wait for the longest, but
// share one solve.
constexpr Size short_group_rows = 256;
// A longer group is read in tiles of so many rows, which outweigh the adding of their sums.
constexpr Size group_tile_rows = 256;
// A task ends in a batch that is not full, so it must hold many batches.
constexpr Size group_task_rows = 1 << 13;
// The first batch of a task is not prefetched, so tasks grow once there are enough of them.
constexpr Size enough_group_tasks = 256, most_group_task_growth = 8;
// The lines of the next batch that are prefetched. More would not stay in the level 2 cache.
constexpr Size group_prefetch_lines = 1 << 13;
// Where each group is a target, a strip of them stays in the level 2 cache.
constexpr Size target_strip_numbers = 1 << 16;
constexpr Size target_prefetch_rows = 12;
// The largest copy of a table that is made for its groups' roots. It holds a batch of a lazy
// source.
constexpr Size packed_group_numbers = 1 << 23;
// Up to so many columns, the sums of a batch stay in the registers.
template <int Lanes>
constexpr int narrow_group_columns = Lanes == 8 ? 6 : 3;

// ---- Rolling fits

// A merge of two Grams keeps a vector for each feature on the stack.
constexpr Size most_window_features = 256;
// The targets that are fitted together, unless there are more features. Their Gram stays in
// level 1.
constexpr Size bundle_targets = 16;
// A lane keeps a Gram for each row of its block, and the call two Grams for each block.
constexpr Size window_block_rows = 128;
// Blocks are shorter if a lane's Grams would take more doubles than this, but never very short.
constexpr Size window_block_doubles = 1 << 16, fewest_window_block_rows = 32;
// Of all threads together. Fits of many columns get fewer threads sooner than more memory.
constexpr Size window_scratch_doubles = 1 << 25;
// A lane asks for the lines of its results so many fits before it writes them.
constexpr Size window_fits_ahead = 16;
// A block is summed so many rows at a time: their gaps stay in the level 1 cache, and the low parts
// of their sums stay small.
constexpr Size window_summed_rows = 16;
// The rows whose windows of time one task measures, which repay its searches for their starts.
constexpr Size window_length_rows = 1 << 13;

}  // namespace steepest::tuning

// ---- The Gram matrix of wide data

namespace steepest::tuning::wide {

// From this many columns, a triangle of sums for each thread outgrows the level 2 cache.
constexpr Size min_columns = 256;

// -- Sizes that set the rounding

// The rows of a step (BLIS's KC): enough to repay loading and storing the sums, and few enough
// that one panel stays in the level 1 cache.
constexpr Size step_rows = 256;
// A small triangle has too few tiles for many threads, so steps take turns among copies of it.
// The copies together hold at most this many sums, and this fraction of the data's numbers.
constexpr Size copied_sums = 1 << 20;
constexpr Size numbers_per_copied_sum = 32;
// The columns that one task transforms. Wider strips multiply more of the triangle's zeros.
constexpr Size strip_columns = 48;
// More targets than this are packed apart from X, in strips, and not multiplied together.
constexpr Size max_joined_targets = 24;
// Beside fewer columns than this, targets stored by rows go in long strips of few rows.
constexpr Size few_columns = 48;
constexpr Size long_strip = 768, long_strip_rows = 32;

// -- Sizes that do not

// The panels whose sums stay in registers, with one panel of the other operand (BLIS's NR).
constexpr int register_panels = 3;
// Two lanes need more panels than that to hide the latency of an addition.
constexpr int two_lane_register_panels = 6;
// These columns of a step stay in a level 2 cache of 256 KB (BLIS's MC).
constexpr Size l2_columns = 96;
// The side of a tile: whole registers on every instruction set. A large tile reads the shared
// cache less often, and a small one leaves tasks for more threads.
constexpr Size side_multiple = 24;
constexpr Range tile_side{48, 192};
// The tasks for each thread between a task and one that waits for it. A core may be about this
// many times slower than the others before any of them waits.
constexpr Size slack = 4;
// The steps that those tasks may span before tiles shrink instead, since each holds packed rows.
constexpr Size steps_abreast = 8;
// The rows that one task packs. Columns are read in runs, and short runs waste the memory bus.
constexpr Size packed_rows = 64;
constexpr Size packed_column_rows = 256;
// Fewer multiply-adds than this do not repay waking a thread.
constexpr Size products_per_thread = 1 << 22;

}  // namespace steepest::tuning::wide

// ---- Dense algebra
namespace steepest::tuning::algebra {

// -- Sizes that set the rounding

// A matrix is cut into about so many strips of columns, one for each task. A wide strip reads the
// shared cache less often, and a narrow one leaves tasks for more threads.
constexpr Size wanted_strips = 20;
constexpr Size widest_strip = 96;
// The rows that one thread pivots before all update the rest. A multiple of the lanes.
constexpr Size pivoted_rows = 48;
// A reflection sums so many rows apart, so that its rounding hardly grows with their number.
constexpr Size summed_rows = 32;

// -- Sizes that do not

// The panels whose sums hide the latency of an addition.
constexpr int substituted_panels = 6;
constexpr int reflected_panels = 4;
// Packing a number takes as long as so many multiply-adds.
constexpr Size packing_products = 16;
// Fewer multiply-adds than this do not repay waking a thread.
constexpr Size products_per_thread = 1 << 20;

}  // namespace steepest::tuning::algebra

// ---- Sorting rows by key
namespace steepest::tuning::sorting {

// Each tile has a count for every bucket, so it is long beside their number.
constexpr Size tile_rows = 1 << 16;
// Counting or dealing a row costs as much as streaming so many numbers.
constexpr Size row_work = 4;
// Keys of so few bits are dealt straight to their places. Longer ones go through buckets.
constexpr int single_step_bits = 10;
constexpr int bucket_bits = 8;

}  // namespace steepest::tuning::sorting

// ---- Numbering labels, and pairs of codes
namespace steepest::tuning::numbering {

// A multiple of 64, since a tile marks its rows in whole words.
constexpr Size tile_rows = 1 << 12;
// So many rows are hashed, and their slots prefetched, before the first is looked up.
constexpr Size hashed_rows = 64;
// The work of looking a row up by its hash and by its value, of a label in a round of sorting, and
// of moving a slot to a larger table.
constexpr Size hash_work = 16, index_work = 2, sort_work = 64, move_work = 8;
// Integers whose range is at most so many times the rows index a table, and need no hash.
constexpr Size sparsest_ids = 2;
// The bits of a slot's index in the first hash table, and up to which a table grows fourfold.
constexpr int first_table_bits = 12, sparse_table_bits = 18;

}  // namespace steepest::tuning::numbering

// ---- The active set of a lasso or of bounds
namespace steepest::tuning::coordinate {

// The rows of a Cholesky factor that one matrix product prepares.
constexpr Size band_rows = 96;
// The rows of a Gram that are read side by side, which the prefetcher can still follow.
constexpr Size streamed_rows = 16;
// To read fewer numbers than this does not repay waking a thread.
constexpr Size numbers_per_thread = 1 << 18;
// A sweep costs about as much as to change one in so many of the factor's coordinates.
constexpr Size free_per_change = 8;
// A Newton step is halved down to this share, in search of one that passes several bounds.
constexpr double least_share = 1.0 / 64;

}  // namespace steepest::tuning::coordinate

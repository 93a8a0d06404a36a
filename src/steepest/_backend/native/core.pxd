# What all the passes share: csrc/runtime and csrc/tiles.
from libc.stdint cimport int32_t, int64_t as Index, uint8_t
from libcpp cimport bool as cbool
from libcpp.vector cimport vector


cdef extern from "runtime/pool.hpp" nogil:
    int steepest_get_num_threads()
    void steepest_set_num_threads(int)


cdef extern from "tiles/view.hpp" namespace "steepest" nogil:
    enum class Type(int):
        f64, f32, i64, i32, u8

    struct Kernels:
        pass

    struct Segment:
        const char* data
        const uint8_t* valid
        Index first_bit, begin, end

    cppclass Part:
        const char* data
        Index cols, row_step, col_step
        Type type
        const Segment* chunks
        Index chunk_count

    struct Expansion:
        const double *scale
        const double *shift
        Index operations
        const Index *left
        const Index *right
        const double* exponent
        const Index* outputs

    struct Effects:
        const int32_t* codes
        const double* values
        Index level_step

    struct Skips:
        const Index* before
        Index count

    cppclass View:
        Index rows, cols
        vector[Part] parts
        Expansion expansion
        const double* muting
        vector[Effects] effects
        const Index* index
        Skips skips

    cppclass Context:
        const Kernels* kernels
        int threads
        cbool (*keep_going)(void*, double) except? False
        void* owner

    enum class Isa(int):
        baseline, avx2, avx512

    Isa best_isa()
    const Kernels& kernels_for(Isa)

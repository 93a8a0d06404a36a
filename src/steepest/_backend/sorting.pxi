from libcpp.algorithm cimport copy
from libcpp.vector cimport vector

from steepest._backend.sorting import Grouping, ranked


cdef inline Index* index_output(array) except? NULL:
    return <Index*>address(array, len(array), True, PyBUF_WRITABLE)


cdef object index_array(const vector[Index]& values):
    array = empty(values.size(), numpy.int64)
    copy(values.const_begin(), values.const_end(), index_output(array))
    return array


cdef class SortingPasses(WindowsPasses):
    """A base of `Native`. sorting.py says what each method computes."""

    def group_rows(self, keys):
        cdef Call call = self.start(None)
        cdef Index rows = len(keys)
        cdef const Index* values = index_pointer(keys, rows)
        cdef vector[Index] bounds
        cdef sorting_core.KeyRange extremes
        if rows == 0:
            return Grouping(numpy.zeros(1, numpy.int64), None)
        with nogil:
            bounds = sorting_core.sorted_bounds(call.context, values, rows)
        if not bounds.empty():
            return Grouping(index_array(bounds), None)
        with nogil:
            extremes = sorting_core.key_range(call.context, values, rows)
        span = <object>extremes.high - <object>extremes.low + 1
        if span > rows:  # a count for each possible key would outgrow the keys themselves
            return self.group_rows(ranked(*self.factorize(keys))[0])
        order, ends = empty(rows, numpy.int64), numpy.zeros(span + 1, numpy.int64)
        cdef Index* to = index_output(order)
        cdef Index* counted = index_output(ends) + 1
        with nogil:
            sorting_core.counting_sort(call.context, values, rows, extremes, to, counted)
        return Grouping(ends[numpy.append(True, ends[1:] != ends[:-1])], order)

    def factorize(self, items):
        cdef Call call = self.start(None)
        cdef Index rows = len(items), width = items.itemsize
        raw = numpy.ascontiguousarray(items).view(numpy.uint8)
        cdef const char* start = as_part(raw, rows * width).data
        codes = empty(rows, numpy.int64)
        cdef Index* to = index_output(codes)
        cdef vector[Index] firsts
        with nogil:
            firsts = sorting_core.factorize(call.context, start, rows, width, to)
        return codes, items[index_array(firsts)]

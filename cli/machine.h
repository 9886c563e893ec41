// The machine's limits, as measured with the vectors of one of Kiln's targets.
#pragma once

double get_time_seconds(void);

/// Returns the GFLOP/s of a loop of f32 multiply-adds on `thread_count` threads.
double measure_peak_gflops(const char *target, int thread_count);

/// Returns the GB/s, reads plus writes, of c = a + b on arrays that total `bytes`.
double measure_peak_bandwidth(const char *target, int thread_count, double bytes);

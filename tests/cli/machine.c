// The loops that measure the machine's limits must use only the instructions of their target.
#include "cli/machine.h"
#include "tests/support/run.h"
#include "tests/support/vnni.h"

Test(machine, loops_run_on_every_target) {
    enable_avx_vnni();
    for (int i = 0; get_test_target(i); i++)
        cr_expect_gt(measure_peak_gflops(get_test_target(i), 1), 0);
}

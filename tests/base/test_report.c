#include "base/descriptor.h"
#include "base/tally.h"
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void a_recovered_file_gets_a_line(void **state)
{
    (void)state;
    int fd = memfd_create("report", 0);
    setenv("BBVIEW_REPORT", bbv_alias_of(fd).text, 1);
    setenv("SLURM_JOB_ID", "17", 1);
    bbv_report_recovered("/out.dat", 4096);
    char line[1024] = "";
    assert_true(read(fd, line, sizeof line - 1) > 0);
    const char *parts[] = {"{\"path\": \"/out.dat\", ", "\"job\": \"17\"", "\"mode\": \"recovery\"",
                           "\"bytes_staged\": 0", "\"bytes_recovered\": 4096}\n"};
    for (size_t i = 0; i < BBV_COUNT(parts); i++)
        assert_non_null(strstr(line, parts[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_recovered_file_gets_a_line)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

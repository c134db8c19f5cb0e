#include "base/settings.h"
#include "support/unit.h"

#include <stdlib.h>
#include <unistd.h>

static struct bbv_settings also(const char *variable, const char *value)
{
    setenv(variable, value, 1);
    return bbv_settings_from_environment(false);
}

static struct bbv_settings with(const char *variable, const char *value)
{
    clearenv();
    return also(variable, value);
}

static void values_are_read_as_people_type_them(void **state)
{
    (void)state;
    assert_int_equal(with("BBVIEW_CAPACITY", " 1.5 GiB ").capacity, INT64_C(3) << 29);
    assert_int_equal(with("BBVIEW_CAPACITY", "64k").capacity, 65536);
    assert_int_equal(with("BBVIEW_CAPACITY", "0").capacity, 0);
    assert_int_equal(with("BBVIEW_BUFFER_SIZE", "2MB\r").buffer_size, 2 << 20);
    assert_int_equal(with("BBVIEW_MODE", " Burst").mode, BBV_MODE_BURST);
    assert_int_equal(with("BBVIEW_MODE", "0").mode, BBV_MODE_OFF);
    assert_int_equal(with("BBVIEW_DIRECT_IO", "ENABLE").direct_io, BBV_DIRECT_TRUE);
    assert_int_equal(with("BBVIEW_DIRECT_IO", "off").direct_io, BBV_DIRECT_FALSE);
    assert_int_equal(with("BBVIEW_MAX_AGE", "0.25").max_age, BBV_SECOND / 4);
    assert_int_equal(with("BBVIEW_MAX_AGE", "2 min").max_age, 120 * BBV_SECOND);
    assert_string_equal(with("TMPDIR", "/local").dir, "/local");
    assert_string_equal(with("BBVIEW_DIR", " ").dir, "/tmp");
}

static void a_bad_value_leaves_the_default(void **state)
{
    (void)state;
    const char *sizes[] = {"-1", "1,5G", "lots", "1.2.3", ".", "99999999999T", "1 G B", "0", "nan"};
    for (size_t i = 0; i < BBV_COUNT(sizes); i++)
        assert_int_equal(with("BBVIEW_BUFFER_SIZE", sizes[i]).buffer_size, 16 << 20);
    assert_int_equal(with("BBVIEW_MODE", "burst mode").mode, BBV_MODE_SAFE);
    assert_int_equal(with("BBVIEW_MODE", "burs").mode, BBV_MODE_SAFE);
}

static void globs_select_files(void **state)
{
    (void)state;
    struct bbv_settings settings = {.include = "/scratch/run: *.h5", .exclude = "*/tmp/*:"};
    assert_true(bbv_settings_select(&settings, "a.dat", "/scratch/run/a.dat"));
    assert_true(bbv_settings_select(&settings, "a.h5", "/home/a.h5"));
    assert_false(bbv_settings_select(&settings, "a.dat", "/scratch/runs/a.dat"));
    assert_false(bbv_settings_select(&settings, "a.h5", "/scratch/run/tmp/a.h5"));
}

static void a_scheduler_is_known_by_its_variables(void **state)
{
    (void)state;
    assert_false(with("TMPDIR", "/tmp").scheduled || with("TMPDIR", "/tmp").fleeting);
    const char *names[] = {"SLURM_JOB_ID", "PBS_JOBID", "FLUX_JOB_ID", "LSB_JOBID", "PALS_APID"};
    for (size_t i = 0; i < BBV_COUNT(names); i++) {
        struct bbv_settings settings = with(names[i], "17");
        assert_true(settings.scheduled && settings.fleeting && !settings.guarded);
        assert_string_equal(settings.job, "17");
        assert_true(bbv_settings_depend_on(environ[0]));
    }
    assert_false(also("BBVIEW_DIR", "/tmpfs/stage").fleeting);
    assert_true(also("TMPDIR", "/tmpfs/").fleeting);
    assert_true(also("BBVIEW_GUARDED", "17:/tmpfs/stage").guarded);
    assert_false(also("BBVIEW_GUARDED", "16:/tmpfs/stage").guarded);
    assert_false(also("BBVIEW_GUARDED", "17:/tmp").guarded);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(values_are_read_as_people_type_them),
                                       cmocka_unit_test(a_bad_value_leaves_the_default),
                                       cmocka_unit_test(a_scheduler_is_known_by_its_variables),
                                       cmocka_unit_test(globs_select_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

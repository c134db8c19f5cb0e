#include "base/descriptor.h"
#include "base/settings.h"
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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
    assert_string_equal(with("BBVIEW_DIR", " /my disk \r").dir, "/my disk");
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

static void lists_are_read_as_people_type_them(void **state)
{
    (void)state;
    const char *lists[] = {"/a/b/",        "/a//",         "*.nc,*.h5",
                           "*.nc, *.h5\r", "*.nc *.h5",    "/x;/a",
                           " b/ ",         "/x,y:/a/b,/c", "/"};
    for (size_t i = 0; i < BBV_COUNT(lists); i++) {
        struct bbv_settings settings = with("BBVIEW_EXCLUDE", lists[i]);
        assert_false(bbv_settings_select(&settings, "f.h5", "/a/b/f.h5"));
        assert_int_equal(bbv_settings_select(&settings, "f", "/ab/f"), strcmp(lists[i], "/") != 0);
    }
    struct bbv_settings settings = with("BBVIEW_INCLUDE", "/my runs/1,2");
    assert_true(bbv_settings_select(&settings, "f", "/my runs/1,2/f"));
    assert_false(bbv_settings_select(&settings, "f", "/my/f"));
}

static void the_tmpdir_of_one_launch_is_not_the_default(void **state)
{
    (void)state;
    with("PALS_APID", "7f-3a");
    assert_string_equal(also("TMPDIR", "/var/tmp/7f-3a/tmp").dir, "/var/tmp");
    assert_string_equal(also("TMPDIR", "/no/such/spool/7f-3a").dir, "/tmp");
    assert_string_equal(also("TMPDIR", "/local/7f-3ab").dir, "/local/7f-3ab");
    with("FLUX_JOB_TMPDIR", "/local/jobtmp-1");
    assert_string_equal(also("TMPDIR", "/local/jobtmp-1").dir, "/tmp");
}

/* A file is read once for each name, so the descriptor that names it stays open. */
static struct bbv_settings with_file(const char *text)
{
    int fd = memfd_create("bbview.conf", 0);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    return with("BBVIEW_CONFIG", bbv_alias_of(fd).text);
}

static void the_sites_file_is_read_as_people_save_it(void **state)
{
    (void)state;
    const char *files[] = {
        "# site\nmode = burst\n\nmax_age = 2 min\ndir = /a b#1\n",
        "\xef\xbb\xbfMODE=Burst\r\nmax-age\t120\r\ndir: /a b#1 \xc2\xa0",
        "export BBVIEW_MODE='burst' # fast\rBBVIEW_MAX_AGE=120\rBBVIEW_DIR=\"/a b#1\"\r",
        ("mode = off\n  mode = burst\nmode = fast\nmax_age = 120 # s\ndir = /a b#1\ndir = # none\n"
         "dir = relative\ndir = /%q\ndir = /$USERS\n=\n\"\nreport =\nreport # none")};
    for (size_t i = 0; i < BBV_COUNT(files); i++) {
        struct bbv_settings settings = with_file(files[i]);
        assert_int_equal(settings.mode, BBV_MODE_BURST);
        assert_int_equal(settings.max_age, 120 * BBV_SECOND);
        assert_string_equal(settings.dir, "/a b#1");
        assert_null(settings.report);
    }
    assert_int_equal(also("BBVIEW_MODE", "safe").mode, BBV_MODE_SAFE);
    assert_int_equal(also("BBVIEW_MODE", "").mode, BBV_MODE_BURST);
}

static void the_sites_paths_may_name_the_user_and_the_job(void **state)
{
    (void)state;
    char expected[PATH_MAX];
    snprintf(expected, sizeof expected, "/[%%]/%s.17", bbv_user_text());
    const char *files[] = {"dir = /[%%]/%u.%j", "dir = /[%%]/$USER.${SLURM_JOB_ID}"};
    for (size_t i = 0; i < BBV_COUNT(files); i++) {
        assert_non_null(strstr(with_file(files[i]).dir, ".none"));
        assert_string_equal(also("PBS_JOBID", "17").dir, expected);
        assert_string_equal(also("PBS_JOBID", "17").every_dir, "/\\[%]/*.*");
    }
    assert_string_equal(also("BBVIEW_DIR", "/%u").dir, "/%u");
    assert_null(also("BBVIEW_DIR", "/%u").every_dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_people_type_them),
        cmocka_unit_test(a_bad_value_leaves_the_default),
        cmocka_unit_test(a_scheduler_is_known_by_its_variables),
        cmocka_unit_test(lists_are_read_as_people_type_them),
        cmocka_unit_test(the_tmpdir_of_one_launch_is_not_the_default),
        cmocka_unit_test(the_sites_file_is_read_as_people_save_it),
        cmocka_unit_test(the_sites_paths_may_name_the_user_and_the_job),
        cmocka_unit_test(globs_select_files)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

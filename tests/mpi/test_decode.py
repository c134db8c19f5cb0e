def test_random_datatypes_agree_with_pack_and_unpack(new_site, build):
    job = new_site(1, ranks=1).run(build.program("decode"), 10000, preload=None)
    assert "leaked" not in job.err

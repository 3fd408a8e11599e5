# Jobs of several processes, under real launchers.
manyfit_pytest(ranks_launchers FILES launchers_test.py NEEDS pytest)
manyfit_pytest(ranks_python FILES python_test.py NEEDS pandas sklearn)
manyfit_pytest(ranks_stack FILES stack_on_ranks_test.py NEEDS torch LABELS slow)
manyfit_pytest(ranks_hosts FILES hosts_test.py NEEDS numpy LABELS slow)
manyfit_test(ranks_node_quota SOURCES node_quota_test.cpp)

# The program and the package under the signals, limits and forks of real machines.
manyfit_pytest(machines FILES forks_test.py limits_test.py signals_test.py NEEDS pandas sklearn)

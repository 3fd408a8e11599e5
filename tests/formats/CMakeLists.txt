manyfit_test(formats SOURCES formats_test.cpp)
manyfit_pytest(formats_python FILES from_python_test.py NEEDS jax sklearn torch LABELS slow)

manyfit_test(pages SOURCES pages_test.cpp)

set(jupyter ipykernel matplotlib nbclient nbformat pandas sklearn)
manyfit_pytest(pages_report FILES report_test.py NEEDS pytest LABELS slow)
manyfit_pytest(pages_command FILES command_test.py NEEDS pytest LABELS slow)
manyfit_pytest(pages_notebook FILES notebook_test.py NEEDS ${jupyter} LABELS slow)
manyfit_pytest(pages_markup FILES markup_test.py NEEDS ${jupyter} LABELS slow real-data)

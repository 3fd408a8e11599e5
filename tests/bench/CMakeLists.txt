manyfit_pytest(bench_gpu FILES run_test.py calibration_test.py pack_test.py NEEDS numpy)
manyfit_pytest(bench_recipe_peer FILES recipe_peer_test.py NEEDS numpy safetensors jax LABELS slow)

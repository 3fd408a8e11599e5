manyfit_pytest(python NEEDS pandas polars pyarrow safetensors sklearn
  FILES axes_test.py interaction_test.py labels_test.py matching_test.py metrics_test.py model_file_test.py
        options_test.py package_test.py prediction_test.py scikit_learn_test.py stack_format_test.py stack_test.py sweep_test.py
        tables_test.py id_test.py log_target_test.py threshold_test.py)
manyfit_pytest(python_groups FILES groups_test.py NEEDS onnxruntime pandas sklearn)
manyfit_pytest(python_explain FILES baselines_test.py explain_test.py NEEDS pandas sklearn)
manyfit_pytest(python_torch FILES torch_test.py NEEDS torch LABELS slow)
manyfit_pytest(python_jax FILES jax_test.py NEEDS jax LABELS slow)
manyfit_pytest(notebooks FILES notebooks_test.py NEEDS ipykernel matplotlib nbclient nbconvert sklearn LABELS slow)
manyfit_pytest(python_pytorch_import FILES pytorch NEEDS scipy torch LABELS slow)
manyfit_pytest(python_jax_import FILES jax_import NEEDS equinox flax jax optax LABELS slow)
manyfit_pytest(python_traced FILES traced NEEDS jax onnx onnxruntime optax sklearn torch LABELS slow)
manyfit_pytest(python_own_code FILES own_code_test.py NEEDS onnxruntime safetensors sklearn torch LABELS slow)

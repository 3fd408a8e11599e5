"""Runs exported models in ONNX Runtime and tract, against `predict`.

onnx_test.py PROGRAM WRITE_GALLERY
"""

import json
import sys
import unittest
from importlib.util import find_spec

try:
    import numpy as np
    import onnx
    import onnxruntime
    from gallery import ROOT, GalleryTest
except ImportError as missing:
    print(f"SKIPPED: {missing}; `./run test --full` installs ONNX Runtime")
    sys.exit()


def run(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def run_in_tract(path, inputs):
    """tract's Python package carries no text, so a column of it goes in as positions in a constant, and labels of text
    are not read back."""
    import tract

    tract.onnx().load(path).into_model().into_runnable()
    model, arrays = onnx.load(path), []
    for port in model.graph.input:
        cells = inputs[port.name]
        if cells.dtype == object:
            texts, positions = f"{port.name} as text", f"{port.name} as positions"
            model.graph.initializer.append(onnx.numpy_helper.from_array(cells, texts))
            model.graph.node.insert(0, onnx.helper.make_node("Gather", [texts, positions], [port.name]))
            port.name, port.type.tensor_type.elem_type = positions, onnx.TensorProto.INT64
            cells = np.arange(len(cells))
        arrays.append(cells)
    onnx.save(model, path.with_suffix(".tract"), "protobuf")
    results = tract.onnx().load(path.with_suffix(".tract")).into_model().into_runnable().run(arrays)
    ports = zip(model.graph.output, results, strict=True)
    return {p.name: own.to_numpy() for p, own in ports if p.type.tensor_type.elem_type != onnx.TensorProto.STRING}


class Onnx(GalleryTest):
    EXTENSION = ".onnx"

    def test_every_model_is_valid_and_predicts_the_same(self):
        for name, exhibit in self.exhibits.items():
            with self.subTest(name):
                onnx.checker.check_model(exhibit.path, full_check=True)
                outputs = run(exhibit.path, exhibit.inputs)
                self.assertEqual(list(outputs), list(exhibit.outputs))
                for output, values in outputs.items():
                    exhibit.check(output, values)

    def test_one_row_and_no_rows(self):
        for name, exhibit in self.exhibits.items():
            for rows in (0, 1):
                with self.subTest(name, rows=rows):
                    outputs = run(exhibit.path, {column: cells[:rows] for column, cells in exhibit.inputs.items()})
                    shapes = [values[:rows].shape for values in exhibit.outputs.values()]
                    self.assertEqual([values.shape for values in outputs.values()], shapes)

    @unittest.skipUnless(find_spec("tract"), "tract is not installed")
    def test_every_model_predicts_the_same_in_tract(self):
        """But for two. tract 0.23 fails to fold a product with a constant that fills all rows, and loses count of the
        rows in a wide LSTM."""
        for name, exhibit in self.exhibits.items():
            if name in ("derivatives", "sequences"):
                continue
            with self.subTest(name):
                for output, values in run_in_tract(exhibit.path, exhibit.inputs).items():
                    exhibit.check(output, values)

    def test_no_operator_is_one_that_a_runtime_fails_on(self):
        """tract lacks the first two, and some versions of ONNX Runtime crash in the third on zero rows."""
        operators = {node.op_type for exhibit in self.exhibits.values() for node in onnx.load(exhibit.path).graph.node}
        self.assertEqual(operators & {"IsNaN", "LabelEncoder", "TopK"}, set())

    def test_older_runtimes_get_named_nodes_and_axes_from_the_front(self):
        for name, exhibit in self.exhibits.items():
            nodes = onnx.load(exhibit.path).graph.node
            self.assertEqual(len({node.name for node in nodes}), len(nodes), name)
            self.assertTrue(all(node.attribute[0].i > 0 for node in nodes if node.op_type == "ArgMax"), name)

    def test_types_of_the_outputs(self):
        def first_type(name):
            exhibit = self.exhibits[name]
            return next(iter(run(exhibit.path, exhibit.inputs).values())).dtype

        types = [first_type(name) for name in ("array", "timestamp", "array_classes", "classes")]
        self.assertEqual(types, [np.float32, np.float64, np.int64, object])

    def test_a_stack_is_one_chain_of_well_known_operators(self):
        operators = [node.op_type for node in onnx.load(self.exhibits["array"].path).graph.node]
        self.assertEqual([name for name in operators if name in ("MatMul", "Relu")], ["MatMul", "Relu", "MatMul"])

    def test_classes_are_in_the_metadata(self):
        (entry,) = onnx.load(self.exhibits["multi_label"].path).metadata_props
        self.assertEqual((entry.key, json.loads(entry.value)), ("classes", {"u": ["no", "yes"], "v": ["0", "1"]}))

    def test_an_offset_that_predict_refuses_gives_nan(self):
        for name, column, bad in (("exposure", "years", [0, -1, np.inf]), ("offset", "log_years", [81, -81, np.inf])):
            exhibit = self.exhibits[name]
            cells = np.concatenate([bad, [np.nan], exhibit.inputs[column][4:]])
            for values in run(exhibit.path, exhibit.inputs | {column: cells}).values():
                self.assertTrue(np.isnan(values[:4]).all() and np.isfinite(values[4:]).all())

    def test_an_unknown_token_gives_nan(self):
        ids = self.exhibits["tokens"].inputs["x"].copy()
        ids[:4, 2] = [11, -1, 0.5, np.nan]
        probabilities = run(self.exhibits["tokens"].path, {"x": ids})["y_p"]
        self.assertTrue(np.isnan(probabilities[:4]).all() and np.isfinite(probabilities[4:]).all())

    def test_the_example_in_the_docs(self):
        self.manyfit("train", ROOT / "examples/data/houses.csv", "--target=price", "--epochs=2")
        self.manyfit("export", "houses.safetensors", "--out=houses.onnx")
        expected = self.predictions("houses.safetensors", ROOT / "examples/data/new_houses.csv")[0]
        recipe = self.run_recipe("houses.onnx")
        np.testing.assert_allclose([recipe["price"][0], recipe["price_std"][0]], list(expected.values()), rtol=1e-5)


if __name__ == "__main__":
    unittest.main()

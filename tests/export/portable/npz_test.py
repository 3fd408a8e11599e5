"""Predicts from exported arrays with NumPy alone, against `predict`.

npz_test.py PROGRAM WRITE_GALLERY
"""

import json
import runpy
import sys
import unittest
import zipfile

try:
    import numpy as np
    from gallery import ROOT, GalleryTest
except ImportError as missing:
    print(f"SKIPPED: {missing}; `./run test --full` installs NumPy")
    sys.exit()

predict = runpy.run_path(str(ROOT / "examples/predict_with_numpy.py"))["predict"]


def columns_of(exhibit):
    if not exhibit.is_array:
        return exhibit.inputs
    return {f"c{index + 1}": column for index, column in enumerate(exhibit.inputs["x"].T)}


class Npz(GalleryTest):
    EXTENSION = ".npz"

    def test_every_model_is_whole(self):
        for name, exhibit in self.exhibits.items():
            if exhibit.has_own_network:
                continue
            with self.subTest(name), np.load(exhibit.path, allow_pickle=False) as model:
                outputs = predict(dict(model), columns_of(exhibit))
                targets = ["y"] if exhibit.is_array else model["target.names"].tolist()
                for suffix, values in outputs.items():
                    for target, own in zip(targets, np.split(values, len(targets), axis=1), strict=True):
                        output = target + suffix + "_" * (target + suffix in exhibit.inputs)
                        exhibit.check(output, own[:, 0] if own.shape[1] == 1 else own)
                self.assertGreaterEqual(len(outputs), 2)

    def test_any_other_network_has_its_graph_and_its_parameters_by_name(self):
        with np.load(self.exhibits["operations"].path) as model:
            stacks = json.loads(model["metadata"].item())["stacks"]
            self.assertGreater(len(stacks), 20)
            for index, stack in enumerate(stacks):
                for variable in stack["variables"][1:]:
                    self.assertEqual(model[f"stack{index}.{variable['name']}"].shape, (2, *variable["shape"]))
                stored = [node["shape"] for node in stack["nodes"] if node["op"] == "constant" and "value" not in node]
                self.assertEqual(len(model.get(f"constants.{index}", [])), sum(np.prod(shape) for shape in stored))

    def test_an_image_network_has_its_state_and_its_scaling(self):
        with np.load(self.exhibits["images"].path) as model:
            self.assertEqual(model["stack0.conv.0.weight"].shape, (3, 4, 3, 3, 3))
            self.assertEqual(model["stack0.batchnorm.0.running_var"].shape, (3, 4))
            self.assertEqual(model["stack0.scaling.inputs.scale"].size, 3 * 3)

    def test_the_archive_is_sound(self):
        with zipfile.ZipFile(self.exhibits["tuned"].path) as archive:
            self.assertIsNone(archive.testzip())

    def test_members_without_a_share_are_left_out(self):
        with np.load(self.exhibits["diverged"].path) as model:
            self.assertEqual(model["stack0.id"].tolist(), [0, 2])
            self.assertEqual(model["stack0.layers.0.weight"].shape[0], 2)

    def test_texts_stay_as_they_are(self):
        exhibit = self.exhibits["awkward"]
        with np.load(exhibit.path) as model:
            self.assertEqual(model["input.names"].tolist(), list(exhibit.inputs)[:-1])
            self.assertEqual(set(model["classes"].tolist()), set(exhibit.inputs["<script>"]))

    def test_the_recipe_in_the_docs(self):
        x = np.random.default_rng(0).normal(5, 3, (50, 4))
        np.save(self.folder / "X.npy", x)
        np.save(self.folder / "y.npy", np.stack([x[:, 0] * x[:, 1], x[:, 2]], axis=1))
        self.manyfit("train", "X.npy", "--labels=y.npy", "--recipe=plain", "--epochs=3")
        self.manyfit("export", "X.safetensors", "--out=model.npz")
        expected = [[row["y1"], row["y2"]] for row in self.predictions("X.safetensors", "X.npy")]
        np.testing.assert_allclose(self.run_recipe("model.npz", x=x)["y"], expected, rtol=1e-5)


if __name__ == "__main__":
    unittest.main()

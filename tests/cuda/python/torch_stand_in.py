"""PyTorch tensors that pass for CUDA's. A subclass spreads through operators as a device does.

PyTorch computes with them on the CPU. Towards DLPack they are the arrays of stand_in.py, and towards NumPy as closed as
CUDA's. So they show all of manyfit's side, but nothing of PyTorch's streams, allocator or `.to("cuda")`.
"""

import stand_in
import torch


class CudaTensor(torch.Tensor):
    is_cuda, is_cpu = True, False

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    def to(self, *where, **options):
        return self.cpu().to(*where, **options) if where[:1] == ("cpu",) else super().to(*where, **options)

    # These two are for a backward pass, in which a subclass does not spread.
    def detach(self):
        return super().detach().as_subclass(CudaTensor)

    def resolve_neg(self):
        return self

    def numpy(self, *, force=False):
        if force:
            return self.detach().cpu().numpy()
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def __dlpack_device__(self):
        return stand_in.CUDA, 0

    def __dlpack__(self, *, stream=-1):
        assert not self.requires_grad
        return stand_in.cuda(self.as_subclass(torch.Tensor).numpy()).__dlpack__(stream=stream)


def cuda(values):
    return torch.as_tensor(values).clone().as_subclass(CudaTensor)


def from_dlpack(producer):
    return cuda(stand_in.from_dlpack(producer).read())


def keep_gradients_on_gpu(result):
    """Autograd makes plain tensors, where a real gradient is on its tensor's device."""
    node = result.grad_fn
    while not isinstance(node, torch.autograd.function.BackwardCFunction):
        node = node.next_functions[0][0]
    node.register_prehook(lambda gradients: tuple(map(cuda, gradients)))


def module_to_cuda(module):
    for part in module.modules():
        for name, old in part._parameters.items():
            part._parameters[name] = None if old is None else torch.nn.Parameter(cuda(old.data), old.requires_grad)
        for name, old in part._buffers.items():
            part._buffers[name] = None if old is None else cuda(old)
    return module

import torch

SIZE = {"n": 67}
STUDY = {"gradients": ["x"]}


def inputs(n):
    return {"x": torch.randn(n, 33)}


def reference(x):
    return {"y": x.relu() * x.sigmoid()}


def with_backward(slope, read=lambda gradient, x: gradient):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return reference(x)["y"]

        @staticmethod
        def backward(context, gradient):
            (x,) = context.saved_tensors
            return slope(x) * read(gradient, x)

    return Function.apply


def slope(x):
    return (x >= 0) * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


def right_with_another_slope_at_zero(x):
    return with_backward(slope, lambda gradient, x: gradient.contiguous())(x)


def right_by_hand_on_dense_memory(x, grad_y):
    return reference(x)["y"], slope(x) * grad_y.view(-1).view(x.shape)


def fragile_ignores_strides(x):
    """grad_y not contiguous"""
    return with_backward(slope, lambda gradient, x: gradient.as_strided(x.shape, x.stride()))(x)


def fragile_views_the_gradient(x):
    """RuntimeError"""
    return with_backward(slope, lambda gradient, x: gradient.view(-1).view(x.shape))(x)


def fragile_slope_overflows(x):
    return with_backward(lambda x: (x > 0) * (x.sigmoid() + x * x.exp() / (1 + x.exp()) ** 2))(x)

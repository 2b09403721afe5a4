"""The text of the decorator that a user keeps."""

TEMPLATE = '''\
def {decorator}(original):
    """Runs a tuned kernel on the inputs that it was proved for, and `original` on any others.

    That includes whenever a gradient is needed. Tune again after editing the original.
    The result's `calls` counts how often each has run.
    """
    import warnings
    from functools import cache, wraps
    from inspect import iscode, unwrap
    from zlib import crc32

    import torch

    def build():
{kernel_text}

        return {entry}

    def fits(tensor, shape, strides, dtype):
        return (
            type(tensor) in plain
            and tensor.shape == shape
            and tensor.stride() == strides
            and tensor.dtype is dtype
            and {on_device}
            and not (tensor.requires_grad and torch.is_grad_enabled())
            and not tensor.is_neg()
        )

    def same(value, known):
        return type(value) is type(known) and (value == known or repr(value) == repr(known) == "nan")

    @cache
    def digest(code):
        constants = [
            digest(one) if iscode(one) else sorted(map(repr, one)) if type(one) is frozenset else one
            for one in code.co_consts
        ]
        return crc32(repr((code.co_code, constants, code.co_names, code.co_varnames)).encode())

    def own(function):
        while hasattr(function, "tuned") and function.tuned is function:
            function = function.__wrapped__
        return function

{helpers}    def transformed():
        return (
            torch.compiler.is_compiling()
            or torch.get_default_dtype() is not {default_dtype}
            or torch.is_autocast_enabled("{device}")
            or torch.autograd.forward_ad._current_level >= 0
            or torch._C._are_functorch_transforms_active()
            or torch._C._len_torch_dispatch_stack()
            or torch._C._is_tracing()
        )

    plain, _unwrapped = (torch.Tensor, torch.nn.Parameter), unwrap(original)
    kernel, usable, _omitted = None, True, object()
    calls = {{"kernel": 0, "original": 0}}

    def kernel_or_original({names}):
        nonlocal kernel, usable
        try:
{reads}            proved = (
                not transformed()
                and usable
{conditions}
            )
        except Exception:  # these inputs lack something that the example had
            proved = False
        if proved:
            try:
                kernel = kernel or build()
                calls["kernel"] += 1
{call}
            except Exception as error:  # no Triton or no C compiler, say
                usable = False
                warnings.warn(f"{label} runs without its kernel: {{error!r}}", stacklevel=2)
        if not torch.compiler.is_compiling():  # or each new count would be compiled afresh
            calls["original"] += 1
        return original({arguments})

    @wraps(original)
    def guarded({parameters}):
{defaults}        return kernel_or_original({passed})

    guarded.tuned, guarded.calls = guarded, calls
    return guarded
'''
HELPERS = {  # each is there only if a condition calls it
    "inherits": """\
    def inherits(owner, name):
        method = getattr(owner, "__dict__", {}).get(name)
        return method is None or (
            method.__self__ is owner and own(method.__func__) is own(getattr(type(owner), name))
        )

""",
    "within": """\
    def within(index, low, size):
        least, most = torch.aminmax(index)
        return low <= least.item() and most.item() < size

""",
    "apart": """\
    def apart(written, others):
        places = [tensor.untyped_storage().data_ptr() for tensor in (*written, *others)]
        return all(places.count(place) == 1 for place in places[: len(written)])

""",
}
ON_DEVICE = {
    "cpu": "tensor.is_cpu",
    "cuda": "tensor.is_cuda and tensor.get_device() == torch.cuda.current_device()",
}
# A parameter or a tensor of the user's must not hide one of these.
OWN_NAMES = frozenset({
    *HELPERS, "build", "calls", "digest", "error", "fits", "float", "frozenset", "hasattr", "id", "isinstance",
    "kernel", "len", "list", "map", "original", "outputs", "own", "proved", "repr",
    "same", "set", "sorted", "torch", "transformed", "tuple", "type", "unwrap",  "usable", "warnings",
})  # fmt: skip

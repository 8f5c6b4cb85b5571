from torch.nn.modules.module import register_module_forward_hook

outputs = {}


def _record(module, args, output):
    outputs[type(module).__name__] = output


def install():
    register_module_forward_hook(_record)

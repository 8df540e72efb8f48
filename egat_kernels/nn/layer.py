"""What every layer with kernels has."""

from typing import NoReturn

from torch_geometric.nn import MessagePassing


class FusedLayer(MessagePassing):
    """It is a MessagePassing, so that PyG's explainers hand it their edge masks and ``to_hetero`` keeps it whole."""

    backend: str

    def why_no_kernels(self) -> str | None:
        """What keeps the layer off the kernels whatever it is called with, if anything."""
        return None

    def __prepare_scriptable__(self) -> NoReturn:
        raise NotImplementedError(
            f"torch.jit.script cannot compile {type(self).__name__} from egat_kernels. egat_kernels.unfuse(model) "
            "brings back PyG's own layers, which it can. Layers that PyG lacks need torch.jit.trace or torch.export."
        )

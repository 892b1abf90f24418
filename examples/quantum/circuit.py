"""A variational quantum circuit, simulated by PennyLane, between two linear layers."""

import math

import pennylane as qml
import torch
from torch import Tensor, nn

MAX_QUBITS = 12  # each one doubles the simulation's time and memory


class Circuit(nn.Module):
    """Each layer turns the qubits by the input's angles, then by learned angles, and entangles them."""

    def __init__(self, inputs: int, outputs: int, *, qubits: int, layers: int, turn: float) -> None:
        super().__init__()
        if not 1 <= qubits <= MAX_QUBITS or layers < 1:
            raise ValueError(f"expected 1 to {MAX_QUBITS} qubits and a layer or more, got {qubits} and {layers}")
        self.angles, self.turn = nn.Linear(inputs, qubits), turn
        self.rotations = nn.Parameter(2 * math.pi * torch.rand(layers, 1, qubits, 3))
        self.head = nn.Linear(qubits, outputs)
        self.simulate = qml.QNode(circuit, qml.device("default.qubit"), interface="torch", diff_method="backprop")

    def forward(self, x: Tensor) -> Tensor:  # [batch, inputs] -> [batch, outputs]
        # The simulator keeps its state on the CPU, in a precision that Apple's GPUs lack.
        angles, rotations = (self.turn * self.angles(x)).cpu(), self.rotations.cpu()
        measured = torch.stack(self.simulate(angles, rotations), dim=1)  # [batch, qubits]
        return self.head(measured.to(x.dtype).to(x.device))


def circuit(angles: Tensor, rotations: Tensor) -> list[qml.measurements.ExpectationMP]:
    wires = range(angles.shape[1])
    for layer in rotations:  # the input enters anew each time; entering once, it would give one sine wave per angle
        qml.AngleEmbedding(angles, wires, rotation="Y")
        qml.StronglyEntanglingLayers(layer, wires)
    return [qml.expval(qml.PauliZ(wire)) for wire in wires]

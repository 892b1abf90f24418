# @package _global_
model:
  _target_: examples.quantum.circuit.Circuit
  qubits: 4
  layers: 3
  turn: 3.0 # scales the angles; with small ones the circuit is nearly linear, and tends to stay so

members: 1 # simulation is slow, and vmap cannot run it side by side

# Write a trained model in a standard format, with a JSON file that says how to encode inputs and read outputs.
#
#   export checkpoint=RUN/model.ckpt                                       ONNX; it needs the `export` extra
#   export checkpoint=RUN/model.ckpt format=safetensors output=DIRECTORY   for timm, transformers or your own class

defaults:
  - _self_
  - shell

checkpoint: ??? # RUN/model.ckpt
format: onnx # or safetensors
output: null # an .onnx file, or a directory for safetensors; by default beside the checkpoint
member: null # export only this one of the networks that the model averages, counted from 0
trust: [] # your own packages, whose code the checkpoint may name

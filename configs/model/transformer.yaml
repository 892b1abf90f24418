# @package _global_
# A pretrained text encoder, for a table with a text column.
model:
  _target_: kindling.networks.transformer.Transformer
  name: sentence-transformers/all-MiniLM-L6-v2 # on the Hugging Face hub, or a directory
  pretrained: true

transfer: finetune # or lora, or frozen

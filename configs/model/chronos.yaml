# A pretrained forecaster. It is used as it is, unless you add transfer=finetune or transfer=lora.
_target_: kindling.data.series.networks.chronos.Chronos
name: amazon/chronos-2 # on the Hugging Face hub, or a directory: any Chronos, such as amazon/chronos-3-small
pretrained: true
mean: auto # forecast the expected value, not the median; follows data.mean

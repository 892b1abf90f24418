_target_: kindling.networks.convnet.ConvNet
width: 32 # channels of the first convolution

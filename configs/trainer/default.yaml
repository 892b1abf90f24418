# Lightning's own arguments. Add others with a plus, as in +trainer.gradient_clip_val=1.
max_epochs: auto # as many as `updates` needs
check_val_every_n_epoch: auto # every epoch, unless `updates` makes more than 50 of them
accelerator: auto # CUDA, else MPS, else the CPU
devices: 1
precision: auto # bf16-mixed where the hardware has it and the network is large enough to gain; else 32-true

_target_: kindling.tasks.supervised.Supervised
augment: weak # of images: weak (shift and mirror) or strong (also crop, turn, recolour and cut out)
mixup: 0.0 # blend pairs of samples; the alpha of the Beta distribution of their shares, such as 0.2
cutmix: 0.0 # paste a box from one image into another; the alpha likewise, such as 1.0

# ResNet-32 on CIFAR-10 with K-FAC, on kfac-pytorch's schedule.
# Published: as SGD's in half the epochs, near 92.5% top-1 (Pauloski et al. 2020; unconfirmed).
# Not reproduced: it has never been run to its end.
data: cifar10
model: resnet32
epochs: 100
batch-size: 128
augment: crop-flip
optimizer: kfac
weight-decay: 5e-4
lr: 0.1
scale-lr: 128
schedule: step
decay-epochs: [35, 75, 90]
warmup-epochs: 5
precision: auto

# Adapts ImageNet weights to your own photos. Give --data.
# Published: none, as it depends on the data. docs/fine-tuning.md has a measured example.
weights: hf:timm/resnet18.a1_in1k
epochs: 10
augment: imagenet
crop-area: [0.35, 1]
label-smoothing: 0.1
optimizer: adamw
lr: 5e-4
precision: auto

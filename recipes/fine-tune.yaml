# Adapts ImageNet weights to your own images. Give --data, and --model for another than resnet18.
# Published: none, as it depends on the data. docs/fine-tuning.md compares it with timm.
weights: hf:timm
epochs: 10
augment: imagenet
crop-area: [0.35, 1]
optimizer: adamw
ema: auto
precision: auto

# A timm model by name, such as resnet18.a1_in1k.
source: timm
repo: ???

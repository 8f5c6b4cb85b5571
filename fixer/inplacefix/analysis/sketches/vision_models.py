"""The order of the layers in torchvision's classic backbones. The finder reads this outline; nothing runs it."""

from torch import nn


class Plain(nn.Module):
    """One letter for each layer: Convolution, Batch norm, ReLU, Pooling, Linear, Dropout."""

    def __init__(self, features, classifier):
        super().__init__()
        self.features = _layers(features)
        self.avgpool = nn.AdaptiveAvgPool2d(7)
        self.classifier = _layers(classifier)

    def forward(self, x):
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.branch = _layers("CBRCB")

    def forward(self, x):
        return (x + self.branch(x)).relu()


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.relu, self.maxpool = _layers("CBRP")
        self.layer1 = nn.Sequential(Residual(), Residual())
        self.layer2 = nn.Sequential(Residual(), Residual())
        self.layer3 = nn.Sequential(Residual(), Residual())
        self.layer4 = nn.Sequential(Residual(), Residual())
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear()

    def forward(self, x):
        *body, head = self.children()
        return head(nn.Sequential(*body)(x).flatten(1))


_KINDS = {"C": nn.Conv2d, "B": nn.BatchNorm2d, "P": nn.MaxPool2d, "L": nn.Linear, "D": nn.Dropout}


def _layers(letters):
    layers = nn.Sequential()
    for letter in letters:
        layers.append(nn.ReLU(inplace=True) if letter == "R" else _KINDS[letter]())
    return layers


def _vgg(unit, early, late):
    features = (unit * early + "P") * 2 + (unit * late + "P") * 3
    return lambda *args, **kwargs: Plain(features, "LRDLRDL")


def alexnet(*args, **kwargs):
    return Plain("CRPCRPCRCRCRP", "DLRDLRL")


def resnet18(*args, **kwargs):
    return ResNet()


resnet34 = resnet50 = resnet101 = resnet152 = resnet18
vgg11, vgg11_bn = _vgg("CR", 1, 2), _vgg("CBR", 1, 2)
vgg13, vgg13_bn = _vgg("CR", 2, 2), _vgg("CBR", 2, 2)
vgg16, vgg16_bn = _vgg("CR", 2, 3), _vgg("CBR", 2, 3)
vgg19, vgg19_bn = _vgg("CR", 2, 4), _vgg("CBR", 2, 4)
